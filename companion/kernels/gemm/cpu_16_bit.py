"""C = alpha·A·B + beta·C on the CPU, where all three hold 16-bit floats.

The float32 kernels do the work, on one block of C at a time. That block stays in float32 until all
of K has been added to it, so it is rounded once. No matrix is ever widened as a whole.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import any_view, as_dense, compiled, inlined
from companion.hardware.floats import BFLOAT16, as_bits, narrow, widen
from companion.kernels.gemm.cpu_tiled import BLOCK_DEPTH, BLOCK_ROWS

Array = np.ndarray

BLOCK_COLUMNS = 2048
WIDENED_VALUES = 1 << 20  # blocks of A and B that have few rows may be deeper, up to this size


@inlined
def convert_row(source: Array, target: Array) -> None:
    for j in range(len(target)):
        target[j] = narrow(widen(source[j]), target)


@compiled
def convert_rows(source: Array, target: Array) -> None:
    is_dense = source.strides[1] == source.itemsize and target.strides[1] == target.itemsize
    for i in range(len(target)):
        if is_dense:  # so that the loop is vectorised
            convert_row(as_dense(source[i]), as_dense(target[i]))
        else:
            convert_row(source[i], target[i])


@cache
def _variant(source: np.dtype, target: np.dtype) -> Any:
    return convert_rows.compile((any_view(source, 2), any_view(target, 2, readonly=False)))


def _convert(source: Array, target: Array) -> None:
    source, target = as_bits(source), as_bits(target)
    _variant(source.dtype, target.dtype)(source, target)


def _widened(block: Array) -> Array:
    """A float32 copy, whose values lie in the same order."""
    if abs(block.strides[0]) < abs(block.strides[1]):
        return _widened(block.T).T
    wide = np.empty(block.shape, np.float32)
    _convert(block, wide)
    return wide


def multiply(
    multiply_float32: Callable[..., None], a: Array, b: Array, c: Array, alpha: float, beta: float
) -> None:
    if abs(c.strides[0]) < abs(c.strides[1]):
        a, b, c = b.T, a.T, c.T
    (m, full_depth), n = a.shape, b.shape[1]
    widens_b = b.dtype != BFLOAT16  # the float32 kernels widen a bfloat16 B as they pack it
    widened_rows = min(m, BLOCK_ROWS) + widens_b * min(n, BLOCK_COLUMNS)
    depth = max(1, WIDENED_VALUES // widened_rows // BLOCK_DEPTH) * BLOCK_DEPTH
    for i in range(0, m, BLOCK_ROWS):
        for j in range(0, n, BLOCK_COLUMNS):
            block = c[i : i + BLOCK_ROWS, j : j + BLOCK_COLUMNS]
            sums = np.empty(block.shape, np.float32) if beta == 0 else _widened(block)
            for k in range(0, max(full_depth, 1), depth):  # with K = 0, beta still scales C
                a_block = _widened(a[i : i + BLOCK_ROWS, k : k + depth])
                b_block = b[k : k + depth, j : j + BLOCK_COLUMNS]
                b_block = _widened(b_block) if widens_b else b_block
                multiply_float32(a_block, b_block, sums, alpha, beta if k == 0 else 1)
            _convert(sums, block)
