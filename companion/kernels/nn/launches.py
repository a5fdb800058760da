"""Choosing the shape of an op's launch. This needs no CUDA, so that any op's file can import it."""

from typing import Any

import numpy as np

from companion.hardware.limits import MOST_BLOCKS, WARP
from companion.kernels.nn.calls import Call, Layout, OnGpu
from companion.kernels.reduce.plan import ceil_div, ceil_power

THREADS = 256  # the most that a block has


def block_for(threads: int) -> int:
    return min(max(ceil_power(threads), WARP), THREADS)


def with_threads(function: Any, threads: int, most_blocks: int = MOST_BLOCKS[0]) -> OnGpu:
    block = block_for(threads)
    return OnGpu(function, min(ceil_div(threads, block), most_blocks), block)


def runs_in_fours(call: Call, layout: Layout) -> bool:
    """Whether all is float32, in one matrix of rows that 16-byte accesses divide.

    Buffers are aligned, so this depends on offsets and strides alone.
    """
    views = zip((call.result, *call.operands), layout.strides, strict=True)
    is_matrix = layout.rows == layout.sides[1] and layout.width % 4 == 0
    return is_matrix and all(
        view.dtype == np.float32 and step == 4 and view.offset % 16 == row_stride % 16 == 0
        for view, (step, row_stride, *_) in views
    )
