"""On the CPU, `reduce` does the reductions and NumPy the arithmetic between them."""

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


def mean_and_variance(x: np.ndarray, axis: int, others: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Two passes, because the mean of x² less the mean's square can lose every digit."""
    mean = reduce(x, "mean", others, keepdims=True)
    slabs = [x]
    if others and x.size > SLAB:
        longest = max(others, key=lambda other: x.shape[other])
        slabs = np.array_split(x, min(x.size // SLAB, x.shape[longest]), axis=longest)
    squares = np.zeros(x.shape[axis], np.float64)
    for slab in slabs:
        with np.errstate(invalid="ignore", over="ignore"):
            squares += reduce(np.square(slab - mean), "sum", others)
    return mean.ravel(), (squares * len(squares) / max(x.size, 1)).astype(x.dtype)
