"""Integer arithmetic. NumPy's wraps round, as a GPU's does."""

from collections.abc import Callable

import numpy as np

from companion.emulator.instructions.table import (
    INTEGERS,
    SIGNED,
    Form,
    Step,
    Unknown,
    instruction,
    step_for,
)
from companion.emulator.ptx.operands import Constant, bits_of
from companion.emulator.ptx.syntax import TYPES

Array = np.ndarray


def saturated(value: Array, kind: str) -> Array:
    limits = np.iinfo(TYPES[kind])
    return np.clip(value, limits.min, limits.max).astype(TYPES[kind])


def unsigned(value: Array) -> Array:
    return value.view(f"u{value.itemsize}")


def _doubled(kind: str) -> str:
    if bits_of(kind) == 64:
        raise Unknown
    return f"{kind[0]}{2 * bits_of(kind)}"


def _wide_product(a: Array, b: Array) -> Array:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (_wide_product(a, b) >> 8 * a.itemsize).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = (np.divmod(unsigned(x), 1 << 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)
    return high.view(a.dtype) - (a < 0) * b - (b < 0) * a


def _product(form: Form) -> tuple[Callable[[Array, Array], Array], str]:
    """The part of the product that is kept, and its type."""
    part = form.one_of("lo", "hi", "wide")
    if form.opcode.endswith("24"):  # of the low 24 bits, keeping the low or the high 32 of 48
        shift = {"lo": 0, "hi": 16}.get(part, 0)
        return lambda a, b: (_wide_product(a << 8 >> 8, b << 8 >> 8) >> shift).astype(
            a.dtype
        ), form.type
    if part == "wide":
        return _wide_product, _doubled(form.type)
    return (np.multiply if part == "lo" else _high_product), form.type


def _with_carry(form: Form, terms: Callable[..., tuple[Array, Array]], operands: int) -> Step:
    """`.cc` sets the carry flag, and an opcode that ends in c takes it in. For `sub` it is a borrow."""
    kind, is_sum, sets = form.type, not form.opcode.startswith("sub"), form.has("cc")

    def total(carry: Array, *values: Array) -> Array | tuple[Array, Array]:
        a, b = map(unsigned, terms(*values))
        result = a + b + carry if is_sum else a - b - carry
        flag = (
            np.where(carry, result <= a, result < a) if is_sum else np.where(carry, a <= b, a < b)
        )
        return (result, flag) if sets else result

    target, *given = form.take(1 + operands)
    flag = form.hidden("carry", "pred")
    carry = flag if form.opcode.endswith("c") else Constant(np.zeros(1, bool))
    sources = [carry, *(form.source(operand, kind) for operand in given)]
    return step_for(total, [form.target(target, kind), *[flag] * sets], sources)


@instruction("add sub addc subc", INTEGERS)
def add(form: Form) -> Step:
    if "cc" in form.modifiers or form.opcode.endswith("c"):
        return _with_carry(form, lambda a, b: (a, b), 2)
    kind, combine = form.type, np.add if form.opcode == "add" else np.subtract
    if kind == "s32" and form.has("sat"):
        return form.computes(
            lambda a, b: saturated(combine(a, b, dtype="i8"), kind), kind, kind, kind
        )
    return form.computes(combine, kind, kind, kind)


@instruction("mul mul24", INTEGERS)
def mul(form: Form) -> Step:
    product, result = _product(form)
    return form.computes(product, result, form.type, form.type)


@instruction("mad mad24 madc", INTEGERS)
def mad(form: Form) -> Step:
    (product, result), kind = _product(form), form.type
    if "cc" in form.modifiers or form.opcode == "madc":
        return _with_carry(form, lambda a, b, c: (product(a, b), c), 3)
    if result == "s32" and form.has("sat"):
        return form.computes(
            lambda a, b, c: saturated(np.add(product(a, b), c, dtype="i8"), result), *[result] * 4
        )
    return form.computes(lambda a, b, c: product(a, b) + c, result, kind, kind, result)


@instruction("div rem", INTEGERS)
def div(form: Form) -> Step:
    """Towards zero, as in C. The manual leaves division by zero open, and a GPU gives all ones."""

    def divide(a: Array, b: Array) -> Array:
        remainder = np.fmod(a, b)
        result = remainder if form.opcode == "rem" else (a - remainder) // b
        return np.where(b == 0, ~np.zeros_like(result), result)

    return form.computes(divide, *[form.type] * 3)


@instruction("min max", INTEGERS)
def minimum(form: Form) -> Step:
    return form.computes(np.minimum if form.opcode == "min" else np.maximum, *[form.type] * 3)


@instruction("abs neg", SIGNED)
def absolute(form: Form) -> Step:
    return form.computes(np.abs if form.opcode == "abs" else np.negative, form.type, form.type)


@instruction("sad", INTEGERS)
def sad(form: Form) -> Step:
    return form.computes(lambda a, b, c: np.where(a < b, b - a, a - b) + c, *[form.type] * 4)


def parts_of(word: Array, kind: str) -> Array:
    """A row for each lane, with the word's bytes or halves, the lowest first."""
    return np.ascontiguousarray(word).view(TYPES[kind]).reshape(len(word), -1).astype(np.int64)


@instruction("dp4a dp2a", ("s32", "u32"))
def dot_product(form: Form) -> Step:
    a_kind, b_kind = form.typed(2)
    a_bits, chosen = 8, slice(4)
    if form.opcode == "dp2a":
        a_bits, chosen = 16, slice(2) if form.one_of("lo", "hi") == "lo" else slice(2, 4)

    def dot(a: Array, b: Array, c: Array) -> Array:
        products = parts_of(a, f"{a_kind[0]}{a_bits}") * parts_of(b, f"{b_kind[0]}8")[:, chosen]
        return products.sum(axis=1) + c

    return form.computes(dot, *["u32"] * 4)
