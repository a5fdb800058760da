"""Attention on the GPU, for few queries. It needs no tensor cores, and a super kernel can run it.

A warp takes one part of one head's keys, and its block joins the parts. Long keys are first split
among blocks, and the last of those to finish joins the splits, which saves a second launch.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import as_pointer, each, start_of, values_at
from companion.hardware.tensor_cores import exp2
from companion.hardware.words import arrive, larger
from companion.kernels.nn.formulas import ZERO
from companion.kernels.nn.gpu_formula import write
from companion.kernels.nn.jobs import Operand
from companion.kernels.nn.ops.attention.gpu_warp import (
    PIECE,
    divide,
    from_lane,
    indices_of,
    length_at,
    start_at,
    summer_for,
    zero,
)
from companion.kernels.nn.ops.attention.tiling import (
    ENOUGH_BLOCKS,
    MOST_HEAD_SIZE,
    MOST_PARTS,
    NOTHING_YET,
    ON_DEVICE,
    PARTIAL,
    divisor,
    parts_for,
    splits_for,
)

LARGEST, TOTAL = MOST_HEAD_SIZE, MOST_HEAD_SIZE + 1  # their places in a partial, after the sums
BLOCK_ROOM = MOST_PARTS * PARTIAL


@device_function
def _longest(counts: Operand, heads: int, is_listed: int, extra: int, capacity: int) -> int:
    """Each warp finds it for itself, which needs no barrier."""
    longest, row = 0, cuda.threadIdx.x % WARP * heads
    while row < counts.rows:
        at = start_at(counts, indices_of(counts, row))
        longest = max(longest, length_at(at, is_listed, extra, capacity))
        row += WARP * heads
    found = np.float32(longest)
    for distance in (16, 8, 4, 2, 1):
        found = larger(found, from_lane(found, distance))
    return int(found)


@device_function
def _joined(partials: Any, first: int, count: int, column: int) -> tuple:
    """One column's sum, the largest score and the total weight, over a run of partials."""
    value, largest, total = ZERO, NOTHING_YET, ZERO
    for k in range(first, first + count):
        largest = larger(largest, partials[k * PARTIAL + LARGEST])
    for k in range(first, first + count):
        shrink = exp2(partials[k * PARTIAL + LARGEST] - largest)
        value += shrink * partials[k * PARTIAL + column]
        total += shrink * partials[k * PARTIAL + TOTAL]
    return value, largest, total


@device_function
def _finish(
    result: Operand, target: int, seen: int, partials: Any, first: int, count: int, parts: int
) -> None:
    """By the `parts` warps that have the row at `target`."""
    column = cuda.threadIdx.x & parts * WARP - 1
    while column < result.width:
        value, _, total = _joined(partials, first, count, column)
        write(result, target, column, value / divisor(total, seen))
        column += parts * WARP


@device_function
def _hand_in(
    result: Operand, row: int, target: int, seen: int, of_warps: Any, scratch: int, split: int,
    used: int, splits: int,
) -> None:  # fmt: skip
    """Store this block's partial, and finish the row if all the others are there."""
    arrived, column = cuda.shared.array(1, np.uint32), cuda.threadIdx.x
    partials = values_at(scratch + 4 * ENOUGH_BLOCKS, np.float32)
    if column < result.width:
        own = (row * splits + split) * PARTIAL
        partials[own + column], largest, total = _joined(of_warps, 0, MOST_PARTS, column)
        if column == 0:
            partials[own + LARGEST], partials[own + TOTAL] = largest, total
    cuda.syncthreads()
    if column == 0:
        arrived[0] = arrive(scratch + 4 * row, used - 1)
    cuda.syncthreads()
    if arrived[0] == used - 1:
        _finish(result, target, seen, partials, row * splits, used, MOST_PARTS)


@cache
def kernel_for(stored: str | None) -> Any:
    sum_keys = summer_for(stored)

    @device_function
    def attend_in_parts(
        result: Operand, queries: Operand, keys: Operand, values: Operand, counts: Operand,
        is_listed: int, extra: int, capacity: int, stride: int, factor: Any, shared: int,
        group: int, parts: int, splits: int, scratch: int,
    ) -> None:  # fmt: skip
        """Keys that are long enough to split have MOST_PARTS parts, so their block has one head."""
        of_warps = start_of(cuda.shared.array(BLOCK_ROOM, np.float32))
        sums = as_pointer(each(PIECE, zero, ()))
        rows, warp, lane = result.rows, cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
        if parts == ON_DEVICE:
            parts = parts_for(_longest(counts, shared * group, is_listed, extra, capacity))
        bits = 31 - cuda.clz(np.int32(parts))  # `parts` is a power of two, so shifts can divide
        heads, part, task = MOST_PARTS >> bits, warp & parts - 1, np.int64(cuda.blockIdx.x)
        tasks = (rows * parts + MOST_PARTS - 1) // MOST_PARTS * splits
        while task < tasks:
            some_heads, split = divide(task, splits)
            row = some_heads * heads + (warp >> bits)
            indices = indices_of(result, min(row, rows - 1))
            seen = length_at(start_at(counts, indices), is_listed, extra, capacity)
            used = splits_for(seen, splits)
            has_work = row < rows and split < used
            if has_work:
                largest, total = sum_keys(
                    queries, keys, values, indices, seen, stride, factor, split * parts + part,
                    used * parts, sums,
                )  # fmt: skip
                own = warp * PARTIAL
                if PIECE * lane < result.width:
                    for j in range(PIECE):
                        of_warps[own + PIECE * lane + j] = sums[j]
                if lane == 0:
                    of_warps[own + LARGEST], of_warps[own + TOTAL] = largest, total
            cuda.syncthreads()
            target = start_at(result, indices)
            if has_work and used == 1:
                _finish(result, target, seen, of_warps, warp - part, parts, parts)
            elif has_work:
                _hand_in(result, row, target, seen, of_warps, scratch, split, used, splits)
            cuda.syncthreads()
            task += cuda.gridDim.x

    return attend_in_parts
