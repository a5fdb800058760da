"""What both CPU scatters share: one cell's arithmetic, and compacting a wide row."""

from typing import Any

import numpy as np

from companion.hardware.cpu import compiled, inlined
from companion.hardware.floats import widen
from companion.hardware.vector import prefetch_line
from companion.kernels import combining
from companion.kernels.combining import REPLACE
from companion.kernels.scatter import rules

Array = np.ndarray
EMPTY = -1

combine, floor_mean = inlined(combining.combine), inlined(rules.floor_mean)


@inlined
def in_range(cell: Any, length: int) -> Any:
    return np.uintp(cell) < np.uintp(length)  # unsigned, so a negative one is huge


@inlined
def accumulate(reduction: int, totals: Array, at: Any, value: Any) -> None:
    if reduction == REPLACE:
        totals[at] = value
    else:
        totals[at] = combine(reduction, totals[at], widen(value))


@compiled
def empty_table(updates: int) -> Array:
    """A hash table that stays at most an eighth full, so that few lookups collide."""
    size = 1
    while size < 8 * updates:
        size *= 2
    return np.empty(size, np.int32)


@compiled
def compact(row: Array, index: Array, table: Array, cells: Array, slots: Array) -> int:
    """Number the distinct cells that are hit, so that a wide row becomes a short, crowded one.

    cells[slot] is a slot's cell, and slots[j] is update j's slot. Gives the number of slots.
    """
    for entry in range(len(table)):
        table[entry] = EMPTY
    used, mask = 0, np.uint64(len(table) - 1)
    for j in range(len(index)):
        cell, slot = index[j], EMPTY
        if in_range(cell, len(row)):
            prefetch_line(row, (cell,))
            mixed = np.uint64(cell) * np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
            place = (mixed >> np.uint64(29)) & mask
            while table[place] != EMPTY and cells[table[place]] != cell:
                place = (place + np.uint64(1)) & mask
            slot = table[place]
            if slot == EMPTY:
                slot = table[place] = used
                cells[np.uintp(used)] = cell
                used += 1
        slots[j] = slot
    return used
