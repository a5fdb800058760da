"""The instruction table, and what its entries are written with.

An entry is a function that takes one statement, as a `Form`, and gives its meaning. It is called
when the kernel is loaded. A modifier that it does not take makes the whole instruction unknown, so
nothing is ignored by accident. Meanings follow NVIDIA's "Parallel Thread Execution ISA".
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from companion.emulator.checking.checker import Taints
from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.ptx.operands import Constant, LowBits, Negated, Register, Source, bits_of
from companion.emulator.ptx.scope import Scope
from companion.emulator.ptx.syntax import TYPES, Address, Name, Number, Operand, Statement, Vector

SIGNED, UNSIGNED, BITS = (tuple(f"{kind}{bits}" for bits in (16, 32, 64)) for kind in "sub")
INTEGERS = SIGNED + UNSIGNED
HALVES = "f16", "f16x2", "bf16", "bf16x2"
FLOATS = "f32", "f64", *HALVES

Step = Callable[[Frame, Lanes], None]
Spread = Callable[
    [list[np.ndarray], list[Any]], Any
]  # from values and taints to the result's taint
_REQUIRED: Any = object()


class Unknown(Exception):
    """The table has the opcode, but not in this form."""


@dataclass
class Facts:
    """What entries need to know of their function, and what they tell the machine about it."""

    used: set[str]  # registers that some instruction reads
    compared: set[str]  # registers whose value goes on to be compared by an `atom.cas`
    kernel_parameters: set[Any]
    smallest_stores: dict[int, int] = field(default_factory=dict)  # bytes, for each space
    stores: int = 0  # instructions so far that change memory
    polls: int = 0  # and those that can see another thread's store with no barrier


def any_taint(values: list[np.ndarray], taints: list[Any]) -> Taints:
    return reduce(np.maximum, taints)


class Form:
    def __init__(self, statement: Statement, scope: Scope, facts: Facts, lines: Where) -> None:
        self.opcode, *words = statement.opcode.split(".")
        self.types = [word for word in words if word in TYPES]
        self.modifiers = [word for word in words if word not in TYPES]
        self.name, self.operands = statement.opcode, statement.operands
        self.scope, self.facts, self.lines = scope, facts, lines

    @property
    def type(self) -> str:
        (kind,) = self.typed(1)
        return kind

    def typed(self, count: int) -> list[str]:
        if len(self.types) != count:
            raise Unknown
        return self.types

    def has(self, modifier: str) -> bool:
        return self.one_of(modifier, default=None) is not None

    def one_of(self, *modifiers: str, default: Any = _REQUIRED) -> Any:
        """Take the first of the statement's modifiers that is among these."""
        for word in self.modifiers:
            if word in modifiers:
                self.modifiers.remove(word)
                return word
        if default is _REQUIRED:
            raise Unknown
        return default

    def take(self, *counts: int) -> tuple[Operand, ...]:
        """The operands, of which there must be one of those numbers."""
        if len(self.operands) not in counts:
            raise PtxError(f"it takes {counts[0]} operand(s), not {len(self.operands)}")
        return self.operands

    def items(self, operand: Operand, *counts: int) -> tuple[Operand, ...]:
        items = operand.items if isinstance(operand, Vector) else (operand,)
        if counts and len(items) not in counts:
            raise PtxError(f"it takes {counts[0]} value(s) in braces, not {len(items)}")
        return items

    def constant(self, operand: Operand) -> int:
        if not isinstance(operand, Number):
            raise PtxError("one of its operands must be a number")
        return operand.whole

    def target(self, operand: Operand, kind: str) -> Register:
        if isinstance(operand, Name) and operand.text == "_":
            return self.hidden("sink", kind)
        key = self.scope.register(operand.text) if isinstance(operand, Name) else None
        if key is None:
            raise PtxError(
                f"{getattr(operand, 'text', 'its result'):.60} is not a declared register"
            )
        return self._register(key, kind, Register)

    def hidden(self, name: str, kind: str) -> Register:
        """A register that the program cannot name."""
        bits = bits_of(kind)
        return self._register(self.scope.registers.key_of((name, bits), bits), kind, Register)

    def source(self, operand: Operand, kind: str) -> Source:
        match operand:
            case Number():
                return Constant(operand.held_as(kind))
            case Vector((only,)):
                return self.source(only, kind)
            case Name(text, offset, is_negated) if kind == "pred" or not is_negated:
                key = None if offset else self.scope.register(text)
                key = key or self.scope.registers.holding((self.scope.symbol(text), offset))
                return self._register(key, kind, Negated if is_negated else Register)
        raise PtxError("one of its operands must be a register or a number")

    def _register(self, key: tuple[int, int], kind: str, make: Callable[..., Register]) -> Register:
        if key[0] < bits_of(kind) or (kind == "pred") != (key[0] == 1):
            raise PtxError(f"a register of {key[0]} bit(s) cannot hold a .{kind}")
        return (make if key[0] == bits_of(kind) else LowBits)(kind, key[1], key)

    def pointer(self, operand: Operand) -> tuple[Source, int]:
        """A register of 32 or 64 bits, and an offset from it."""
        if not isinstance(operand, Address):
            raise PtxError("one of its operands must be an address, in square brackets")
        if isinstance(base := operand.base, Number):
            return self.source(base, "s64"), 0
        key = self.scope.register(base.text)
        kind = "u32" if key and key[0] == 32 else "s64"
        return self.source(Name(base.text), kind), Number(str(base.offset)).held_as("s64")[0]

    def computes(
        self, function: Callable[..., Any], result: str, *kinds: str, spread: Spread = any_taint
    ) -> Step:
        """The first operand, of type `result`, gets a function of the others, of those types."""
        target, *operands = self.take(1 + len(kinds))
        sources = [self.source(*pair) for pair in zip(operands, kinds, strict=True)]
        return step_for(function, [self.target(*self.items(target, 1), result)], sources, spread)


def step_for(
    function: Callable[..., Any], targets: Sequence[Register], sources: Sequence[Source],
    spread: Spread = any_taint,
) -> Step:  # fmt: skip
    """With several targets, the function gives a value for each."""
    (first, *others), readers = targets, [source.read for source in sources]

    def step(frame: Frame, lanes: Lanes) -> None:
        files, index = frame.files, lanes.index
        values = [read(files, index) for read in readers]
        if frame.taints:
            taints = [frame.taint_of(source, index) for source in sources]
            is_clean = all(taint is None for taint in taints)
            taint = (
                None
                if is_clean
                else spread(values, [np.uint8(0) if x is None else x for x in taints])
            )
            for target in targets:
                frame.set_taint(target, index, taint)
        if others:
            for target, value in zip(targets, [x.copy() for x in function(*values)], strict=True):
                target.write(files, index, value)
        else:
            first.write(files, index, function(*values))

    return step


Entry = Callable[[Form], Any]
TABLE: dict[str, list[tuple[Sequence[str] | None, Entry]]] = defaultdict(list)


def instruction(opcodes: str, types: Sequence[str] | None = None) -> Callable[[Entry], Entry]:
    """An entry for those opcodes, when their first type is one of `types`."""

    def enter(entry: Entry) -> Entry:
        for opcode in opcodes.split():
            TABLE[opcode].append((types, entry))
        return entry

    return enter


def meaning_of(form: Form) -> Any:
    for types, entry in TABLE.get(form.opcode, ()):
        if types is None or (form.types and form.types[0] in types):
            meaning = entry(form)
            if not form.modifiers:
                return meaning
    raise Unknown
