"""Floating-point arithmetic, in float64, float32, and 16-bit floats alone or in pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from companion.emulator.instructions import rounding
from companion.emulator.instructions.table import FLOATS, Form, Step, Unknown, instruction
from companion.hardware.cpu import compiled
from companion.hardware.exact import fused_multiply_add

Array = np.ndarray
Operation = Callable[..., Array]


def halves_of(held: Array, kind: str) -> Array:
    """A pair of 16-bit floats becomes a row of two."""
    return (
        np.ascontiguousarray(held).view(np.uint16).reshape(-1, 2) if kind.endswith("x2") else held
    )


def reader(kind: str, flushes: bool) -> Callable[[Array], Array]:
    """From a register to float64."""
    single = kind.removesuffix("x2")

    def read(held: Array) -> Array:
        value = rounding.widened(halves_of(held, kind), single)
        return rounding.flushed(value, single) if flushes else value

    return read


def writer(form: Form, kind: str, mode: str, flushes: bool) -> Callable[[Array], Array]:
    """From float64 to a register, by the modifiers that limit a result."""
    single, clamp = kind.removesuffix("x2"), form.one_of("sat", "relu", default=None)

    def write(value: Array) -> Array:
        value = rounding.rounded(value, single, mode, flushes)
        if clamp:
            value = (
                np.where(value > 0, np.minimum(value, 1), 0)
                if clamp == "sat"
                else np.where(value <= 0, 0, value)
            )
        result = rounding.held(value, single, keeps_nans="f64" in form.types or kind == "tf32")
        return np.ascontiguousarray(result).view(np.uint32)[:, 0] if kind != single else result

    return write


def _in_float64(form: Form, operation: Operation, operands: int, mode: str = "rn") -> Step:
    kind, flushes = form.type, form.has("ftz")
    read, write = reader(kind, flushes), writer(form, kind, mode, flushes)
    return form.computes(lambda *held: write(operation(*map(read, held))), *[kind] * (1 + operands))


@compiled
def _fma_each(a: Array, b: Array, c: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = fused_multiply_add(a[i], b[i], c[i])


def _fma(*operands: Array) -> Array:
    """In the operands' own type. NumPy has none."""
    result = np.empty(max(map(len, operands)), operands[0].dtype)
    _fma_each(*(x if len(x) == len(result) else x.repeat(len(result)) for x in operands), result)
    return result


# For each opcode: the processor's own, which rounds to nearest; the same for a narrower type's
# values in float64, to odd; and how far a result is from the exact one.
_IEEE: dict[str, tuple[Operation, Operation, Callable[..., Any]]] = {
    "add": (np.add, rounding.sum_to_odd, lambda r, a, b: a + b - r),
    "sub": (
        np.subtract,
        lambda a, b, mode: rounding.sum_to_odd(a, -b, mode),
        lambda r, a, b: a - b - r,
    ),
    "mul": (np.multiply, lambda a, b, _: a * b, lambda r, a, b: a * b - r),
    "fma": (
        _fma,
        lambda a, b, c, mode: rounding.sum_to_odd(a * b, c, mode),
        lambda r, a, b, c: a * b + c - r,
    ),
    "div": (np.divide, lambda a, b, _: a / b, lambda r, a, b: a / b - r),
    "rcp": (np.reciprocal, lambda a, _: 1 / a, lambda r, a: 1 / a - r),
    "sqrt": (np.sqrt, lambda a, _: np.sqrt(a), lambda r, a: a - r * r),
}
_OPERANDS = {"fma": 3, "rcp": 1, "sqrt": 1}


@instruction("add sub mul fma mad div rcp sqrt", FLOATS)
def arithmetic(form: Form) -> Step:
    if {"approx", "full"} & {*form.modifiers}:
        return approximate(form)
    opcode, kind = form.opcode.replace("mad", "fma"), form.type
    (nearest, to_odd, excess), count = _IEEE[opcode], _OPERANDS.get(opcode, 2)
    mode = form.one_of(*rounding.MODES, default="rn")
    if kind == "f32" and mode == "rn" and not form.modifiers:
        return form.computes(lambda *x: rounding.with_one_nan(nearest(*x)), *[kind] * (1 + count))
    if kind != "f64":
        return _in_float64(form, lambda *x: to_odd(*x, mode), count, mode)

    def in_any_mode(*x: Array) -> Array:
        result = nearest(*x)
        if mode == "rm" and opcode in ("add", "sub", "fma"):  # so that a sum that cancels is −0
            result = -nearest(-x[0], *x[1:-1], -x[-1])
        return rounding.directed(result, rounding.error_of(result, excess, *x), mode)

    return form.computes(nearest if mode == "rn" else in_any_mode, *[kind] * (1 + count))


_APPROXIMATIONS: dict[str, Operation] = {
    "div": np.divide, "rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh,
}  # fmt: skip


@instruction("rsqrt ex2 lg2 sin cos tanh", FLOATS)
def approximate(form: Form) -> Step:
    """We give the nearest value. A GPU's own is within the manual's bound of it."""
    is_rough = form.one_of("approx", "full") == "approx"
    if form.opcode not in _APPROXIMATIONS:
        raise Unknown
    if form.opcode == "div" and is_rough:  # it multiplies by a reciprocal, which can be flushed
        return _in_float64(
            form, lambda a, b: np.where(abs(b) > 2.0**126, a * np.copysign(0, b), a / b), 2
        )
    return _in_float64(form, _APPROXIMATIONS[form.opcode], 1 + (form.opcode == "div"))


@instruction("abs neg", FLOATS)
def absolute(form: Form) -> Step:
    return _in_float64(form, np.abs if form.opcode == "abs" else np.negative, 1)


@instruction("min max", FLOATS)
def minimum(form: Form) -> Step:
    """A NaN loses, unless `.NaN` says that it wins. −0 is less than +0."""
    is_min, nan_wins = form.opcode == "min", form.has("NaN")
    pick = [[np.fmax, np.maximum], [np.fmin, np.minimum]][is_min][nan_wins]

    def extreme(a: Array, b: Array) -> Array:
        a, b = a * 1, b * 1  # which makes a signalling NaN quiet
        return np.where(a == b, np.where(np.signbit(a) == is_min, a, b), pick(a, b))

    return _in_float64(form, extreme, 2)


@instruction("copysign", ("f32", "f64"))
def copysign(form: Form) -> Step:
    return form.computes(lambda sign, value: np.copysign(value, sign), *[form.type] * 3)


_TESTS: dict[str, Operation] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~_TESTS["subnormal"](a),
    "subnormal": lambda a: (a != 0) & (abs(a) < np.finfo(a.dtype).smallest_normal),
}


@instruction("testp", ("f32", "f64"))
def testp(form: Form) -> Step:
    return form.computes(_TESTS[form.one_of(*_TESTS)], "pred", form.type)
