"""Scatter on the CPU along an axis that is not the last, a panel of neighbouring rows at a time.

A panel is [cell, lane], and each lane is one row. Lanes are side by side in memory, so an update
moves whole cache lines. An index with one lane serves them all, as in a graph or an embedding.
"""

from typing import Any

import numpy as np

from companion.hardware.cpu import compiled, inlined
from companion.hardware.floats import narrow, widen
from companion.hardware.vector import prefetch_line
from companion.kernels.combining import AMAX, AMIN, MEAN, PROD, REPLACE, SUM
from companion.kernels.scatter.cpu_cells import accumulate, compact, empty_table, in_range

Array = np.ndarray
AHEAD = 8  # updates between asking for a cell's lanes and needing them


@inlined
def update_as(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    skipped, lanes = 0, totals.shape[1]
    run = lanes // index.shape[1]  # lanes that share one index: all of them, or one
    for j in range(len(index)):
        if run > 1 and j + AHEAD < len(index):
            for line in range(0, lanes, 16):
                prefetch_line(totals, (index[np.uintp(j + AHEAD), 0], line))
                prefetch_line(src, (j + AHEAD, line))
        for first in range(index.shape[1]):
            cell = np.uintp(index[j, first])
            if not in_range(cell, len(totals)):
                skipped += 1
                continue
            for step in range(run):
                lane = np.uintp(first + step)
                accumulate(reduction, totals, (cell, lane), src[j, lane])
            if len(counts):
                counts[cell, first] += 1
    return skipped


@compiled
def update(reduction: int, totals: Array, index: Array, src: Array, counts: Array) -> int:
    if reduction == PROD:
        return update_as(PROD, totals, index, src, counts)
    if reduction == AMAX:
        return update_as(AMAX, totals, index, src, counts)
    if reduction == AMIN:
        return update_as(AMIN, totals, index, src, counts)
    if reduction == REPLACE:
        return update_as(REPLACE, totals, index, src, counts)
    return update_as(SUM, totals, index, src, counts)


@compiled
def start(totals: Array, counts: Array, index: Array, include_self: int, identity: Any) -> None:
    """Zero the counts, and reset each cell that will be hit if it is to leave its own value out."""
    counts[:] = 0
    run = totals.shape[1] // index.shape[1]
    for j in range(0 if include_self else len(index)):
        for first in range(index.shape[1]):
            if in_range(index[j, first], len(totals)):
                for lane in range(first, first + run):
                    totals[index[j, first], np.uintp(lane)] = identity


@compiled
def panel_of(array: Array, panel: int, lanes: int, panel_lanes: int) -> Array:
    outer, place = divmod(panel, -(-lanes // panel_lanes))
    left = place * panel_lanes if array.shape[2] > 1 else 0
    return array[outer, :, left : left + panel_lanes]


@compiled
def scatter_directly(
    target: Array, index: Array, src: Array, options: tuple, identity: Any, first: int, last: int
) -> int:
    reduction, include_self, counted, _, _, panel_lanes = options
    (_, width, lanes), skipped = target.shape, 0
    counts = np.empty((width * counted, min(panel_lanes, index.shape[2])), np.int32)
    for panel in range(first, last):
        rows, at = (
            panel_of(target, panel, lanes, panel_lanes),
            panel_of(index, panel, lanes, panel_lanes),
        )
        start(rows, counts, at, include_self, identity)
        skipped += update(reduction, rows, at, panel_of(src, panel, lanes, panel_lanes), counts)
    return skipped


@compiled
def scatter_staged(
    target: Array, index: Array, src: Array, options: tuple, identity: Any, first: int, last: int
) -> int:
    """For floats only. It can compact only if the lanes share their index."""
    reduction, include_self, counted, compacts, _, panel_lanes = options
    (_, width, lanes), updates = target.shape, index.shape[1]
    size = updates if compacts else width
    all_totals = np.empty((size, panel_lanes), type(identity))
    all_counts = np.empty((size * counted, min(panel_lanes, index.shape[2])), np.int32)
    cells, slots = np.empty(updates * compacts, np.int64), np.empty(updates * compacts, index.dtype)
    skipped, table = 0, empty_table(updates * compacts)

    for panel in range(first, last):
        rows, at = (
            panel_of(target, panel, lanes, panel_lanes),
            panel_of(index, panel, lanes, panel_lanes),
        )
        used = width
        if compacts:
            used, at = compact(rows[:, 0], at[:, 0], table, cells, slots), slots.reshape(-1, 1)
        totals, counts = all_totals[:used, : rows.shape[1]], all_counts[:used]
        for slot in range(used):
            cell = np.uintp(cells[slot] if compacts else slot)
            for lane in range(rows.shape[1]):
                totals[slot, lane] = widen(rows[cell, lane])
        start(totals, counts, at, include_self, identity)
        skipped += update(reduction, totals, at, panel_of(src, panel, lanes, panel_lanes), counts)
        for slot in range(used):
            cell = np.uintp(cells[slot] if compacts else slot)
            for lane in range(rows.shape[1]):
                total = totals[slot, lane]
                if reduction == MEAN:
                    count = counts[slot, np.uintp(min(lane, counts.shape[1] - 1))]
                    total /= type(identity)(max(count + include_self, 1))
                rows[cell, lane] = narrow(total, rows)
    return skipped
