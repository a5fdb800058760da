"""What the names in a function mean."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from companion.emulator.errors import PtxError
from companion.emulator.ptx.operands import Key, bits_of
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.syntax import Function, Variable

SPECIAL_REGISTERS = {
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    *(f"%lanemask_{name}" for name in ("eq", "le", "lt", "ge", "gt")),
    "%laneid", "%warpid", "%nwarpid", "%smid", "%nsmid", "%dynamic_smem_size", "WARP_SZ",
    "%envreg1", "%envreg2",  # the address of a grid barrier's workspace
}  # fmt: skip
Symbol = Variable | Function


@dataclass
class Registers:
    """A function's. Most that are declared are never used, so a row is given out at first use."""

    rows: Counter[int] = field(default_factory=Counter)  # of each width
    keys: dict[object, Key] = field(default_factory=dict)
    # Rows that hold a special register, or a symbol's address plus an offset, from the start.
    preset: dict[Key, str | tuple[Symbol, int]] = field(default_factory=dict)

    def key_of(self, identity: object, bits: int) -> Key:
        if identity not in self.keys:
            self.keys[identity] = bits, self.rows[bits]
            self.rows[bits] += 1
        return self.keys[identity]

    def holding(self, value: str | tuple[Symbol, int]) -> Key:
        key = self.key_of(value, 32 if isinstance(value, str) else 64)
        self.preset[key] = value
        return key


class Scope:
    """One pair of braces."""

    def __init__(self, module: Module, registers: Registers, parent: "Scope | None" = None) -> None:
        self.module, self.registers, self.parent = module, registers, parent
        self.variables: dict[str, Variable] = {}
        self.labels: dict[str, int] = {}  # each one's basic block
        self.jump_tables: dict[str, list[str]] = {}

    def _outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def declare(self, variable: Variable) -> None:
        name = variable.name if variable.count is None else f"{variable.name}<>"
        self.variables[name] = variable

    def _declaration(self, name: str) -> Variable | None:
        """`%r<9>` declares `%r0` to `%r8`."""
        if name in self.variables:
            return self.variables[name]
        stem = name.rstrip("0123456789")
        number, several = name[len(stem) :][:18], self.variables.get(f"{stem}<>")
        return several if several and number and int(number) < (several.count or 0) else None

    def register(self, name: str) -> Key | None:
        for scope in self._outwards():
            if found := scope._declaration(name):
                if found.space != "reg":
                    return None
                if found.bytes != found.itemsize:
                    raise PtxError(f"{name} is a vector register, which the emulator lacks")
                return self.registers.key_of((scope, name), bits_of(found.type))
        return self.registers.holding(name) if name in SPECIAL_REGISTERS else None

    def symbol(self, name: str) -> Symbol:
        tables = [*(scope.variables for scope in self._outwards()), self.module.variables]
        variable = next((table[name] for table in tables if name in table), None)
        if variable and variable.space not in ("reg", ""):
            return variable
        if not variable and name in self.module.functions:
            return self.module.functions[name]
        raise PtxError(f"{name:.60} is not declared, or is a register that the emulator lacks")

    def label(self, name: str) -> int:
        for scope in self._outwards():
            if name in scope.labels:
                return scope.labels[name]
        raise PtxError(f"there is no label {name:.60}")

    def jump_table(self, name: str) -> list[int]:
        for scope in self._outwards():
            if name in scope.jump_tables:
                return [self.label(label) for label in scope.jump_tables[name]]
        raise PtxError(f"there is no table of labels {name:.60}")
