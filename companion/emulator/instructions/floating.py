"""Floating-point arithmetic, in float64, float32, and 16-bit floats alone or in pairs."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator.instructions import rounding
from companion.emulator.instructions.steps import Array, Operation, Step
from companion.emulator.instructions.table import FLOATS, Form, Unknown, instruction
from companion.hardware.cpu import compiled
from companion.hardware.exact import fused_multiply_add


def reader(kind: str, flushes: bool) -> Callable[[Array], Array]:
    """From a register to float64. A pair of 16-bit floats becomes a row of two."""
    single = kind.removesuffix("x2")

    def read(held: Array) -> Array:
        if kind != single:
            held = np.ascontiguousarray(held).view(np.uint16).reshape(-1, 2)
        value = rounding.widened(held, single)
        return rounding.flushed(value, single) if flushes else value

    return read


def writer(form: Form, kind: str, mode: str, flushes: bool) -> Callable[[Array], Array]:
    """From float64 to a register, by the modifiers that limit a result."""
    single, clamp = kind.removesuffix("x2"), form.choice(["sat", "relu"])
    keeps_nans = "f64" in form.types or kind == "tf32"

    def write(value: Array) -> Array:
        value = rounding.rounded(value, single, mode, flushes)
        if clamp == "sat":
            value = np.where(value > 0, np.minimum(value, 1), 0)
        elif clamp == "relu":
            value = np.where(value <= 0, 0, value)
        result = rounding.held(value, single, keeps_nans)
        return np.ascontiguousarray(result).view(np.uint32)[:, 0] if kind != single else result

    return write


def _in_float64(form: Form, operation: Operation, operands: int, mode: str = "rn") -> Step:
    kind, flushes = form.type, form.has("ftz")
    read, write = reader(kind, flushes), writer(form, kind, mode, flushes)
    return form.in_its_type(lambda *held: write(operation(*map(read, held))), operands)


@compiled
def _fma_each(a: Array, b: Array, c: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = fused_multiply_add(a[i], b[i], c[i])


def _fma(a: Array, b: Array, c: Array) -> Array:
    """In the operands' own type. NumPy has none."""
    count = max(len(a), len(b), len(c))
    a, b, c = (x if len(x) == count else x.repeat(count) for x in (a, b, c))
    _fma_each(a, b, c, result := np.empty(count, a.dtype))
    return result


class _Ieee(NamedTuple):
    operands: int
    nearest: Operation  # the processor's own
    to_odd: Operation  # from a mode and a narrower type's values in float64
    excess: Callable[..., Fraction]  # from a result and the operands: how far off that result is
    is_sum: bool = False


_IEEE = {
    "add": _Ieee(
        2,
        np.add,
        lambda mode, a, b: rounding.sum_to_odd(a, b, mode),
        lambda result, a, b: a + b - result,
        is_sum=True,
    ),
    "sub": _Ieee(
        2,
        np.subtract,
        lambda mode, a, b: rounding.sum_to_odd(a, -b, mode),
        lambda result, a, b: a - b - result,
        is_sum=True,
    ),
    "fma": _Ieee(
        3,
        _fma,
        lambda mode, a, b, c: rounding.sum_to_odd(a * b, c, mode),
        lambda result, a, b, c: a * b + c - result,
        is_sum=True,
    ),
    "mul": _Ieee(2, np.multiply, lambda _, a, b: a * b, lambda result, a, b: a * b - result),
    "div": _Ieee(2, np.divide, lambda _, a, b: a / b, lambda result, a, b: a / b - result),
    "rcp": _Ieee(1, np.reciprocal, lambda _, a: 1 / a, lambda result, a: 1 / a - result),
    "sqrt": _Ieee(1, np.sqrt, lambda _, a: np.sqrt(a), lambda result, a: a - result * result),
}


def _float64_in_mode(ieee: _Ieee, mode: str, *values: Array) -> Array:
    result = ieee.nearest(*values)
    if mode == "rm" and ieee.is_sum:  # so that a sum that cancels is −0
        first, *middle, last = values
        result = -ieee.nearest(-first, *middle, -last)
    return rounding.directed(result, rounding.error_of(result, ieee.excess, values), mode)


@instruction("add sub mul fma mad div rcp sqrt", FLOATS)
def arithmetic(form: Form) -> Step:
    if "approx" in form.modifiers or "full" in form.modifiers:
        return _approximation(form)
    ieee, kind = _IEEE["fma" if form.opcode == "mad" else form.opcode], form.type
    mode, nearest = form.choice(rounding.MODES, default="rn"), ieee.nearest
    if kind == "f32" and mode == "rn" and not form.modifiers:
        return form.in_its_type(lambda *x: rounding.with_one_nan(nearest(*x)), ieee.operands)
    if kind != "f64":
        return _in_float64(form, partial(ieee.to_odd, mode), ieee.operands, mode)
    if mode == "rn":
        return form.in_its_type(nearest, ieee.operands)
    return form.in_its_type(partial(_float64_in_mode, ieee, mode), ieee.operands)


_APPROXIMATIONS: dict[str, Operation] = {
    "rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda a: 1 / np.sqrt(a), "ex2": np.exp2,
    "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh,
}  # fmt: skip


def _divide_roughly(a: Array, b: Array) -> Array:
    """It multiplies by a reciprocal, which can be flushed."""
    return np.where(abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _approximation(form: Form) -> Step:
    """We give the nearest value. A GPU's own is within the manual's bound of it."""
    is_rough = form.one_of(["approx", "full"]) == "approx"
    if form.opcode == "div":
        return _in_float64(form, _divide_roughly if is_rough else np.divide, 2)
    if form.opcode not in _APPROXIMATIONS:
        raise Unknown
    return _in_float64(form, _APPROXIMATIONS[form.opcode], 1)


@instruction("rsqrt ex2 lg2 sin cos tanh", FLOATS)
def transcendental(form: Form) -> Step:
    return _approximation(form)


@instruction("abs neg", FLOATS)
def absolute(form: Form) -> Step:
    return _in_float64(form, np.abs if form.opcode == "abs" else np.negative, 1)


@instruction("min max", FLOATS)
def minimum(form: Form) -> Step:
    """A NaN loses, unless `.NaN` says that it wins. −0 is less than +0."""
    is_min = form.opcode == "min"
    pick: Operation = np.fmin if is_min else np.fmax
    if form.has("NaN"):
        pick = np.minimum if is_min else np.maximum

    def extreme(a: Array, b: Array) -> Array:
        a, b = a * 1, b * 1  # which makes a signalling NaN quiet
        return np.where(a == b, np.where(np.signbit(a) == is_min, a, b), pick(a, b))

    return _in_float64(form, extreme, 2)


@instruction("copysign", ("f32", "f64"))
def copysign(form: Form) -> Step:
    return form.in_its_type(lambda sign, value: np.copysign(value, sign), 2)


def _is_subnormal(a: Array) -> Array:
    return (a != 0) & (abs(a) < np.finfo(a.dtype).smallest_normal)


_TESTS: dict[str, Operation] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~_is_subnormal(a),
    "subnormal": _is_subnormal,
}


@instruction("testp", ("f32", "f64"))
def testp(form: Form) -> Step:
    return form.computes(_TESTS[form.one_of(_TESTS)], "pred", [form.type])
