"""Giving memory, and first values, to the variables that outlive a call."""

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.memory import SHARED, SPACES, Memory, Region
from companion.emulator.errors import PtxError
from companion.emulator.names import short_name
from companion.emulator.ptx.scope import Symbol
from companion.emulator.ptx.syntax import TYPES, Function, Name, Number, Variable
from companion.emulator.running.program import Program

_FIRST_FUNCTION = 0x1000  # the address of one, for a call through a pointer


class Variables:
    def __init__(
        self, program: Program, memory: Memory, shared_bytes: int, names: dict[str, str]
    ) -> None:
        """`names` has the source's names for variables that the PTX names otherwise."""
        self._program, self._memory = program, memory
        self.dynamic_shared_bytes, self._names = shared_bytes, names
        self._functions = list(program.routines)
        self._dynamic: Region | None = None
        self._regions = {variable: self._place(variable) for variable in program.variables}
        for variable, region in self._regions.items():  # which may hold each other's addresses
            if region.array is not None:
                first_bytes = np.frombuffer(self._first_bytes(variable, region), np.uint8)
                region.array.view(np.uint8)[: len(first_bytes)] = first_bytes
            elif region.space != SHARED:
                memory.fill(region, 1, self._first_bytes(variable, region))

    def name_of(self, variable: Variable) -> str:
        if "local_depot" in variable.name:  # the compiler puts all of a function's arrays there
            return "local memory"
        return self._names.get(variable.name) or short_name(variable.name)

    def address_of(self, symbol: Symbol) -> int:
        """It is null for what the file declares, and does not define."""
        if isinstance(symbol, Variable):
            return self._regions[symbol].pointer if symbol in self._regions else 0
        return _FIRST_FUNCTION + self._functions.index(symbol) if symbol in self._functions else 0

    def function_at(self, address: int) -> Function:
        if not 0 < address - _FIRST_FUNCTION < len(self._functions):  # the first is the kernel
            raise RuntimeError(f"the kernel calls {address:#x}, where there is no function")
        return self._functions[address - _FIRST_FUNCTION]

    def renew_shared(self, blocks: int) -> None:
        for region in {region for region in self._regions.values() if region.space == SHARED}:
            self._memory.fill(region, blocks)

    def _place(self, variable: Variable) -> Region:
        name, size = self.name_of(variable), variable.bytes
        if variable.length is None and variable.space == "shared":  # all such names are one array
            if self._dynamic is None:
                self._dynamic = self._memory.add_window(name, SHARED, self.dynamic_shared_bytes)
            return self._dynamic
        if variable.length is None:
            size = variable.itemsize * len(self._program.module.initial_values(variable))
        if variable.space != "global":
            return self._memory.add_window(name, SPACES[variable.space], size)
        if size > (most := limits.MOST_VARIABLE_BYTES):
            raise ValueError(f"{name} takes {size:,} bytes, and the limit is {most:,}")
        return self._memory.add_variable(name, np.zeros(size, np.uint8))

    def _held(self, value: Name | Number, kind: str) -> np.ndarray:
        if isinstance(value, Number):
            return value.held_as(kind)
        address = self.address_of(self._program.scope.symbol(value.text)) + value.offset
        return np.array([address % 2**64], np.uint64).astype(TYPES[kind])

    def _first_bytes(self, variable: Variable, region: Region) -> bytes:
        values = self._program.module.initial_values(variable)
        content = b"".join(self._held(value, variable.type).tobytes() for value in values)
        if len(content) > region.high - region.low:
            raise PtxError(f"{variable.name:.60} has more first values than it has room for")
        return content.ljust(region.high - region.low, b"\0") if region.array is None else content
