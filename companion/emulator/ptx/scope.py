"""What the names in a function mean."""

from collections import Counter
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
    """A function's. A row is given out when a register is first used, as few that are declared are."""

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
        self.preset[key := self.key_of(value, 32 if isinstance(value, str) else 64)] = value
        return key


class Scope:
    """One pair of braces."""

    def __init__(self, module: Module, registers: Registers, parent: "Scope | None" = None) -> None:
        self.module, self.registers, self.parent = module, registers, parent
        self.variables: dict[str, Variable] = {}
        self.labels: dict[str, int | list[str]] = {}  # a block's number, or a table of labels

    def _outwards(self) -> list["Scope"]:
        scopes = [self]
        while scopes[-1].parent:
            scopes.append(scopes[-1].parent)
        return scopes

    def declare(self, variable: Variable) -> None:
        self.variables[variable.name + "<>" * (variable.count is not None)] = variable

    def register(self, name: str) -> Key | None:
        stem = name.rstrip("0123456789")
        for scope in self._outwards():
            found = scope.variables.get(name)
            if not found and (several := scope.variables.get(f"{stem}<>")) and stem != name:
                found = several if int(name[len(stem) :][:18]) < (several.count or 0) else None
            if found:
                if found.space != "reg":
                    return None
                if found.bytes != found.itemsize:
                    raise PtxError(f"{name} is a vector register, which the emulator lacks")
                return self.registers.key_of((scope, name), bits_of(found.type))
        return self.registers.holding(name) if name in SPECIAL_REGISTERS else None

    def symbol(self, name: str) -> Symbol:
        own = (scope.variables[name] for scope in self._outwards() if name in scope.variables)
        found = (
            next(own, None) or self.module.variables.get(name) or self.module.functions.get(name)
        )
        if found is None or (isinstance(found, Variable) and found.space in ("reg", None)):
            raise PtxError(f"{name:.60} is not declared, or is a register that the emulator lacks")
        return found

    def label(self, name: str) -> int | list[str]:
        for scope in self._outwards():
            if name in scope.labels:
                return scope.labels[name]
        raise PtxError(f"there is no label {name:.60}")
