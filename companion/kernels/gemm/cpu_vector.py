"""C = alpha·A·B + beta·C on the CPU, where A is one row.

Each value of B is used once, so packing it would only double the traffic. The speed is that of
reading B, in the order in which it is stored and from several places at once.

A second thread halves each run of reads, and gains little.
"""

import numpy as np
from numba import prange

from companion.hardware.cpu import compiled, inlined, threaded
from companion.hardware.floats import widen
from companion.hardware.vector import (
    aligned_empty,
    fma,
    lanes,
    load,
    splat,
    store,
    sum_lanes,
    zeros,
)
from companion.kernels.gemm.cpu_tiled import store_tile, store_values

Array = np.ndarray

CHUNK = 4096  # values of x, and of the running totals, that stay in the nearest caches
ROWS_AT_ONCE = 6


@inlined
def add_scaled_rows(x: Array, b: Array, totals: Array) -> None:
    """totals += x·B, for a B stored row by row. Six rows share one load and store of a total."""
    depth, columns = b.shape
    width = lanes(b)
    in_vectors = columns - columns % width if b.strides[1] == b.itemsize else 0
    in_groups = depth - depth % ROWS_AT_ONCE
    apart = depth // ROWS_AT_ONCE  # far-apart rows make long streams for the prefetcher
    for k in range(apart):
        rows = k, k + apart, k + 2 * apart, k + 3 * apart, k + 4 * apart, k + 5 * apart
        scales = x[rows[0]], x[rows[1]], x[rows[2]], x[rows[3]], x[rows[4]], x[rows[5]]
        for j in range(0, in_vectors, width):
            total = load(totals, (j,))
            for r in range(ROWS_AT_ONCE):
                total = fma(splat(scales[r]), load(b, (rows[r], j)), total)
            store(totals, (j,), total)
    for k in range(0 if in_vectors < columns else in_groups, depth):  # what the vectors left
        for j in range(in_vectors if k < in_groups else 0, columns):
            totals[j] += x[k] * widen(b[k, j])


@inlined
def add_dot_products(x: Array, b_columns: Array, totals: Array) -> None:
    """totals += x·B, for a B stored column by column. Four columns share each load of x."""
    columns, depth = b_columns.shape
    width = lanes(b_columns)
    in_vectors = depth - depth % width
    quarter = -(-columns // 4)
    last = columns - 1
    for j0 in range(quarter):
        j1, j2, j3 = j0 + quarter, j0 + 2 * quarter, j0 + 3 * quarter
        t0 = t1 = t2 = t3 = zeros(x)
        for k in range(0, in_vectors, width):
            x_part = load(x, (k,))
            t0 = fma(x_part, load(b_columns, (j0, k)), t0)
            t1 = fma(x_part, load(b_columns, (min(j1, last), k)), t1)
            t2 = fma(x_part, load(b_columns, (min(j2, last), k)), t2)
            t3 = fma(x_part, load(b_columns, (min(j3, last), k)), t3)
        sums = sum_lanes(t0), sum_lanes(t1), sum_lanes(t2), sum_lanes(t3)
        for part in range(4):
            j, total = j0 + part * quarter, sums[part]
            if j <= last:
                for k in range(in_vectors, depth):
                    total += x[k] * widen(b_columns[j, k])
                totals[j] += total


@compiled
def multiply(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    """Any views that do not overlap C, with M = 1."""
    depth, n = b.shape
    x = aligned_empty(min(depth, CHUNK), c)
    totals = aligned_empty(min(n, CHUNK), c)
    by_columns = b.strides[0] == b.itemsize and depth > 1
    for j in range(0, n, CHUNK):
        totals[:] = 0
        for k in range(0, depth, CHUNK):
            block = b[k : k + CHUNK, j : j + CHUNK]
            for step in range(len(block)):
                x[step] = a[0, k + step]
            if by_columns:
                add_dot_products(x, block.T, totals)
            else:
                add_scaled_rows(x, block, totals)
        band, width = c[:, j : j + CHUNK], lanes(c)
        in_vectors = band.size - band.size % width if c.strides[1] == c.itemsize else 0
        for at in range(0, in_vectors, width):
            store_tile((load(totals, (at,)),), 1, band, at, alpha, beta)
        store_values(totals[in_vectors:], band[0, in_vectors:], alpha, beta)


@threaded
def multiply_threaded(
    a: Array, b: Array, c: Array, alpha: float, beta: float, threads: int
) -> None:
    """Each thread takes a band of columns."""
    columns = -(-c.shape[1] // (threads * lanes(c))) * lanes(c)
    for thread in prange(threads):
        j = np.intp(thread) * columns
        multiply(a, b[:, j : j + columns], c[:, j : j + columns], alpha, beta)
