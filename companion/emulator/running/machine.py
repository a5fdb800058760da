"""A launch of a program: batch by batch, with a frame for each call."""

from functools import cached_property

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import Batch
from companion.emulator.checking.in_flight import CopiesInFlight
from companion.emulator.checking.memory import SPACES, Region
from companion.emulator.frames import Frame
from companion.emulator.ptx.operands import new_files
from companion.emulator.ptx.syntax import Function, Variable
from companion.emulator.running import special_registers
from companion.emulator.running.activations import Activation, Caller
from companion.emulator.running.program import Program
from companion.emulator.running.routine import Routine
from companion.emulator.running.scheduler import Budget, Scheduler
from companion.emulator.running.variables import Variables
from companion.hardware.limits import H100_SMS, H100_THREADS_PER_SM, WARP

THREADS_AT_ONCE = 16_384  # so that a register's values stay in the cache
BYTES_AT_ONCE = 256 << 20


def _bytes_a_thread(routine: Routine) -> int:
    """In one call. A byte of memory has a mark, and a predicate takes a byte."""
    registers = sum(max(bits // 8, 1) * rows for bits, rows in routine.registers.rows.items())
    arrays = {x for x in routine.symbols if isinstance(x, Variable) and x.space == "local"}
    return registers + 2 * sum(array.bytes for array in arrays)


class Machine:
    def __init__(
        self, program: Program, checker: Checker, arguments: dict[Variable, bytes],
        variables: Variables,
    ) -> None:  # fmt: skip
        self._program, self._checker, self._memory = program, checker, checker.memory
        self._arguments, self._variables = arguments, variables
        self._private: dict[tuple, Region] = {}  # kept from batch to batch, as windows are few

    def run(self, budget: int | None, turns: np.ndarray | None) -> None:
        geometry = self._checker.geometry
        warps = len(geometry.blocks) * geometry.padded // WARP
        allowance = Budget(budget or limits.BUDGET + limits.BUDGET_A_WARP * warps)
        for batch in geometry.batches(self._threads_at_once()):
            scheduler = Scheduler(self._begin(batch), self._activate, allowance, turns)
            with np.errstate(all="ignore"):
                has_ended = scheduler.run()
            self._count_instructions()
            if not has_ended:
                return

    def _threads_at_once(self) -> int:
        """Blocks that may wait for each other must all be on the chip, as far as a GPU has room."""
        threads, most = self._checker.geometry.padded, limits.MOST_PRIVATE_BYTES
        shared_bytes = self._program.shared_bytes + self._variables.dynamic_shared_bytes
        each = 1 + 2 * shared_bytes // threads
        each += sum(map(_bytes_a_thread, self._program.routines.values()))
        if each * threads > most:
            raise ValueError(
                f"one block's registers and local memory take over {most >> 30} GiB, the limit"
            )
        if self._program.polls:
            return min(H100_SMS * H100_THREADS_PER_SM, most // each)
        return min(THREADS_AT_ONCE, BYTES_AT_ONCE // each)

    def _begin(self, batch: Batch) -> Activation:
        self._checker.begin(batch)
        self._variables.renew_shared(len(batch.blocks))
        self._copies = CopiesInFlight(self._checker)
        self._activations: list[Activation] = []
        routine = self._program.routines[self._program.kernel]
        self._activations.append(Activation(routine, self._new_frame(routine, ())))
        return self._activations[0]

    def _count_instructions(self) -> None:
        for activation in self._activations:
            for place in activation.places.values():
                for where, size in place.block.sizes.items():
                    line = (where + activation.frame.callers)[0]
                    self._checker.counts[line].instructions += place.visits * size

    def _activate(self, caller: Caller, callee: Function | int) -> Activation:
        function = self._variables.function_at(callee) if isinstance(callee, int) else callee
        place = caller.place
        if function not in place.callees:
            if len(place.activation.priority) == (most := limits.DEEPEST_CALL):
                raise RuntimeError(f"calls are nested over {most} deep, which is the limit")
            routine = self._program.routines[function]
            frame = self._new_frame(routine, place.where)
            place.callees[function] = Activation.called_by(caller, routine, frame)
            self._activations.append(place.callees[function])
        return place.callees[function]

    def _new_frame(self, routine: Routine, callers: Where) -> Frame:
        batch = self._checker.batch
        files = new_files(routine.registers.rows, batch.size)
        frame = Frame(self._checker, self._copies, self._arguments, files, callers)
        for (_, row), preset in routine.registers.preset.items():
            if isinstance(preset, str):
                files["u32"][row].reshape(len(batch.blocks), -1)[:] = self._special(preset)
                continue
            symbol, offset = preset
            if isinstance(symbol, Variable) and symbol.space in ("local", "param"):
                frame.regions[symbol] = self._own(symbol)
                address = frame.regions[symbol].pointer
            else:
                address = self._variables.address_of(symbol)
            files["u64"][row] = (address + offset) % 2**64
        return frame

    def _own(self, variable: Variable) -> Region:
        """A call's variable. Each call site declares its own `param0`, and those can be one."""
        key = len(self._activations), variable.name, variable.bytes
        if key not in self._private:
            name, space = self._variables.name_of(variable), SPACES[variable.space]
            self._private[key] = self._memory.add_window(name, space, variable.bytes)
        argument = self._arguments.get(variable)
        owners = self._checker.batch.size if argument is None else 1
        self._memory.fill(self._private[key], owners, argument)
        return self._private[key]

    @cached_property
    def _grid_barrier(self) -> Region:
        """The workspace that the driver gives to a cooperative launch."""
        return self._memory.add_variable("the grid's barrier", np.zeros(8, np.uint8))

    def _special(self, name: str) -> np.ndarray | int:
        if name == "%envreg1":
            return self._grid_barrier.pointer >> 32
        if name == "%envreg2":
            return self._grid_barrier.pointer & 0xFFFFFFFF
        if name == "%dynamic_smem_size":
            return self._variables.dynamic_shared_bytes
        return special_registers.value_of(name, self._checker.batch)
