"""A kernel, and the functions and variables that it can reach."""

from functools import cached_property

from companion.emulator import limits
from companion.emulator.checking.memory import GLOBAL, SHARED
from companion.emulator.errors import PtxError
from companion.emulator.instructions.table import WIDEST_ACCESS, Effects
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.scope import Registers, Scope, Symbol
from companion.emulator.ptx.syntax import Function, Name, Variable
from companion.emulator.running.routine import Routine

_KNOWN_TUNING = {"maxntid", "reqntid", "minnctapersm", "maxnreg", "maxnctapersm"}


class Program:
    """Whatever the emulator lacks is refused here, before anything runs."""

    def __init__(self, module: Module, kernel: Function) -> None:
        if unknown := kernel.tuning.keys() - _KNOWN_TUNING:
            raise PtxError(f"the emulator lacks .{min(unknown):.60}, which {kernel.name:.60} has")
        self.module, self.kernel, self.scope = module, kernel, Scope(module, Registers())
        self.routines: dict[Function, Routine] = {}
        self.variables: list[Variable] = []  # those that are not a call's own
        pending: list[Symbol] = [kernel]
        while pending:
            pending += self._enter(pending.pop())
        if self.shared_bytes > (most := limits.MOST_STATIC_SHARED_BYTES):
            raise PtxError(
                f"the kernel declares {self.shared_bytes:,} bytes of shared memory, and a GPU "
                f"allows {most:,}. A larger array must be dynamic shared memory"
            )

    def _enter(self, symbol: Symbol) -> list[Symbol]:
        """Gives the symbols that it refers to, if it is new."""
        if isinstance(symbol, Function):
            if symbol.body is None or symbol in self.routines:
                return []
            self.routines[symbol] = Routine(self.module, symbol)
            return self.routines[symbol].symbols[::-1]
        if symbol.space in ("local", "param") or symbol in self.variables:
            return []
        self.variables.append(symbol)
        values = self.module.initial_values(symbol)
        return [self.scope.symbol(value.text) for value in values if isinstance(value, Name)]

    @cached_property
    def _effects(self) -> list[Effects]:
        return [block.effects for routine in self.routines.values() for block in routine.blocks]

    @cached_property
    def polls(self) -> bool:
        return any(effects.polls for effects in self._effects)

    @cached_property
    def smallest_stores(self) -> dict[int, int]:
        return {
            space: min(each.smallest_stores.get(space, WIDEST_ACCESS) for each in self._effects)
            for space in (GLOBAL, SHARED)
        }

    @cached_property
    def shared_bytes(self) -> int:
        """Those that the kernel declares, and not those of the launch."""
        total = 0
        for variable in self.variables:
            if variable.space == "shared":
                padding = -total % max(variable.attributes.get("align") or 1, 1)
                total += padding + variable.bytes
        return total
