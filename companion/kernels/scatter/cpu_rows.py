"""Scatter on the CPU, one row at a time. Arrays are shaped [row, cell or update, lane].

A row's totals are the row itself, or are staged: copied to a wider type, and stored back once.
An update whose index is out of range is skipped, and counted in the result.
"""

from typing import Any

import numpy as np

from companion.hardware.cpu import as_dense, compiled, inlined
from companion.hardware.floats import narrow, widen
from companion.hardware.vector import prefetch_line
from companion.kernels.scatter.cpu_cells import compact, empty_table, floor_mean, in_range, take_in
from companion.kernels.scatter.plan import AMAX, AMIN, MEAN, PROD, REPLACE, SUM

Array = np.ndarray

RUN = 16  # updates between two rounds of prefetching
STREAM_AHEAD, CELLS_AHEAD = 256, 64  # in updates
CACHED_BYTES = 256 << 10  # a larger row misses the cache on most updates
WIDEST_SCRATCH = 1 << 18  # cells; a wider sparse row is compacted, to spare memory


@inlined
def update_one(
    reduction: int, counted: bool, totals: Array, counts: Array, cell: int, value: Any
) -> bool:
    """The inner step. Gives whether it was skipped."""
    if not in_range(cell, len(totals)):
        return True
    take_in(reduction, totals, np.uintp(cell), value)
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
def load_values(row: Array, cells: Array, slots: Array, totals: Array) -> None:
    for j in range(len(cells)):
        if in_range(cells[j], len(row)):
            totals[np.uintp(slots[j])] = widen(row[np.uintp(cells[j])])


@inlined
def load_cells(row: Array, cells: Array, slots: Array, totals: Array, counts: Array) -> None:
    """Stage only the cells that are hit. Doing one twice is harmless."""
    for j in range(len(cells)):  # so short a loop keeps the most misses in flight
        prefetch_line(row, (cells[j],))
    load_values(row, cells, slots, totals)
    if len(counts):
        reset_hit_cells(counts, slots, 0)


@inlined
def store_cells(row: Array, cells: Array, slots: Array, totals: Array) -> None:
    for j in range(len(cells)):
        if in_range(cells[j], len(row)):
            row[np.uintp(cells[j])] = narrow(totals[np.uintp(slots[j])], row)


@inlined
def sum_upper_halves(highs: Array, totals: Array, slots: Array, src: Array) -> None:
    """For an exact integer mean. Call it before the totals are updated."""
    for slot in slots:
        if in_range(slot, len(totals)):
            highs[slot] = np.int64(totals[slot]) >> 32
    for j in range(len(slots)):
        if in_range(slots[j], len(totals)):
            highs[slots[j]] += np.int64(src[j]) >> 32


@inlined
def divide_hit_cells(totals: Array, highs: Array, counts: Array, slots: Array, own: int) -> None:
    """`own` is 1 if a cell's own value counts. `highs` is empty for floats."""
    for slot in slots:
        if in_range(slot, len(totals)) and counts[slot]:
            count, counts[slot] = counts[slot] + own, 0  # so that a repeat does not divide again
            if len(highs):
                totals[slot] = floor_mean(np.int64(totals[slot]), highs[slot], count)
            else:
                totals[slot] = totals[slot] / narrow(count, totals)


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
    """Its scratch is one row wide, but a sparse row touches only the cells that it hits."""
    reduction, include_self, counted, is_sparse, is_float, _ = options
    width, updates = target.shape[1], index.shape[1]
    compacts = is_sparse and width > WIDEST_SCRATCH
    size, is_exact_mean = updates if compacts else width, reduction == MEAN and not is_float
    totals, counts = np.empty(size, type(identity)), np.empty(size * counted, np.int32)
    highs = np.empty(size * is_exact_mean, np.int64)
    distinct, numbers = (
        np.empty(updates * compacts, np.int64),
        np.empty(updates * compacts, index.dtype),
    )
    skipped, table = 0, empty_table(updates * compacts)

    for panel in range(first, last):
        outer, lane = divmod(panel, target.shape[2])
        row, cells, values = target[outer, :, lane], index[outer, :, lane], src[outer, :, lane]
        slots = cells
        if compacts:
            compact(row, cells, table, distinct, numbers)
            slots = numbers
        if is_sparse:
            load_cells(row, cells, slots, totals, counts)
        else:
            convert_row(row, totals)
            zero(counts)
        if not include_self:
            reset_hit_cells(totals, slots, identity)
        if is_exact_mean:
            sum_upper_halves(highs, totals, slots, values)

        skipped += update(reduction, totals, slots, values, counts)

        if reduction == MEAN and (is_sparse or is_exact_mean):
            divide_hit_cells(totals, highs, counts, slots, include_self)
        elif reduction == MEAN:
            for cell in range(width):
                count = max(np.int32(counts[cell] + include_self), np.int32(1))
                totals[cell] = totals[cell] / type(identity)(count)
        if is_sparse:
            store_cells(row, cells, slots, totals)
        else:
            convert_row(totals, row)
    return skipped
