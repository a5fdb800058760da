"""The arithmetic of one cell. Plain functions, which the CPU and the GPU each compile."""

from typing import Any

import numpy as np

from companion.hardware.floats import BITS_TYPES
from companion.kernels.scatter.plan import AMAX, AMIN, PROD, REPLACE


def total_type(dtype: np.dtype) -> np.dtype:
    """The type of a running total that is kept apart from its cell."""
    if dtype in BITS_TYPES:
        return np.dtype(np.float32)
    return dtype if dtype.kind == "f" else np.dtype(np.int64)


def identity(reduction: int, dtype: np.dtype) -> Any:
    """The total that any first update replaces."""
    low, high = -np.inf, np.inf
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return total_type(dtype).type({PROD: 1, AMAX: low, AMIN: high}.get(reduction, 0))


def combine(reduction: int, total: Any, value: Any) -> Any:
    if reduction == PROD:
        return total * value
    if reduction == AMAX:  # a NaN wins, whichever side it is on
        return value if (value > total) | (value != value) else total
    if reduction == AMIN:
        return value if (value < total) | (value != value) else total
    return value if reduction == REPLACE else total + value


def floor_mean(total: int, high: int, count: int) -> int:
    """The exact floor of a mean of int64 values, whose `total` may have wrapped.

    `high` is the sum of their upper halves, which cannot wrap. This is long division in base 2³².
    """
    low = total - (high << 32)
    high, low = high + (low >> 32), low & 0xFFFFFFFF
    return (high // count << 32) + ((high % count << 32) + low) // count
