"""The steps from three plain loops towards `cpu_tiled`, kept so that each can be measured.

Each computes C = A·B for dense arrays of matching shapes, and checks nothing.
"""

import numpy as np

from companion.hardware.cpu import compiled
from companion.hardware.vector import fma, lanes, load, splat, store, zeros


@compiled
def dot_products(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """Walks down a column of B, so each load is from a new cache line. Each add awaits the last."""
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = c.dtype.type(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


@compiled
def scaled_rows(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """Walks along rows, which the compiler turns into vectors: 2 loads and a store for each."""
    c[:] = 0
    for i in range(c.shape[0]):
        for k in range(a.shape[1]):
            scale = a[i, k]
            for j in range(c.shape[1]):
                c[i, j] += scale * b[k, j]


@compiled
def register_tiles(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """Keeps four rows of one vector in registers, but reads B unpacked. Whole tiles only."""
    for i in range(0, c.shape[0] - 3, 4):
        for j in range(0, c.shape[1] - lanes(c) + 1, lanes(c)):
            c0 = c1 = c2 = c3 = zeros(c)
            for k in range(a.shape[1]):
                b_row = load(b, (k, j))
                c0 = fma(splat(a[i, k]), b_row, c0)
                c1 = fma(splat(a[i + 1, k]), b_row, c1)
                c2 = fma(splat(a[i + 2, k]), b_row, c2)
                c3 = fma(splat(a[i + 3, k]), b_row, c3)
            store(c, (i, j), c0)
            store(c, (i + 1, j), c1)
            store(c, (i + 2, j), c2)
            store(c, (i + 3, j), c3)


STEPS = {"dot products": dot_products, "scaled rows": scaled_rows, "register tiles": register_tiles}
