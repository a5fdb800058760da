"""Scatter on the CPU, one panel at a time.

A panel is 2-D, [cell, lane]: each lane is one row of the scatter. Along the last axis it has one
lane. Along another it has several, side by side in memory, and an index with a single lane serves
them all. An update whose index is out of range is skipped, and counted in the result.
"""

from typing import Any

import numpy as np
from numba import prange

from companion.hardware.cpu import compiled, inlined, threaded
from companion.hardware.floats import narrow, widen
from companion.hardware.vector import prefetch_line
from companion.kernels.scatter import rules
from companion.kernels.scatter.plan import AMAX, AMIN, MEAN, PROD, REPLACE, SUM

Array = np.ndarray

AHEAD = 16  # updates between asking for a cell and needing it
CACHED_BYTES = 256 << 10  # a larger panel misses the cache on most updates
EMPTY = -1

combine, floor_mean = inlined(rules.combine), inlined(rules.floor_mean)


@inlined
def in_range(cell: int, array: Array) -> bool:
    return np.uintp(cell) < np.uintp(len(array))  # unsigned, so a negative one is huge


@inlined
def update_one_lane(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    """The inner loop. With no counts to keep, `counts` is empty."""
    skipped, is_far = 0, totals.size * totals.itemsize > CACHED_BYTES
    for j in range(len(index)):
        if is_far and j + AHEAD < len(index):
            prefetch_line(totals, (index[np.uintp(j + AHEAD)],))
        cell = np.uintp(index[j])
        if not in_range(cell, totals):
            skipped += 1
            continue
        totals[cell] = (
            src[j] if reduction == REPLACE else combine(reduction, totals[cell], widen(src[j]))
        )
        if len(counts):
            counts[cell] += 1
    return skipped


@inlined
def update_lanes(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    skipped, lanes = 0, totals.shape[1]
    run = lanes // index.shape[1]  # lanes that share one index: all of them, or one
    for j in range(len(index)):
        if run > 1 and j + AHEAD < len(index):
            for lane in range(0, lanes, 16):
                prefetch_line(totals, (index[np.uintp(j + AHEAD), 0], lane))
        for first in range(index.shape[1]):
            cell = np.uintp(index[j, first])
            if not in_range(cell, totals):
                skipped += 1
                continue
            for step in range(run):
                lane = np.uintp(first + step)
                value = src[j, lane]
                total = combine(reduction, totals[cell, lane], widen(value))
                totals[cell, lane] = value if reduction == REPLACE else total
            if len(counts):
                counts[cell, first] += 1
    return skipped


@inlined
def update_as(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    if totals.shape[1] == 1:
        return update_one_lane(reduction, totals[:, 0], index[:, 0], src[:, 0], counts[:, 0])
    return update_lanes(reduction, totals, index, src, counts)


@compiled
def update(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    """Passing a constant gives each reduction a loop of its own, with no test inside it."""
    if reduction == PROD:
        return update_as(PROD, totals, index, src, counts)
    if reduction == AMAX:
        return update_as(AMAX, totals, index, src, counts)
    if reduction == AMIN:
        return update_as(AMIN, totals, index, src, counts)
    if reduction == REPLACE:
        return update_as(REPLACE, totals, index, src, counts)
    return update_as(SUM, totals, index, src, counts)


@inlined
def reset_hit_cells(totals: Array, index: Array, identity: Any) -> None:
    run = totals.shape[1] // index.shape[1]
    for j in range(len(index)):
        for first in range(index.shape[1]):
            if in_range(index[j, first], totals):
                for step in range(run):
                    totals[np.uintp(index[j, first]), np.uintp(first + step)] = identity


@inlined
def add_upper_halves(highs: Array, index: Array, src: Array) -> None:
    for j in range(len(index)):
        for lane in range(src.shape[1]):
            cell = index[j, lane % index.shape[1]]
            if in_range(cell, highs):
                highs[cell, lane] += np.int64(src[j, lane]) >> 32


@inlined
def compact(target: Array, index: Array, table: Array, cells: Array, slots: Array) -> int:
    """Number the distinct cells that are hit, so that a sparse row becomes a short dense one.

    cells[slot] is a slot's cell, and slots[j] is update j's slot. `table` is a hash table of slots,
    at most a quarter full. Gives the number of slots.
    """
    table[:] = EMPTY
    used, mask = 0, np.uint64(len(table) - 1)
    for j in range(len(index)):
        cell, slots[j, 0] = index[j, 0], EMPTY
        if in_range(cell, target):
            mixed = np.uint64(cell) * np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
            place = (mixed >> np.uint64(31)) & mask
            while table[place] != EMPTY and cells[table[place]] != cell:
                place = (place + np.uint64(1)) & mask
            if table[place] == EMPTY:
                prefetch_line(target, (cell, 0))
                table[place], cells[used] = used, cell
                used += 1
            slots[j, 0] = table[place]
    return used


@inlined
def load_totals(target: Array, cells: Array, totals: Array) -> None:
    """With no list of cells, slot and cell are the same."""
    for slot in range(len(totals)):
        cell = np.uintp(cells[slot] if len(cells) else slot)
        for lane in range(totals.shape[1]):
            totals[slot, lane] = widen(target[cell, lane])


@inlined
def store_totals(
    target: Array,
    cells: Array,
    totals: Array,
    highs: Array,
    counts: Array,
    own: int,
    is_float: bool,
) -> None:
    """With counts, divide by them, plus `own` for the cell's own value. Round once."""
    for slot in range(len(totals)):
        cell = np.uintp(cells[slot] if len(cells) else slot)
        for lane in range(totals.shape[1]):
            total = totals[slot, lane]
            if len(counts):
                count = counts[slot, np.uintp(min(lane, counts.shape[1] - 1))]
                if count == 0:
                    continue
                if is_float:
                    total = totals.dtype.type(total / totals.dtype.type(count + own))
                else:
                    high = highs[slot, lane]
                    total = totals.dtype.type(floor_mean(np.int64(total), high, count + own))
            target[cell, lane] = narrow(total, target)


@compiled
def scatter_panels(
    target: Array, index: Array, src: Array, options: tuple, identity: Any, first: int, last: int
) -> int:
    """Panels first to last of arrays shaped [outer, cell or update, lane].

    The scratch holds one panel, so it does not grow with the number of rows.
    """
    reduction, include_self, counted, staged, compacts, is_float, panel_lanes = options
    (_, width, lanes), updates = target.shape, index.shape[1]
    most_slots, index_lanes = updates if compacts else width, min(panel_lanes, index.shape[2])
    has_highs = reduction == MEAN and not is_float
    all_totals = np.empty((most_slots * staged, panel_lanes), type(identity))
    all_highs = np.empty((most_slots * has_highs, panel_lanes), np.int64)
    all_counts = np.empty((most_slots * counted, index_lanes), np.int32)
    all_cells = np.empty(updates * compacts, np.int64)
    slots = np.empty((updates * compacts, 1), index.dtype)
    table_size = 4
    while compacts and table_size < 4 * updates:
        table_size *= 2
    table = np.empty(table_size, np.int32)

    skipped, panels_across = 0, -(-lanes // panel_lanes)
    for panel in range(first, last):
        outer, left = panel // panels_across, panel % panels_across * panel_lanes
        row = target[outer, :, left : left + panel_lanes]
        values = src[outer, :, left : left + panel_lanes]
        index_left = left if index.shape[2] > 1 else 0
        at = index[outer, :, index_left : index_left + index_lanes]
        used = width
        if compacts:
            used, at = compact(row, at, table, all_cells, slots), slots
        counts = all_counts[:used]
        counts.reshape(-1)[:] = 0  # for `before`, on a wide row, this line is most of the time
        if not staged:
            if not include_self:
                reset_hit_cells(row, at, identity)
            skipped += update(reduction, row, at, values, counts)
            continue
        totals, highs = all_totals[:used, : row.shape[1]], all_highs[:used, : row.shape[1]]
        load_totals(row, all_cells, totals)
        if not include_self:
            reset_hit_cells(totals, at, identity)
        if has_highs:
            for slot in range(used):
                for lane in range(row.shape[1]):
                    highs[slot, lane] = np.int64(totals[slot, lane]) >> 32
            add_upper_halves(highs, at, values)
        skipped += update(reduction, totals, at, values, counts)
        divisors = counts if reduction == MEAN else counts[:0]
        store_totals(row, all_cells, totals, highs, divisors, include_self, is_float)
    return skipped


@threaded
def scatter_panels_threaded(
    target: Array,
    index: Array,
    src: Array,
    options: tuple,
    identity: Any,
    panels: int,
    threads: int,
) -> int:
    skipped = 0
    for thread in prange(threads):
        first, last = np.intp(thread) * panels // threads, (np.intp(thread) + 1) * panels // threads
        skipped += scatter_panels(target, index, src, options, identity, first, last)
    return skipped
