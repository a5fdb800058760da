"""The video instructions: integer arithmetic on chosen bytes or halves of 32-bit registers.

Some scalar forms are refused, because a GPU of today does not give what the manual says: merging
into part of a register, a saturated left shift, and most of what limits an unsigned result. No
compiler emits them.
"""

from collections.abc import Callable

import numpy as np

from companion.emulator.errors import PtxError
from companion.emulator.instructions.integer import parts_of
from companion.emulator.instructions.table import Form, Step, Unknown, instruction, step_for
from companion.emulator.ptx.syntax import Name, Operand

Array = np.ndarray
Operation = Callable[[Array, Array], Array]
_WORDS = "u32", "s32"
_OPERATIONS: dict[str, Operation] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: abs(a - b),
    "vavrg": lambda a, b: a + b + (a + b >= 0) >> 1,
    "vmin": np.minimum,
    "vmax": np.maximum,
}
_TESTS: dict[str, Operation] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_SECOND_STEPS: dict[str, Operation] = {"add": np.add, "min": np.minimum, "max": np.maximum}


def _selected(operand: Operand, default: str) -> tuple[Operand, int, list[int]]:
    """`%r1.b20` is that register, parts of 8 bits, and parts 0 and 2 of it."""
    name, _, selector = operand.text.partition(".") if isinstance(operand, Name) else ("", "", "")
    width, *digits = selector or default
    if width not in "bhw" or not digits or not {*digits} <= {*"01234567"}:
        raise PtxError(f"it cannot select .{selector:.20}")
    return (
        Name(name) if name else operand,
        {"b": 8, "h": 16, "w": 32}[width],
        [*map(int, digits[::-1])],
    )


def _operation(form: Form, opcode: str) -> tuple[Operation, list[str]]:
    """Also the types of the result and of the two operands."""
    if not {*form.types} <= {*_WORDS}:
        raise Unknown
    if opcode == "vset":
        test = _TESTS[form.one_of(*_TESTS)]
        return lambda a, b: test(a, b).astype(np.int64), ["u32", *form.typed(2)]
    if opcode in ("vshl", "vshr"):
        clamps = form.one_of("clamp", "wrap") == "clamp"
        move = np.left_shift if opcode == "vshl" else np.right_shift
        return lambda a, b: move(a, np.minimum(b, 32) if clamps else b & 31), form.typed(3)
    return _OPERATIONS[opcode], form.typed(3)


def _limited(value: Array, kind: str, bits: int) -> Array:
    least = -(1 << bits - 1) if kind == "s32" else 0
    return value.clip(least, least + (1 << bits) - 1)


def _merged(values: Array, into: Array, bits: int, places: list[int]) -> Array:
    """`values` has a column for each place."""
    result, mask = into.astype(np.int64), (1 << bits) - 1
    for column, place in zip(values.T, places, strict=True):
        result = result & ~(mask << bits * place) | (column & mask) << bits * place
    return result


def _part_reader(operand: Operand, kind: str) -> tuple[Operand, Callable[[Array], Array]]:
    register, bits, (place, *others) = _selected(operand, "w0")
    if others or bits * place >= 32:
        raise PtxError("it selects a part that a register lacks")
    return register, lambda word: parts_of(word, f"{kind[0]}{bits}")[:, place]


@instruction("vadd vsub vabsdiff vmin vmax vshl vshr vset")
def scalar(form: Form) -> Step:
    """The result may be saturated, and then combined with c."""
    operation, (result, *kinds) = _operation(form, form.opcode)
    saturates, second = form.has("sat"), form.one_of(*_SECOND_STEPS, default=None)
    if (result == "u32" and (saturates or second in ("min", "max"))) or (
        saturates and form.opcode == "vshl"
    ):
        raise Unknown
    target, a, b, *c = form.take(3, 4)
    if bool(c) != bool(second):  # the result is merged into a part of c
        raise Unknown
    (a, read_a), (b, read_b) = _part_reader(a, kinds[0]), _part_reader(b, kinds[1])

    def compute(a: Array, b: Array, *c: Array) -> Array:
        value = operation(read_a(a), read_b(b))
        value = _limited(value, result, 32) if saturates else value
        return _SECOND_STEPS[second](value, *c) if second else value

    sources = [form.source(a, "b32"), form.source(b, "b32"), *(form.source(x, result) for x in c)]
    return step_for(compute, [form.target(target, "b32")], sources)


@instruction("vmad", _WORDS)
def vmad(form: Form) -> Step:
    """a·b + c. A minus sign negates the product or c, and `.po` adds one."""
    (_, *kinds), (target, *operands) = form.typed(3), form.take(4)
    minus_a, minus_b, minus_c = (isinstance(x, Name) and x.is_negated for x in operands)
    (a, read_a), (b, read_b), (c, _) = map(_part_reader, operands, [*kinds, "u32"])
    result = "s32" if "s32" in kinds or minus_a != minus_b or minus_c else "u32"
    one, saturates = form.has("po"), form.has("sat")
    shift = int(form.one_of("shr7", "shr15", default="shr0")[3:])
    if result == "u32" and (saturates or shift):
        raise Unknown

    def compute(a: Array, b: Array, c: Array) -> Array:
        product = read_a(a).astype(object) * read_b(b) * (-1 if minus_a != minus_b else 1)
        value = product + c.astype(object) * (-1 if minus_c else 1) + one >> shift
        return (_limited(value, result, 32) if saturates else value & 0xFFFFFFFF).astype(np.int64)

    sources = [form.source(a, "b32"), form.source(b, "b32"), form.source(c, result)]
    return step_for(compute, [form.target(target, "b32")], sources)


@instruction(" ".join(f"{name}{count}" for name in [*_OPERATIONS, "vset"] for count in (2, 4)))
def simd(form: Form) -> Step:
    """On two halves or four bytes at once, each chosen from those of both operands."""
    count = int(form.opcode[-1])
    operation, (result, *kinds) = _operation(form, form.opcode[:-1])
    saturates, adds = form.has("sat"), form.has("add")
    low, high = ("h10", "h32") if count == 2 else ("b3210", "b7654")
    target, a, b, c = form.take(4)
    (target, bits, places), (a, _, of_a), (b, _, of_b) = map(
        _selected, (target, a, b), (low, low, high)
    )
    if (len(of_a), len(of_b), bits * count) != (count, count, 32) or max(
        *of_a, *of_b, 2 * max(places)
    ) >= 2 * count:
        raise PtxError("it selects a part that its registers lack")

    def compute(a: Array, b: Array, c: Array) -> Array:
        both = b.astype(np.uint64) << 32 | a
        x, y = (
            parts_of(both, f"{kind[0]}{bits}")[:, of]
            for kind, of in zip(kinds, (of_a, of_b), strict=True)
        )
        values = operation(x, y)[:, places]
        values = _limited(values, result, bits) if saturates else values
        return values.sum(axis=1) + c if adds else _merged(values, c, bits, places)

    return step_for(
        compute, [form.target(target, "b32")], [form.source(x, "b32") for x in (a, b, c)]
    )
