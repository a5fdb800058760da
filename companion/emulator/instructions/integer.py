"""Integer arithmetic. NumPy's wraps round, as a GPU's does."""

from collections.abc import Callable

import numpy as np

from companion.emulator.instructions.steps import Array, Operation, Step, step_for_several
from companion.emulator.instructions.table import INTEGERS, SIGNED, Form, Unknown, instruction
from companion.emulator.ptx.operands import Constant, bits_of
from companion.emulator.ptx.syntax import TYPES

_NO_CARRY = Constant(np.zeros(1, bool))


def saturated(value: Array, sign: str, bits: int) -> Array:
    """`sign` is "s" or "u"."""
    least = -(1 << (bits - 1)) if sign == "s" else 0
    return value.clip(least, least + (1 << bits) - 1)


def unsigned(value: Array) -> Array:
    return value.view(f"u{value.itemsize}")


def parts_of(word: Array, kind: str) -> Array:
    """A row for each lane, with the word's bytes or halves, the lowest first."""
    return np.ascontiguousarray(word).view(TYPES[kind]).reshape(len(word), -1).astype(np.int64)


def _wide_product(a: Array, b: Array) -> Array:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (_wide_product(a, b) >> 8 * a.itemsize).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = (np.divmod(unsigned(x), 1 << 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    other_middle = a_low * b_high + (middle & 0xFFFFFFFF)
    high = a_high * b_high + (middle >> 32) + (other_middle >> 32)
    return high.view(a.dtype) - (a < 0) * b - (b < 0) * a


def _product(form: Form) -> tuple[Operation, str]:
    """The part of the product that is kept, and its type."""
    part, kind = form.one_of(["lo", "hi", "wide"]), form.type

    def of_24_bits(a: Array, b: Array) -> Array:
        """The low or the high 32 bits, of 48."""
        product = _wide_product(a << 8 >> 8, b << 8 >> 8)
        return (product >> 16 if part == "hi" else product).astype(a.dtype)

    if form.opcode.endswith("24"):
        if bits_of(kind) != 32:
            raise Unknown
        return of_24_bits, kind
    if part == "wide":
        if bits_of(kind) == 64:
            raise Unknown
        return _wide_product, f"{kind[0]}{2 * bits_of(kind)}"
    return (np.multiply if part == "lo" else _high_product), kind


def _with_carry(form: Form, terms: Callable[..., tuple[Array, Array]], count: int) -> Step:
    """`.cc` sets the carry flag, and an opcode that ends in c takes it in. `sub`'s is a borrow."""
    kind, is_difference = form.type, form.opcode.startswith("sub")

    def total(carry: Array, *values: Array) -> list[Array]:
        a, b = map(unsigned, terms(*values))
        if is_difference:
            return [a - b - carry, np.where(carry, a <= b, a < b)]
        result = a + b + carry
        return [result, np.where(carry, result <= a, result < a)]

    result, *operands = form.take(1 + count)
    carry_in = form.hidden("carry", "pred") if form.opcode.endswith("c") else _NO_CARRY
    carry_out = form.hidden("carry" if form.has("cc") else "sink", "pred")
    sources = [carry_in, *(form.source(operand, kind) for operand in operands)]
    return step_for_several(total, [form.target(result, kind), carry_out], sources)


@instruction("add sub addc subc", INTEGERS)
def add(form: Form) -> Step:
    if "cc" in form.modifiers or form.opcode.endswith("c"):
        return _with_carry(form, lambda a, b: (a, b), 2)
    combine = np.add if form.opcode == "add" else np.subtract
    if form.type == "s32" and form.has("sat"):
        return form.in_its_type(lambda a, b: saturated(combine(a, b, dtype="i8"), "s", 32), 2)
    return form.in_its_type(combine, 2)


@instruction("mul mul24", INTEGERS)
def mul(form: Form) -> Step:
    product, result = _product(form)
    return form.computes(product, result, [form.type, form.type])


@instruction("mad mad24 madc", INTEGERS)
def mad(form: Form) -> Step:
    product, result = _product(form)
    kinds = [form.type, form.type, result]

    def saturating(a: Array, b: Array, c: Array) -> Array:
        return saturated(np.add(product(a, b), c, dtype="i8"), "s", 32)

    if "cc" in form.modifiers or form.opcode == "madc":
        return _with_carry(form, lambda a, b, c: (product(a, b), c), 3)
    if result == "s32" and form.has("sat"):
        return form.computes(saturating, result, kinds)
    return form.computes(lambda a, b, c: product(a, b) + c, result, kinds)


@instruction("div rem", INTEGERS)
def div(form: Form) -> Step:
    """Towards zero, as in C. The manual leaves division by zero open, and a GPU gives all ones."""

    def divide(a: Array, b: Array) -> Array:
        remainder = np.fmod(a, b)
        result = remainder if form.opcode == "rem" else (a - remainder) // b
        return np.where(b == 0, ~np.zeros_like(result), result)

    return form.in_its_type(divide, 2)


@instruction("min max", INTEGERS)
def minimum(form: Form) -> Step:
    return form.in_its_type(np.minimum if form.opcode == "min" else np.maximum, 2)


@instruction("abs neg", SIGNED)
def absolute(form: Form) -> Step:
    return form.in_its_type(np.abs if form.opcode == "abs" else np.negative, 1)


@instruction("sad", INTEGERS)
def sad(form: Form) -> Step:
    return form.in_its_type(lambda a, b, c: np.where(a < b, b - a, a - b) + c, 3)


@instruction("dp4a dp2a", ("s32", "u32"))
def dot_product(form: Form) -> Step:
    a_kind, b_kind = form.typed(2)
    a_part, b_part, b_bytes = f"{a_kind[0]}8", f"{b_kind[0]}8", slice(0, 4)
    if form.opcode == "dp2a":
        a_part = f"{a_kind[0]}16"
        b_bytes = slice(0, 2) if form.one_of(["lo", "hi"]) == "lo" else slice(2, 4)

    def dot(a: Array, b: Array, c: Array) -> Array:
        return (parts_of(a, a_part) * parts_of(b, b_part)[:, b_bytes]).sum(axis=1) + c

    return form.computes(dot, "u32", ["u32", "u32", "u32"])
