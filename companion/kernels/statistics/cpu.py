"""On the CPU, `reduce` does the reductions and NumPy the arithmetic between them."""

import math

import numpy as np

from companion.kernels.reduce import reduce

SLAB = 1 << 18  # values whose deviations are held at once


def softmax(x: np.ndarray, axis: int) -> np.ndarray:
    if not x.size:
        return np.empty_like(x)
    with np.errstate(invalid="ignore", over="ignore"):
        weights = x - reduce(x, "max", axis, keepdims=True)
    np.exp(weights, out=weights)
    weights /= reduce(weights, "sum", axis, keepdims=True)
    return weights


def _moments(x: np.ndarray, centre: np.ndarray, others: tuple, powers: int) -> list[np.ndarray]:
    """The mean of x - centre, and with two powers that of its square."""
    slabs = [x]
    if others and x.size > SLAB:
        longest = max(others, key=lambda other: x.shape[other])
        slabs = np.array_split(x, min(x.size // SLAB, x.shape[longest]), axis=longest)
    totals = [np.zeros(centre.shape, np.float64) for _ in range(powers)]
    for slab in slabs:
        gaps = slab - centre
        totals[0] += reduce(gaps, "sum", others, keepdims=True)
        if powers > 1:
            totals[1] += reduce(np.square(gaps, out=gaps), "sum", others, keepdims=True)
    return [total / math.prod(x.shape[other] for other in others) for total in totals]


def _finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def mean_and_variance(x: np.ndarray, others: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Two passes. Each sums the gaps from a centre, which keep the digits that vary.

    The first centre is a channel's first value, so a constant channel is exact. The second is the
    mean, but rounded. The mean of the gaps is what that rounding left, and corrects both results.
    """
    first = x[tuple(slice(1 if axis in others else None) for axis in range(x.ndim))]
    with np.errstate(invalid="ignore", over="ignore"):
        centre = _finite_or_zero(first)
        centre = _finite_or_zero((centre + _moments(x, centre, others, 1)[0]).astype(x.dtype))
        gap, square = _moments(x, centre, others, 2)
        has_overflowed = np.isinf(square) & np.isfinite(gap)
        mean, variance = centre + gap, np.where(has_overflowed, square, square - gap * gap)
        return mean.astype(x.dtype).ravel(), variance.astype(x.dtype).ravel()
