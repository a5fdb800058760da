"""Floats of every width, in every rounding mode, on top of NumPy's float64.

An operation on narrower floats is done in float64, "to odd": if it is inexact, the last bit is
set. That keeps all that a second rounding needs, so the two together round once.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Format(NamedTuple):
    digits: int
    lowest: int  # exponent, of a normal number
    highest: int
    nan: int  # the only one that arithmetic gives


FORMATS = {
    "f16": Format(11, -14, 15, 0x7FFF),
    "bf16": Format(8, -126, 127, 0x7FFF),
    "tf32": Format(11, -126, 127, 0x7FFFFFFF),
    "f32": Format(24, -126, 127, 0x7FFFFFFF),
}
TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
MODES = "rn", "rz", "rm", "rp"


def widened(held: Array, kind: str) -> Array:
    if kind == "bf16":
        held = held.astype(np.uint32) << 16
    return held.view({"f16": "f2", "f64": "f8"}.get(kind, "f4")).astype(np.float64)


def flushed(value: Array, kind: str) -> Array:
    """Subnormal numbers become zeros."""
    smallest = 2.0 ** (FORMATS[kind].lowest if kind in FORMATS else -1022)
    return np.where(abs(value) < smallest, np.copysign(0, value), value)


def with_one_nan(single: Array) -> Array:
    if np.count_nonzero(is_nan := np.isnan(single)):
        single.view(np.uint32)[is_nan] = FORMATS["f32"].nan
    return single


def _goes_outwards(value: Array, mode: str) -> Array:
    return (value > 0) & (mode == "rp") | (value < 0) & (mode == "rm")


def rounded(value: Array, kind: str, mode: str, flushes: bool = False) -> Array:
    """To the nearest of that format's numbers in that direction. It stays a float64.

    A result that is to be flushed is judged with all its digits, before it becomes subnormal.
    """
    if kind == "f64":
        return flushed(value, kind) if flushes else value
    digits, lowest, highest, _ = FORMATS[kind]
    exponent = np.maximum(np.frexp(value)[1] - 1, lowest - 1 if flushes else lowest)
    last_place = exponent - (digits - 1)
    result = np.ldexp(TO_WHOLE[mode](np.ldexp(value, -last_place)), last_place)
    result = flushed(result, kind) if flushes else result
    largest = (2 - 2.0 ** (1 - digits)) * 2.0**highest
    overflows = np.isinf(value) | _goes_outwards(value, mode) | mode.startswith("rn")
    too_large = np.copysign(np.where(overflows, np.inf, largest), value)
    return np.where(abs(result) > largest, too_large, result)


def held(value: Array, kind: str, keeps_nans: bool = False) -> Array:
    """One of that format's numbers, as a register holds it."""
    if kind == "f64":
        return value
    if kind == "f16":
        bits = value.astype(np.float16).view(np.uint16)
    elif kind == "bf16":
        bits = (value.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        bits = value.astype(np.float32).view(np.uint32)
    if not keeps_nans:
        bits[np.isnan(value)] = FORMATS[kind].nan
    return bits.view(np.float32) if kind == "f32" else bits


def sum_and_error(a: Array, b: Array, mode: str) -> tuple[Array, Array]:
    """Knuth's two-sum. Rounding down, a sum that cancels is −0."""
    total = -(-a - b) if mode == "rm" else a + b
    from_b = total - a
    return total, np.where(np.isfinite(total), (a - (total - from_b)) + (b - from_b), 0)


def sum_to_odd(a: Array, b: Array, mode: str) -> Array:
    total, error = sum_and_error(a, b, mode)
    moves = (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)


def directed(nearest: Array, error: Array, mode: str) -> Array:
    """A float64 in any mode, from the nearest one and the sign of what that leaves out."""
    if mode == "rn":
        return nearest
    wanted = {"rp": 1, "rm": -1}.get(mode) or -np.sign(nearest)
    moves = (error != 0) & (np.sign(error) == wanted)
    return np.where(moves, np.nextafter(nearest, np.copysign(np.inf, error)), nearest)


def error_of(nearest: Array, excess: Callable[..., Fraction], operands: Sequence[Array]) -> Array:
    """The sign of `excess(nearest, *operands)`, in exact arithmetic: slow, and seldom needed."""

    def sign(result: float, *values: float) -> float:
        if not all(map(math.isfinite, values)) or math.isnan(result):
            return 0
        has_overflowed = math.isinf(result)
        try:
            left = excess(Fraction(0 if has_overflowed else result), *map(Fraction, values))
        except ZeroDivisionError:  # then an infinite result is exact
            return 0
        return -math.copysign(1, result) if has_overflowed else (left > 0) - (left < 0)

    return np.vectorize(sign, otypes=[float])(nearest, *operands)
