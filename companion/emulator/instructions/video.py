"""The video instructions: integer arithmetic on chosen bytes or halves of 32-bit registers.

Some scalar forms are refused, because a GPU of today does not give what the manual says: merging
into part of a register, a saturated left shift, and most of what limits an unsigned result. No
compiler emits them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from companion.emulator.errors import PtxError
from companion.emulator.instructions.bits import count_limiter
from companion.emulator.instructions.comparison import ORDERS
from companion.emulator.instructions.integer import parts_of, saturated
from companion.emulator.instructions.steps import Array, Operation, Step, step_for
from companion.emulator.instructions.table import Form, Unknown, instruction
from companion.emulator.ptx.operands import Source
from companion.emulator.ptx.syntax import Name, Operand

_WORDS = "u32", "s32"
_PART_BITS = {"b": 8, "h": 16, "w": 32}
_OPERATIONS: dict[str, Operation] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: abs(a - b),
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
    "vmin": np.minimum,
    "vmax": np.maximum,
}
_SECOND_STEPS: dict[str, Operation] = {"add": np.add, "min": np.minimum, "max": np.maximum}


class _Selection(NamedTuple):
    """`%r1.b20` is that register, parts of 8 bits, and parts 0 and 2 of it."""

    register: Operand
    bits: int
    places: list[int]


def _selection(operand: Operand, default: str) -> _Selection:
    selector = default
    if isinstance(operand, Name):
        name, _, own = operand.text.partition(".")
        operand, selector = Name(name), own or default
    width, digits = selector[0], selector[1:]
    if width not in _PART_BITS or not digits or digits.strip("01234567"):
        raise PtxError(f"it cannot select .{selector:.20}")
    return _Selection(operand, _PART_BITS[width], [int(digit) for digit in reversed(digits)])


def _word_types(form: Form, count: int) -> list[str]:
    if any(kind not in _WORDS for kind in form.types):
        raise Unknown
    return form.typed(count)


def _operation(form: Form, opcode: str) -> tuple[Operation, list[str]]:
    """Also the types of the result and of the two operands."""
    if opcode == "vset":
        test = ORDERS[form.one_of(ORDERS)]
        return lambda a, b: test(a, b).astype(np.int64), ["u32", *_word_types(form, 2)]
    if opcode in ("vshl", "vshr"):
        limited, move = count_limiter(form), np.left_shift if opcode == "vshl" else np.right_shift
        return lambda a, b: move(a, limited(b)), _word_types(form, 3)
    return _OPERATIONS[opcode], _word_types(form, 3)


def _part(form: Form, operand: Operand, kind: str) -> tuple[Source, Callable[[Array], Array]]:
    """A register, and what takes the one selected part out of its value."""
    register, bits, places = _selection(operand, "w0")
    if len(places) > 1 or bits * places[0] >= 32:
        raise PtxError("it selects a part that a register lacks")
    part = f"{kind[0]}{bits}"
    return form.source(register, "b32"), lambda word: parts_of(word, part)[:, places[0]]


@instruction("vadd vsub vabsdiff vmin vmax vshl vshr vset")
def scalar(form: Form) -> Step:
    """The result may be saturated, and then combined with c."""
    operation, (result, a_kind, b_kind) = _operation(form, form.opcode)
    saturates, second = form.has("sat"), form.choice(_SECOND_STEPS)
    operands = form.take(3, 4)
    limits_unsigned = result == "u32" and (saturates or second in ("min", "max"))
    merges = (len(operands) == 4) != bool(second)
    if limits_unsigned or merges or (saturates and form.opcode == "vshl"):
        raise Unknown
    (a, part_of_a), (b, part_of_b) = (
        _part(form, operands[1], a_kind),
        _part(form, operands[2], b_kind),
    )
    sources = [a, b, form.source(operands[3], result)] if second else [a, b]

    def compute(a: Array, b: Array, c: Array | None = None) -> Array:
        value = operation(part_of_a(a), part_of_b(b))
        if saturates:
            value = saturated(value, result[0], 32)
        return _SECOND_STEPS[second](value, c) if second else value

    return step_for(compute, form.target(operands[0], "b32"), sources)


@instruction("vmad", _WORDS)
def vmad(form: Form) -> Step:
    """a·b + c. A minus sign negates the product or c, and `.po` adds one."""
    (_, a_kind, b_kind), (target, *operands) = _word_types(form, 3), form.take(4)
    a_sign, b_sign, c_sign = (-1 if isinstance(x, Name) and x.is_negated else 1 for x in operands)
    is_signed = "s32" in (a_kind, b_kind) or a_sign != b_sign or c_sign < 0
    plus_one, saturates = form.has("po"), form.has("sat")
    shift = {"shr7": 7, "shr15": 15, "": 0}[form.choice(["shr7", "shr15"])]
    if not is_signed and (saturates or shift):
        raise Unknown
    a, part_of_a = _part(form, operands[0], a_kind)
    b, part_of_b = _part(form, operands[1], b_kind)
    c = form.source(_selection(operands[2], "w0").register, "s32" if is_signed else "u32")

    def compute(a: Array, b: Array, c: Array) -> Array:
        product = part_of_a(a).astype(object) * part_of_b(b) * a_sign * b_sign  # it has 65 bits
        value = (product + c.astype(object) * c_sign + plus_one) >> shift
        return (saturated(value, "s", 32) if saturates else value & 0xFFFFFFFF).astype(np.int64)

    return step_for(compute, form.target(target, "b32"), [a, b, c])


def _merged(values: Array, into: Array, bits: int, places: list[int]) -> Array:
    """`values` has a column for each place."""
    result, mask = into.astype(np.int64), (1 << bits) - 1
    for column, place in zip(values.T, places, strict=True):
        shift = bits * place
        result = (result & ~(mask << shift)) | (column & mask) << shift
    return result


@instruction("vadd2 vsub2 vabsdiff2 vavrg2 vmin2 vmax2 vset2")
@instruction("vadd4 vsub4 vabsdiff4 vavrg4 vmin4 vmax4 vset4")
def simd(form: Form) -> Step:
    """On two halves or four bytes at once, each chosen from those of both operands."""
    operation, (result, a_kind, b_kind) = _operation(form, form.opcode[:-1])
    count, saturates, adds = int(form.opcode[-1]), form.has("sat"), form.has("add")
    low, high = ("h10", "h32") if count == 2 else ("b3210", "b7654")
    operands = form.take(4)
    target, bits, places = _selection(operands[0], low)
    first, second = _selection(operands[1], low), _selection(operands[2], high)
    chooses_well = all(
        len(x.places) == count and max(x.places) < 2 * count for x in (first, second)
    )
    if not chooses_well or bits * count != 32 or max(places) >= count:
        raise PtxError("it selects a part that its registers lack")

    def compute(a: Array, b: Array, c: Array) -> Array:
        both = b.astype(np.uint64) << 32 | a
        x = parts_of(both, f"{a_kind[0]}{bits}")[:, first.places]
        y = parts_of(both, f"{b_kind[0]}{bits}")[:, second.places]
        values = operation(x, y)[:, places]
        if saturates:
            values = saturated(values, result[0], bits)
        return values.sum(axis=1) + c if adds else _merged(values, c, bits, places)

    sources = [form.source(x, "b32") for x in (first.register, second.register, operands[3])]
    return step_for(compute, form.target(target, "b32"), sources)
