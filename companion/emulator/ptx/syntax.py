"""The pieces of PTX, as the parser gives them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from companion.emulator.errors import PtxError

# How a value of each type is held. NumPy has no arithmetic on a pair of 16-bit floats, and none
# that rounds bfloat16 as we need, so those are held as bits.
_HELD_AS = {
    "pred": "?",
    "b8": "u1", "b16": "u2", "b32": "u4", "b64": "u8",
    "u8": "u1", "u16": "u2", "u32": "u4", "u64": "u8",
    "s8": "i1", "s16": "i2", "s32": "i4", "s64": "i8",
    "f32": "f4", "f64": "f8",
    "f16": "u2", "bf16": "u2", "f16x2": "u4", "bf16x2": "u4", "tf32": "u4",
}  # fmt: skip
TYPES = {name: np.dtype(held) for name, held in _HELD_AS.items()}
SPACES = "reg", "param", "const", "global", "shared", "local"


class Name(NamedTuple):
    """A register, a variable, a function or a label."""

    text: str
    offset: int = 0
    is_negated: bool = False


class Number(NamedTuple):
    text: str

    @property
    def value(self) -> int | np.floating:
        """`0f` and `0d` introduce a float's bits, and a leading 0 an octal number."""
        sign, digits = (-1, self.text[1:]) if self.text[0] == "-" else (1, self.text)
        try:
            if kind := {"0f": "f32", "0d": "f64"}.get(digits[:2].lower()):
                return np.frombuffer(bytes.fromhex(digits[2:]), TYPES[kind].newbyteorder(">"))[0]
            if digits[:2].lower() in ("0x", "0b"):
                return sign * int(digits.rstrip("U"), 0)
            if digits.rstrip("U").isdigit():
                return sign * int(digits.rstrip("U"), 8 if digits[0] == "0" else 10)
            return np.float64(self.text)
        except (ValueError, IndexError):
            raise PtxError(f"{self.text:.40} is not a number") from None

    @property
    def whole(self) -> int:
        if not isinstance(value := self.value, int):
            raise PtxError(f"{self.text:.40} is not a whole number")
        return value

    def held_as(self, kind: str) -> np.ndarray:
        """As an array of one value, which broadcasts to any number of lanes."""
        value, dtype = self.value, TYPES[kind]
        if dtype.kind == "b":
            return np.array([bool(value)])
        if isinstance(value, int):
            return np.array([value % 2**64], np.uint64).view(np.int64).astype(dtype)
        with np.errstate(all="ignore"):
            return np.array([value]).astype(f"f{max(dtype.itemsize, 2)}").view(dtype)[:1]


class Vector(NamedTuple):
    """`{a, b}`, `a|b` or `(a, b)`."""

    items: tuple[Name | Number, ...]


class Address(NamedTuple):
    """`[base+offset]`. Only instructions that we refuse have more inside the brackets."""

    base: Name | Number


Operand = Name | Number | Vector | Address


class Statement(NamedTuple):
    guard: Name | None
    opcode: str  # with its modifiers
    operands: tuple[Operand, ...]
    ptx_line: int


class Label(NamedTuple):
    name: str


Position = tuple[int, int, int]  # a file's number, a line and a column


class Location(NamedTuple):
    position: Position
    inlined_at: Position | None


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    attributes: dict[str, int | None]  # such as "shared", "align" and "b8"
    count: int | None = None  # of registers, for `%r<9>`
    length: int | None = 1  # in values; None for `[]`
    initial: tuple[Name | Number, ...] = ()

    @property
    def space(self) -> str:
        """Empty if it names none."""
        return next((name for name in self.attributes if name in SPACES), "")

    @property
    def type(self) -> str:
        for name in self.attributes:
            if name in TYPES:
                return name
        raise PtxError(f"{self.name} is .{'.'.join(self.attributes)}, which the emulator lacks")

    @property
    def itemsize(self) -> int:
        return TYPES[self.type].itemsize

    @property
    def bytes(self) -> int:
        if self.length is None:
            return self.itemsize * len(self.initial)
        width = next((n for n in (4, 2) if f"v{n}" in self.attributes), 1)
        return self.itemsize * width * self.length


OPEN, CLOSE = "{", "}"
Item = Statement | Label | Location | Variable | str


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    is_kernel: bool
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    tuning: dict[str, tuple[int, ...]]  # such as "maxntid"
    body: int | None  # its number among the module's bodies; None if it is only declared
