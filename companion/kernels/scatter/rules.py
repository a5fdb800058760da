"""The arithmetic of one cell. Plain functions, which the CPU and the GPU each compile."""

from typing import Any

import numpy as np

from companion.hardware.floats import BITS_TYPES
from companion.kernels import combining


def total_type(dtype: np.dtype, in_float64: bool) -> np.dtype:
    """The type of a running total that is kept apart from its cell."""
    if in_float64:
        return np.dtype(np.float64)
    if dtype in BITS_TYPES:
        return np.dtype(np.float32)
    return dtype if dtype.kind == "f" else np.dtype(np.int64)


def identity(reduction: int, dtype: np.dtype, in_float64: bool) -> Any:
    """The total that any first update replaces. It must fit in a cell, too."""
    total = total_type(dtype, in_float64)
    return total.type(combining.identity(reduction, dtype if dtype.kind in "iu" else total))


def floor_mean(total: int, high: int, count: int) -> int:
    """The exact floor of a mean of int64 values, whose `total` may have wrapped.

    `high` is the sum of their upper halves, which cannot wrap. This is long division in base 2³².
    """
    low = total - (high << 32)
    high, low = high + (low >> 32), low & 0xFFFFFFFF
    return (high // count << 32) + ((high % count << 32) + low) // count
