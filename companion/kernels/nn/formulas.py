"""What each op, and each fused group of ops, does to one element. Both devices compile these.

A formula takes a tuple of float32 values, one from each operand, and a tuple of three scalars. In
a fused formula the step between two ops stays in a register, where unfused it would go to memory.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.portable import mul_add, portable

f32 = np.float32
Formula = Callable[[tuple, tuple], Any]
ZERO, ONE = f32(0), f32(1)
LOG2_E, GELU_SLOPE = f32(math.log2(math.e)), f32(2 * math.sqrt(2 / math.pi))
ROUNDER = f32(1.5 * 2**23)  # beside this, a float32 has no places after the point


@portable
def clamp(x: Any, low: float, high: float) -> Any:
    x = f32(low) if x < f32(low) else x  # a NaN fails both tests, and so is kept
    return f32(high) if x > f32(high) else x


@portable
def exp(x: Any) -> Any:
    """As 2ⁿ · exp(r), with |r| ≤ ln 2 / 2. A call to a library would stop a loop vectorising."""
    c = clamp(x, -88, 89)  # at which the bits of 2ⁿ become those of 0 and of infinity
    shifted = f32(mul_add(c, LOG2_E, ROUNDER))
    n = shifted - ROUNDER
    r = mul_add(n, f32(2.12194440e-4), mul_add(n, f32(-0.693359375), c))  # ln 2 in two pieces
    series = mul_add(r, mul_add(r, mul_add(r, f32(1 / 720), f32(1 / 120)), f32(1 / 24)), f32(1 / 6))
    series = mul_add(r, mul_add(r, mul_add(r, series, f32(1 / 2)), ONE), ONE)
    power = np.int32((shifted.view(np.int32) + 127) << 23).view(f32)
    return series * power


@portable
def as_stored(x: Any, scalars: tuple) -> Any:
    """Round as a float16 tensor would, if the third scalar says that the group has that type."""
    if scalars[2] == ZERO:
        return x
    size = abs(x)
    power = np.int32(f32(size).view(np.int32) & 0x7F800000).view(f32)
    rounder = (power if power > f32(2**-14) else f32(2**-14)) * f32(2**13)
    size = f32(np.inf) if size >= f32(65520) else size + rounder - rounder
    return -size if x < ZERO else size


@portable
def copy(values: tuple, scalars: tuple) -> Any:
    return values[0]


@portable
def add(values: tuple, scalars: tuple) -> Any:
    """From left to right: another order would round differently."""
    total = values[0] + values[1]
    for i in range(2, len(values)):
        total = as_stored(total, scalars) + values[i]
    return total


@portable
def mul(values: tuple, scalars: tuple) -> Any:
    product = values[0] * values[1]
    for i in range(2, len(values)):
        product = as_stored(product, scalars) * values[i]
    return product


@portable
def sub(values: tuple, scalars: tuple) -> Any:
    return values[0] - values[1]


@portable
def scale(values: tuple, scalars: tuple) -> Any:
    return values[0] * scalars[0] + scalars[1]


@portable
def relu(values: tuple, scalars: tuple) -> Any:
    """Adding zero makes a loop in place store every value; storing only some is far slower."""
    return ZERO if values[0] < ZERO else values[0] + ZERO


@portable
def square(values: tuple, scalars: tuple) -> Any:
    return values[0] * values[0]


@portable
def sigmoid(values: tuple, scalars: tuple) -> Any:
    return ONE / (ONE + exp(-values[0]))


@portable
def silu(values: tuple, scalars: tuple) -> Any:
    return values[0] / (ONE + exp(-values[0]))


@portable
def tanh(values: tuple, scalars: tuple) -> Any:
    x, xx = values[0], values[0] * values[0]
    series = f32(-1 / 3) + xx * (f32(2 / 15) + xx * (f32(-17 / 315) + xx * f32(62 / 2835)))
    # Near zero the subtraction would cancel, so the series takes over.
    return x + x * xx * series if xx < f32(0.1) else ONE - f32(2) / (exp(x + x) + ONE)


@portable
def softplus(values: tuple, scalars: tuple) -> Any:
    """max(x, 0) + log(1 + t) with t = exp(-|x|), and that log is 2 artanh(t / (2 + t))."""
    t = exp(-abs(values[0]))
    s = t / (f32(2) + t)
    ss = s * s
    series = f32(1 / 7) + ss * (f32(1 / 9) + ss * (f32(1 / 11) + ss * f32(1 / 13)))
    return relu(values, scalars) + (s + s) * (
        ONE + ss * (f32(1 / 3) + ss * (f32(1 / 5) + ss * series))
    )


@portable
def swiglu(values: tuple, scalars: tuple) -> Any:
    return silu(values, scalars) * values[1]


@portable
def geglu(values: tuple, scalars: tuple) -> Any:
    """GELU's usual approximation: (1 + tanh(z)) / 2 is sigmoid(2z)."""
    gate, up = values
    twice = GELU_SLOPE * (gate + f32(0.044715) * gate * gate * gate)
    return gate / (ONE + exp(-twice)) * up


