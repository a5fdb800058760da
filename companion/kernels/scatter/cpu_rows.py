"""Scatter on the CPU, one row at a time. Arrays are shaped [row, cell or update, lane].

A row's totals are the row itself, or are staged: copied to a wider type, and stored back once.
An update whose index is out of range is skipped, and counted in the result.

No vector can share an update's random reads and writes, of which a mean has two each. In a wide row
each is a cache miss, and 16-bit cells must be numbered as well, which takes as long again.
"""

from typing import Any

import numpy as np

from companion.hardware.cpu import as_dense, compiled, inlined
from companion.hardware.floats import narrow, widen
from companion.hardware.vector import prefetch_line
from companion.kernels.combining import AMAX, AMIN, MEAN, PROD, REPLACE, SUM
from companion.kernels.scatter.cpu_cells import (
    accumulate,
    compact,
    empty_table,
    floor_mean,
    in_range,
)

Array = np.ndarray

RUN = 16  # updates between two rounds of prefetching
STREAM_AHEAD, CELLS_AHEAD = 256, 64  # in updates
CACHED_BYTES = 256 << 10  # a larger row misses the cache on most updates


@inlined
def update_one(
    reduction: int, counted: bool, totals: Array, counts: Array, cell: int, value: Any
) -> bool:
    """The inner step. Gives True if the index is out of range, and nothing was done."""
    if not in_range(cell, len(totals)):
        return True
    accumulate(reduction, totals, np.uintp(cell), value)
    if counted:
        counts[np.uintp(cell)] += 1
    return False


@inlined
def update_runs(
    reduction: int, counted: bool, totals: Array, counts: Array, index: Array, src: Array
) -> int:
    """Whole runs of unit-stride arrays, so that a run unrolls into code with constant offsets."""
    skipped, is_far = 0, totals.size * totals.itemsize > CACHED_BYTES
    for first in range(0, len(index) - RUN + 1, RUN):
        prefetch_line(index, (first + STREAM_AHEAD,))
        prefetch_line(index, (first + STREAM_AHEAD + RUN // 2,))
        prefetch_line(src, (first + STREAM_AHEAD,))
        if is_far and first + CELLS_AHEAD + RUN <= len(index):
            for step in range(RUN):
                prefetch_line(totals, (index[np.uintp(first + CELLS_AHEAD + step)],))
        for step in range(RUN):
            j = np.uintp(first + step)
            if update_one(reduction, counted, totals, counts, index[j], src[j]):
                skipped += 1
    return skipped


@compiled
def update(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    """With no counts to keep, `counts` is empty. Constants give a reduction a loop of its own."""
    skipped, done, counted = 0, 0, len(counts) > 0
    if reduction != REPLACE and has_unit_stride(totals) & has_unit_stride(index) & has_unit_stride(
        src
    ):
        cells, places, values = as_dense(totals), as_dense(index), as_dense(src)
        done = len(index) - len(index) % RUN
        if reduction == PROD:
            skipped = update_runs(PROD, counted, cells, counts, places, values)
        elif reduction == AMAX:
            skipped = update_runs(AMAX, counted, cells, counts, places, values)
        elif reduction == AMIN:
            skipped = update_runs(AMIN, counted, cells, counts, places, values)
        elif counted:
            skipped = update_runs(SUM, True, cells, counts, places, values)
        else:
            skipped = update_runs(SUM, False, cells, counts, places, values)
    for j in range(done, len(index)):
        skipped += update_one(reduction, counted, totals, counts, index[j], src[j])
    return skipped


@inlined
def has_unit_stride(row: Array) -> bool:
    return row.strides[0] == row.itemsize


@inlined
def reset_hit_cells(totals: Array, index: Array, identity: Any) -> None:
    for cell in index:
        if in_range(cell, len(totals)):
            totals[np.uintp(cell)] = identity


@inlined
def convert_values(source: Array, target: Array) -> None:
    for cell in range(len(source)):
        target[cell] = narrow(widen(source[cell]), target)


@inlined
def convert_row(source: Array, target: Array) -> None:
    if has_unit_stride(source) and has_unit_stride(target):  # and then the loop is vectorised
        convert_values(as_dense(source), as_dense(target))
    else:
        convert_values(source, target)


@inlined
def zero(counts: Array) -> None:
    """For `before`, on a wide row, this is most of the time."""
    for cell in range(len(counts)):
        counts[cell] = 0


@inlined
def divide_exactly(
    totals: Array, highs: Array, counts: Array, index: Array, src: Array, own: int
) -> None:
    """An integer mean. `highs` starts as the totals before any update."""
    for slot in range(len(totals)):
        highs[slot] >>= 32
    for j in range(len(index)):
        if in_range(index[j], len(totals)):
            highs[index[j]] += np.int64(src[j]) >> 32
    for slot in range(len(totals)):
        totals[slot] = floor_mean(np.int64(totals[slot]), highs[slot], max(counts[slot] + own, 1))


@compiled
def scatter_directly(
    target: Array, index: Array, src: Array, options: tuple, identity: Any, first: int, last: int
) -> int:
    reduction, include_self, counted, _, _, _ = options
    skipped, counts = 0, np.empty(target.shape[1] * counted, np.int32)
    for panel in range(first, last):
        outer, lane = divmod(panel, target.shape[2])
        row, at = target[outer, :, lane], index[outer, :, lane]
        zero(counts)
        if not include_self:
            reset_hit_cells(row, at, identity)
        skipped += update(reduction, row, at, src[outer, :, lane], counts)
    return skipped


@compiled
def scatter_staged(
    target: Array, index: Array, src: Array, options: tuple, identity: Any, first: int, last: int
) -> int:
    """The scratch holds one row, or only its hit cells if it compacts."""
    reduction, include_self, counted, compacts, is_float, _ = options
    width, updates = target.shape[1], index.shape[1]
    size, is_exact_mean = updates if compacts else width, reduction == MEAN and not is_float
    all_totals, all_counts = np.empty(size, type(identity)), np.empty(size * counted, np.int32)
    highs = np.empty(size * is_exact_mean, np.int64)
    cells, slots = np.empty(updates * compacts, np.int64), np.empty(updates * compacts, index.dtype)
    skipped, table = 0, empty_table(updates * compacts)

    for panel in range(first, last):
        outer, lane = divmod(panel, target.shape[2])
        row, at, values = target[outer, :, lane], index[outer, :, lane], src[outer, :, lane]
        used = width
        if compacts:
            used, at = compact(row, at, table, cells, slots), slots
        totals, counts = all_totals[:used], all_counts[:used]
        if compacts:
            for slot in range(used):
                totals[slot] = widen(row[np.uintp(cells[slot])])
        else:
            convert_row(row, totals)
        zero(counts)
        if not include_self:
            reset_hit_cells(totals, at, identity)
        if is_exact_mean:
            for slot in range(used):
                highs[slot] = totals[slot]

        skipped += update(reduction, totals, at, values, counts)

        if is_exact_mean:
            divide_exactly(totals, highs, counts, at, values, include_self)
        elif reduction == MEAN:
            for slot in range(used):
                totals[slot] = totals[slot] / type(identity)(
                    max(np.int32(counts[slot] + include_self), np.int32(1))
                )
        if not compacts:
            convert_row(totals, row)
            continue
        for slot in range(used):
            row[np.uintp(cells[slot])] = narrow(totals[slot], row)
            if slot % 2 and outer + 1 < len(target):  # keep memory busy with the next row
                prefetch_line(target, (outer + 1, index[outer + 1, np.uintp(slot), lane], lane))
    return skipped
