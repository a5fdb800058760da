"""A launch of a program: its memory, and a frame for each call, batch by batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import Batch, coordinates
from companion.emulator.checking.memory import GLOBAL, SHARED, SPACES, Memory, Region
from companion.emulator.errors import PtxError
from companion.emulator.frames import Copies, Frame
from companion.emulator.names import short_name
from companion.emulator.ptx.operands import new_files
from companion.emulator.ptx.program import Program
from companion.emulator.ptx.scope import Registers, Scope, Symbol
from companion.emulator.ptx.syntax import TYPES, Function, Name, Variable
from companion.emulator.scheduler import Activation, Budget, Scheduler
from companion.hardware.limits import H100_SMS, H100_THREADS_PER_SM, WARP

THREADS_AT_ONCE = 16_384  # so that a register's values stay in the cache
BYTES_AT_ONCE = 256 << 20
_FIRST_FUNCTION = 0x1000  # the address of one, for a call through a pointer


def new_memory(program: Program) -> Memory:
    stores = [routine.facts.smallest_stores for routine in program.routines.values()]
    return Memory({space: min(x.get(space, 16) for x in stores) for space in (GLOBAL, SHARED)})


class Machine:
    def __init__(
        self, program: Program, checker: Checker, arguments: dict[Variable, bytes],
        shared_bytes: int, names: dict[str, str],
    ) -> None:  # fmt: skip
        """`names` has the source's names for variables that the PTX names otherwise."""
        self._program, self._checker, self._memory = program, checker, checker.memory
        self._arguments, self._shared_bytes, self._names = arguments, shared_bytes, names
        self._functions = list(program.routines)
        self._regions: dict[Variable, Region] = {}
        self._private: dict[tuple, Region] = {}  # kept from batch to batch, as windows are few
        self._workspace: Region | None = None
        for variable in program.variables:
            self._regions[variable] = self._place(variable)
        for variable, region in self._regions.items():
            if variable.space == "global":
                region.array.view(np.uint8)[:] = self._initial_bytes(variable, region)
            elif variable.space == "const":
                self._memory.fill(region, 1, self._initial_bytes(variable, region).tobytes())

    def _name(self, variable: Variable) -> str:
        return self._names.get(variable.name) or short_name(variable.name)

    def _size(self, variable: Variable) -> int:
        return (
            variable.bytes
            if variable.length
            else variable.itemsize * len(self._program.module.initial_values(variable))
        )

    def _place(self, variable: Variable) -> Region:
        name, size = self._name(variable), self._size(variable)
        if variable.space == "global":
            if size > limits.MOST_VARIABLE_BYTES:
                raise ValueError(
                    f"{name} takes {size:,} bytes, and the limit is {limits.MOST_VARIABLE_BYTES:,}"
                )
            return self._memory.add_arrays([(name, np.zeros(size, "V1").view([("byte", "u1")]))])[0]
        if variable.space == "shared" and variable.length is None:  # all such names are one array
            others = (
                x for y, x in self._regions.items() if y.space == "shared" and y.length is None
            )
            return next(others, None) or self._memory.add_window(name, SHARED, self._shared_bytes)
        return self._memory.add_window(name, SPACES[variable.space], size)

    def _initial_bytes(self, variable: Variable, region: Region) -> np.ndarray:
        scope, content = (
            Scope(self._program.module, Registers()),
            np.zeros(region.high - region.low, np.uint8),
        )
        values = [
            np.array([self._address_of(scope.symbol(x.text)) + x.offset]).astype(TYPES[variable.type])
            if isinstance(x, Name) else x.held_as(variable.type)
            for x in self._program.module.initial_values(variable)
        ]  # fmt: skip
        if len(given := b"".join(value.tobytes() for value in values)) > len(content):
            raise PtxError(f"{variable.name:.60} has more first values than it has room for")
        content[: len(given)] = np.frombuffer(given, np.uint8)
        return content

    def _address_of(self, symbol: Symbol) -> int:
        if isinstance(symbol, Variable):
            return self._regions[symbol].pointer
        return _FIRST_FUNCTION + self._functions.index(symbol) if symbol in self._functions else 0

    def _threads_at_once(self) -> int:
        """Blocks that may wait for each other must all be on the chip, as far as a GPU has room."""
        routines, each = self._program.routines.values(), 1
        for routine in routines:
            each += sum(max(bits, 8) // 8 * rows for bits, rows in routine.registers.rows.items())
            each += sum(
                2 * x.bytes
                for x in routine.symbols
                if isinstance(x, Variable) and x.space == "local"
            )
        each += (
            2 * (self._program.shared_bytes + self._shared_bytes) // self._checker.geometry.padded
        )
        if each * self._checker.geometry.padded > limits.MOST_PRIVATE_BYTES:
            raise ValueError(
                f"one block's registers and local memory take over {limits.MOST_PRIVATE_BYTES >> 30} GiB, the limit"
            )
        if any(routine.facts.polls for routine in routines):
            return min(H100_SMS * H100_THREADS_PER_SM, limits.MOST_PRIVATE_BYTES // each)
        return min(THREADS_AT_ONCE, BYTES_AT_ONCE // each)

    def run(self, budget: int | None, order: Sequence[int] | None) -> None:
        geometry = self._checker.geometry
        warps = len(geometry.blocks) * geometry.padded // WARP
        allowance = Budget(budget or limits.BUDGET + limits.BUDGET_A_WARP * warps)
        for batch in geometry.batches(self._threads_at_once()):
            self._begin(batch)
            scheduler = Scheduler(
                self._activate(self._program.kernel, ()), self._activate, allowance, order
            )
            with np.errstate(all="ignore"):
                has_ended = scheduler.run()
            for (block, callers), visits in scheduler.visits.items():
                for where, size in block.sizes.items():
                    self._checker.counts[(where + callers)[0]].instructions += visits * size
            if not has_ended:
                return

    def _begin(self, batch: Batch) -> None:
        self._checker.begin(batch)
        self._copies, self._activations = Copies(np.zeros(batch.size, np.int64)), 0
        for region in {x for x in self._regions.values() if x.space == SHARED}:
            self._memory.fill(region, len(batch.blocks))

    def _activate(self, callee: Function | int, callers: Where) -> Activation:
        if isinstance(callee, int):
            if not 0 < callee - _FIRST_FUNCTION < len(self._functions):
                raise RuntimeError(f"the kernel calls {callee:#x}, where there is no function")
            callee = self._functions[callee - _FIRST_FUNCTION]
        routine, batch = self._program.routines[callee], self._checker.batch
        files = new_files(routine.registers.rows, batch.size)
        frame = Frame(self._checker, self._copies, self._arguments, files, callers)
        self._activations += 1
        for (bits, row), value in routine.registers.preset.items():
            if isinstance(value, str):
                files["u32"][row] = self._special(value, batch)
                continue
            symbol, offset = value
            if isinstance(symbol, Variable) and symbol.space in ("local", "param"):
                frame.regions[symbol] = self._own(symbol, batch)
            address = (
                frame.regions[symbol].pointer
                if symbol in frame.regions
                else self._address_of(symbol)
            )
            files[f"u{bits}"][row] = (address + offset) % 2**64
        return Activation(routine, frame)

    def _own(self, variable: Variable, batch: Batch) -> Region:
        """A call's variable. Each call site declares its own `param0`, and those can be one."""
        key = self._activations, variable.name, variable.bytes
        if key not in self._private:
            name = "local memory" if "local_depot" in variable.name else self._name(variable)
            self._private[key] = self._memory.add_window(
                name, SPACES[variable.space], variable.bytes
            )
        argument = self._arguments.get(variable)
        self._memory.fill(self._private[key], batch.size if argument is None else 1, argument)
        return self._private[key]

    def _special(self, name: str, batch: Batch) -> Any:
        geometry = batch.geometry
        slot, thread = np.divmod(np.arange(batch.size), geometry.padded)
        family, _, axis = name.partition(".")
        if axis:
            sides = geometry.block if "tid" in family else geometry.grid
            if family.startswith("%n"):
                return sides["xyz".index(axis)]
            if family == "%tid":
                return np.tile(
                    coordinates(thread[: geometry.padded], sides)["xyz".index(axis)],
                    len(batch.blocks),
                )
            return coordinates(batch.blocks, sides)["xyz".index(axis)].repeat(geometry.padded)
        if name.startswith("%envreg"):
            self._workspace = (
                self._workspace
                or self._memory.add_arrays([("the grid's barrier", np.zeros(2, np.uint32))])[0]
            )
            return divmod(self._workspace.pointer, 1 << 32)[name == "%envreg2"]
        bit = 1 << thread % WARP
        return {
            "%laneid": thread % WARP, "%warpid": thread // WARP, "%nwarpid": H100_THREADS_PER_SM // WARP,
            "%smid": batch.blocks[slot] % H100_SMS, "%nsmid": H100_SMS, "WARP_SZ": WARP,
            "%dynamic_smem_size": self._shared_bytes, "%lanemask_eq": bit, "%lanemask_lt": bit - 1,
            "%lanemask_le": 2 * bit - 1, "%lanemask_ge": -bit, "%lanemask_gt": -2 * bit,
        }[name]  # fmt: skip