@portable
def swiglu_oai(values: tuple, scalars: tuple) -> Any:
    gate, up = clamp(values[0], -np.inf, 7), clamp(values[1], -7, 7)
    return gate / (ONE + exp(f32(-1.702) * gate)) * (up + ONE)


@portable
def convolve(values: tuple, scalars: tuple) -> Any:
    """The values come in pairs: an input, and its tap."""
    total = values[0] * values[1]
    for i in range(2, len(values), 2):
        total += values[i] * values[i + 1]
    return total


@portable
def sine_of_turns(turns: Any) -> Any:
    """Whole turns are taken off in float64. The rest folds to within a quarter turn of zero."""
    part = turns - (turns + 1.5 * 2**52 - 1.5 * 2**52)
    x = f32(math.tau * (0.5 - part if part > 0.25 else -0.5 - part if part < -0.25 else part))
    xx = x * x
    series = f32(-1 / 5040) + xx * (f32(1 / 362880) + xx * f32(-1 / 39916800))
    return x + x * xx * (f32(-1 / 6) + xx * (f32(1 / 120) + xx * series))


# For these three, the kernel first replaces scalars[0] by 1 / the root mean square of the row.
@portable
def norm(values: tuple, scalars: tuple) -> Any:
    return values[0] * scalars[0]


@portable
def norm_mul(values: tuple, scalars: tuple) -> Any:
    x, weight = values
    return x * scalars[0] * weight


@portable
def norm_mul_add(values: tuple, scalars: tuple) -> Any:
    x, weight, residual = values
    return x * scalars[0] * weight + residual


@portable
def relu_square(values: tuple, scalars: tuple) -> Any:
    return square((relu(values, scalars),), scalars)


@portable
def softcap(values: tuple, scalars: tuple) -> Any:
    return tanh((values[0] * scalars[0],), scalars) * scalars[1]


@portable
def convolve_silu(values: tuple, scalars: tuple) -> Any:
    return silu((convolve(values, scalars),), scalars)


@cache
def gated(activation: Formula) -> Formula:
    @portable
    def activate_then_mul(values: tuple, scalars: tuple) -> Any:
        return as_stored(activation(values, scalars), scalars) * values[1]

    return activate_then_mul


@cache
def with_biases(glu: Formula) -> Formula:
    @portable
    def add_biases_first(values: tuple, scalars: tuple) -> Any:
        gate, up, gate_bias, up_bias = values
        return glu((gate + gate_bias, up + up_bias), scalars)

    return add_biases_first


UNARY = {each.__name__: each for each in (relu, square, sigmoid, silu, tanh, softplus)}
GLUS = {each.__name__: each for each in (swiglu, geglu, swiglu_oai)}
