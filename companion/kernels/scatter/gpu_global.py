"""Scatter on the GPU, with atomics in global memory. Its cost follows the updates.

Each kernel walks a shape of [outer, place, lane]. A block is lanes × places, so a warp touches
neighbours whether the scatter is along the last axis or along the first.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.atomics import atomic_add4
from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import each, load4, widen
from companion.kernels.combining import REPLACE
from companion.kernels.scatter import crowding
from companion.kernels.scatter.gpu_cells import (
    add_hit,
    combine_atomically,
    offset,
    result,
    start_total,
)

THREADS = 256
PER_THREAD = 4  # places, whose loads are in flight together
LOAD, RESET, UPDATE, STORE = range(4)

sampled_place = device_function(crowding.sampled_place)


@device_function
def position(shape: tuple) -> tuple:
    """This thread's outer index, first place and lane, and how many places lie ahead of it."""
    lane = np.int64(cuda.blockIdx.z) * cuda.blockDim.x + cuda.threadIdx.x
    first = np.int64(cuda.blockIdx.x) * cuda.blockDim.y * PER_THREAD + cuda.threadIdx.y
    return np.int64(cuda.blockIdx.y), first, lane, shape[1] - first if lane < shape[2] else 0


@device_function
def fetch(part: int, values: Any, array: Any, layout: tuple, at: tuple) -> None:
    outer, first, lane, ahead = at
    if part * cuda.blockDim.y < ahead:
        values[part] = array[offset(layout, outer, first + part * cuda.blockDim.y, lane)]


@device_function
def put(part: int, values: Any, array: Any, layout: tuple, at: tuple) -> None:
    outer, first, lane, ahead = at
    if part * cuda.blockDim.y < ahead:
        array[offset(layout, outer, first + part * cuda.blockDim.y, lane)] = values[part]


@kernel(THREADS)
def copy(shape: tuple, source: Any, source_layout: tuple, target: Any, layout: tuple) -> None:
    values, at = cuda.local.array(PER_THREAD, source.dtype), position(shape)
    each(PER_THREAD, fetch, (values, source, source_layout, at))
    each(PER_THREAD, put, (values, target, layout, at))


@kernel(THREADS)
def flag_outside(shape: tuple, index: Any, layout: tuple, width: int, flag: Any) -> None:
    cells = cuda.local.array(PER_THREAD, index.dtype)
    for part in range(PER_THREAD):
        cells[part] = 0
    each(PER_THREAD, fetch, (cells, index, layout, position(shape)))
    for part in range(PER_THREAD):
        if not 0 <= cells[part] < width:
            flag[0] = 1


@kernel(THREADS)
def flag_crowd(
    shape: tuple, index: Any, layout: tuple, tallies: Any, tallies_layout: tuple, buckets: int,
    flag: Any,
) -> None:  # fmt: skip
    """Tally a sample of each row's cells. Here a place is a run, and the index is in range."""
    outer, first, lane, ahead = position(shape)
    for run in range(first, first + min(ahead, PER_THREAD * cuda.blockDim.y), cuda.blockDim.y):
        cell = np.int64(index[offset(layout, outer, sampled_place(run), lane)])
        earlier = cuda.atomic.add(tallies, offset(tallies_layout, outer, cell % buckets, lane), 1)
        if earlier + 1 >= crowding.CROWD:
            flag[0] = 1


@device_function
def update_in_target(
    part: int, cells: Any, values: Any, target: Any, layout: tuple, width: int, at: tuple,
    reduction: int, counts: Any, counts_layout: tuple,
) -> None:  # fmt: skip
    outer, _, lane, ahead = at
    if part * cuda.blockDim.y < ahead and 0 <= cells[part] < width:
        combine_atomically(
            reduction, target, offset(layout, outer, cells[part], lane), values[part]
        )
        if len(counts):
            cuda.atomic.add(counts, offset(counts_layout, outer, cells[part], lane), 1)


@kernel(THREADS)
def update_directly(
    shape: tuple, target: Any, layout: tuple, width: int, index: Any, index_layout: tuple,
    src: Any, src_layout: tuple, reduction: int, counts: Any, counts_layout: tuple,
) -> None:  # fmt: skip
    """For types that have atomics. With no counts to keep, `counts` is empty."""
    cells, values = (
        cuda.local.array(PER_THREAD, index.dtype),
        cuda.local.array(PER_THREAD, src.dtype),
    )
    at = position(shape)
    each(PER_THREAD, fetch, (cells, index, index_layout, at))
    each(PER_THREAD, fetch, (values, src, src_layout, at))
    args = cells, values, target, layout, width, at, reduction, counts, counts_layout
    each(PER_THREAD, update_in_target, args)


@kernel(THREADS)
def add_rows(
    shape: tuple, target: Any, layout: tuple, width: int, index: Any, index_layout: tuple,
    src: Any, src_layout: tuple,
) -> None:  # fmt: skip
    """A float32 sum whose lanes share their index, as in a graph. Here a lane is four values."""
    outer, first, lane, ahead = position(shape)
    for part in range(PER_THREAD):
        place = first + part * cuda.blockDim.y
        if part * cuda.blockDim.y < ahead:
            cell = index[offset(index_layout, outer, place, 0)]
            values = load4(src, offset(src_layout, outer, place, 4 * lane))
            if 0 <= cell < width:
                atomic_add4(target, offset(layout, outer, cell, 4 * lane), values)


@kernel(THREADS)
def reset_directly(
    shape: tuple,
    target: Any,
    layout: tuple,
    width: int,
    index: Any,
    index_layout: tuple,
    identity: Any,
) -> None:
    outer, first, lane, ahead = position(shape)
    for place in range(first, first + min(ahead, PER_THREAD * cuda.blockDim.y), cuda.blockDim.y):
        cell = index[offset(index_layout, outer, place, lane)]
        if 0 <= cell < width:
            target[offset(layout, outer, cell, lane)] = identity


@cache
def staged_kernel(stage: int, rule: tuple) -> Any:
    """One pass of a scatter whose totals are in scratch: over every cell, or over the updates.

    Updates that hit one cell repeat its LOAD, RESET and STORE. Each writes the same value, and
    reads nothing that its own pass writes, so the order does not matter.
    """

    @kernel(THREADS)
    def staged_pass(
        shape: tuple, by_cell: bool, target: Any, layout: tuple, width: int,
        index: Any, index_layout: tuple, src: Any, src_layout: tuple,
        totals: Any, counts: Any, highs: Any, slots: tuple, identity: Any,
    ) -> None:  # fmt: skip
        outer, first, lane, ahead = position(shape)
        scratch = totals, counts, highs
        for place in range(
            first, first + min(ahead, PER_THREAD * cuda.blockDim.y), cuda.blockDim.y
        ):
            cell = place if by_cell else index[offset(index_layout, outer, place, lane)]
            if not 0 <= cell < width:
                continue
            slot, at = offset(slots, outer, cell, lane), offset(layout, outer, cell, lane)
            if stage == LOAD:
                start_total(rule, scratch, slot, widen(target[at]))
                if rule[2] or rule[0] == REPLACE:
                    counts[slot] = 0
            elif stage == RESET:
                start_total(rule, scratch, slot, identity)
            elif stage == UPDATE:
                add_hit(rule, scratch, slot, place, src[offset(src_layout, outer, place, lane)])
            else:
                row = offset(src_layout, outer, 0, lane)
                target[at] = result(rule, scratch, slot, src, row, src_layout[2])

    return staged_pass
