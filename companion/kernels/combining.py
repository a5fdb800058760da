"""How two values become one. Plain functions, which the CPU and the GPU each compile."""

from typing import Any

import numpy as np

REPLACE, SUM, PROD, AMIN, AMAX, MEAN = range(6)


def identity(reduction: int, dtype: np.dtype) -> Any:
    """The total of no values, for totals of that type."""
    low, high = -np.inf, np.inf
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return dtype.type({PROD: 1, AMAX: low, AMIN: high}.get(reduction, 0))


def combine(reduction: int, total: Any, value: Any) -> Any:
    if reduction == PROD:
        return total * value
    if reduction == AMAX:  # a NaN wins, whichever side it is on
        return value if (value > total) | (value != value) else total
    if reduction == AMIN:
        return value if (value < total) | (value != value) else total
    return value if reduction == REPLACE else total + value
