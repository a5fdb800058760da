"""The instruction table, and what its entries are written with.

An entry is a function that takes one statement, as a `Form`, and gives its meaning. It is called
when the kernel is loaded. A modifier that it does not take makes the whole instruction unknown, so
nothing is ignored by accident. Meanings follow NVIDIA's "Parallel Thread Execution ISA".
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from companion.emulator.checking.findings import Where
from companion.emulator.checking.memory import GENERIC, GLOBAL, SHARED
from companion.emulator.errors import PtxError
from companion.emulator.instructions.steps import (
    Ending,
    Operation,
    Spread,
    Step,
    if_any_is,
    step_for,
)
from companion.emulator.ptx.facts import Facts
from companion.emulator.ptx.operands import (
    Constant,
    Key,
    LowBits,
    Negated,
    Register,
    Source,
    bits_of,
)
from companion.emulator.ptx.scope import Scope
from companion.emulator.ptx.syntax import TYPES, Address, Name, Number, Operand, Statement, Vector

SIGNED, UNSIGNED, BITS = ("s16", "s32", "s64"), ("u16", "u32", "u64"), ("b16", "b32", "b64")
INTEGERS = SIGNED + UNSIGNED
HALVES = "f16", "f16x2", "bf16", "bf16x2"
FLOATS = "f32", "f64", *HALVES
WIDEST_ACCESS = 16  # bytes


class Unknown(Exception):
    """The table has the opcode, but not in this form."""


@dataclass
class Effects:
    """What entries tell the machine about their basic block."""

    smallest_stores: dict[int, int] = field(default_factory=dict)  # bytes, where others can see
    polls: bool = False  # it can see another thread's store, with no barrier

    def note_store(self, space: int, size: int) -> None:
        for visible in GLOBAL, SHARED:
            if space in (GENERIC, visible):
                self.smallest_stores[visible] = min(size, self.smallest_stores.get(visible, size))


class Form:
    """A statement that is being decoded. Asking for a modifier takes it out of `modifiers`."""

    def __init__(
        self, statement: Statement, scope: Scope, lines: Where, facts: Facts, effects: Effects
    ) -> None:
        self.opcode, *words = statement.opcode.split(".")
        self.types = [word for word in words if word in TYPES]
        self.modifiers = [word for word in words if word not in TYPES]
        self.name, self.operands = statement.opcode, statement.operands
        self.scope, self.lines, self.facts, self.effects = scope, lines, facts, effects

    # Types and modifiers.

    @property
    def type(self) -> str:
        (kind,) = self.typed(1)
        return kind

    def typed(self, count: int) -> list[str]:
        if len(self.types) != count:
            raise Unknown
        return self.types

    def choice(self, modifiers: Collection[str], default: str = "") -> str:
        """The first of the statement's modifiers that is among these."""
        for word in self.modifiers:
            if word in modifiers:
                self.modifiers.remove(word)
                return word
        return default

    def one_of(self, modifiers: Collection[str]) -> str:
        if not (word := self.choice(modifiers)):
            raise Unknown
        return word

    def has(self, modifier: str) -> bool:
        return bool(self.choice([modifier]))

    def require(self, *modifiers: str) -> None:
        for modifier in modifiers:
            self.one_of([modifier])

    def allow(self, *modifiers: str) -> None:
        """These change nothing here."""
        self.modifiers = [word for word in self.modifiers if word not in modifiers]

    # Operands.

    def take(self, *counts: int) -> tuple[Operand, ...]:
        """The operands, of which there must be one of those numbers."""
        if len(self.operands) not in counts:
            raise PtxError(f"it takes {counts[0]} operand(s), not {len(self.operands)}")
        return self.operands

    def items(self, operand: Operand, *counts: int) -> tuple[Operand, ...]:
        items = operand.items if isinstance(operand, Vector) else (operand,)
        if len(items) not in counts:
            raise PtxError(f"it takes {counts[0]} value(s) in braces, not {len(items)}")
        return items

    def constant(self, operand: Operand) -> int:
        if not isinstance(operand, Number):
            raise PtxError("one of its operands must be a number")
        return operand.whole

    def register_bits(self, operand: Operand) -> int:
        """0 if it is no register."""
        key = self.scope.register(operand.text) if isinstance(operand, Name) else None
        return key[0] if key else 0

    def target(self, operand: Operand, kind: str) -> Register:
        (operand,) = self.items(operand, 1)
        if not isinstance(operand, Name):
            raise PtxError("its result must go to a register")
        if operand.text == "_":
            return self.hidden("sink", kind)
        if not (key := self.scope.register(operand.text)):
            raise PtxError(f"{operand.text:.60} is not a declared register")
        return _register(key, kind)

    def targets(self, operand: Operand, kind: str, count: int) -> list[Register]:
        return [self.target(item, kind) for item in self.items(operand, count)]

    def hidden(self, name: str, kind: str) -> Register:
        """A register that the program cannot name."""
        bits = bits_of(kind)
        return _register(self.scope.registers.key_of((name, bits), bits), kind)

    def source(self, operand: Operand, kind: str) -> Source:
        match operand:
            case Number():
                return Constant(operand.held_as(kind))
            case Vector((only,)):
                return self.source(only, kind)
            case Name(text, offset, is_negated) if kind == "pred" or not is_negated:
                key = None if offset else self.scope.register(text)
                key = key or self.scope.registers.holding((self.scope.symbol(text), offset))
                return _register(key, kind, is_negated)
        raise PtxError("one of its operands must be a register or a number")

    def sources(self, operand: Operand, kind: str, count: int) -> list[Source]:
        return [self.source(item, kind) for item in self.items(operand, count)]

    def pointer(self, operand: Operand) -> tuple[Source, int]:
        """A register of 32 or 64 bits, and an offset from it."""
        if not isinstance(operand, Address):
            raise PtxError("one of its operands must be an address, in square brackets")
        if isinstance(base := operand.base, Number):
            return self.source(base, "s64"), 0
        kind = "u32" if self.register_bits(base) == 32 else "s64"
        return self.source(Name(base.text), kind), (base.offset + 2**63) % 2**64 - 2**63

    # Whole meanings.

    def computes(
        self, operation: Operation, result: str, kinds: Sequence[str], spread: Spread = if_any_is
    ) -> Step:
        """The first operand, of type `result`, gets a function of the others, of those types."""
        target, *operands = self.take(1 + len(kinds))
        sources = [self.source(item, kind) for item, kind in zip(operands, kinds, strict=True)]
        return step_for(operation, self.target(target, result), sources, spread)

    def in_its_type(self, operation: Operation, operands: int, spread: Spread = if_any_is) -> Step:
        """As `computes`, where the result and that many operands have the instruction's type."""
        return self.computes(operation, self.type, [self.type] * operands, spread)


def _register(key: Key, kind: str, is_negated: bool = False) -> Register:
    bits, row = key
    if bits < bits_of(kind) or (kind == "pred") != (bits == 1):
        raise PtxError(f"a register of {bits} bit(s) cannot hold a .{kind}")
    if bits > bits_of(kind):
        return LowBits(kind, row, key)
    return Negated(kind, row, key) if is_negated else Register(kind, row, key)


Entry = Callable[[Form], Step | Ending]
TABLE: dict[str, list[tuple[Sequence[str] | None, Entry]]] = defaultdict(list)


def instruction(opcodes: str, types: Sequence[str] | None = None) -> Callable[[Entry], Entry]:
    """An entry for those opcodes, when their first type is one of `types`."""

    def enter(entry: Entry) -> Entry:
        for opcode in opcodes.split():
            TABLE[opcode].append((types, entry))
        return entry

    return enter


def meaning_of(form: Form) -> Step | Ending:
    for types, entry in TABLE.get(form.opcode, ()):
        if types is None or (form.types and form.types[0] in types):
            meaning = entry(form)
            if not form.modifiers:
                return meaning
    raise Unknown
