"""What both GPU scatters do to one cell, whether its total is in shared or in global memory.

`scratch` is (totals, counts, highs), and `rule` is (reduction, include_self, counted, is_float).
"""

from typing import Any

import numpy as np

from companion.hardware.atomics import compare_and_swap
from companion.hardware.cuda import cuda, device_function
from companion.hardware.ptx import narrow, widen
from companion.kernels import combining
from companion.kernels.combining import MEAN, PROD, REPLACE, SUM
from companion.kernels.scatter import rules

combine, floor_mean = device_function(combining.combine), device_function(rules.floor_mean)


@device_function
def offset(layout: tuple, outer: int, place: int, lane: int) -> int:
    """A layout is an array's origin, and then its three steps."""
    return layout[0] + outer * layout[1] + place * layout[2] + lane * layout[3]


@device_function
def combine_atomically(reduction: int, totals: Any, slot: int, value: Any) -> None:
    if reduction == SUM or reduction == MEAN:  # noqa: SIM109 (`in` would build a tuple)
        cuda.atomic.add(totals, slot, value)
        return
    old, done = totals[slot], False
    while not done:
        new = combine(reduction, old, value)
        if reduction != PROD and new == old:  # most updates do not change a maximum
            return
        old, done = compare_and_swap(totals, slot, old, new)


@device_function
def start_total(rule: tuple, scratch: tuple, slot: int, total: Any) -> None:
    scratch[0][slot] = total
    if rule[0] == MEAN and not rule[3]:
        scratch[2][slot] = np.int64(total) >> 32


@device_function
def add_hit(rule: tuple, scratch: tuple, slot: int, place: int, value: Any) -> None:
    (reduction, _, counted, is_float), (totals, counts, highs) = rule, scratch
    if reduction == REPLACE:  # threads run in no order, so keep the place of the last update
        cuda.atomic.max(counts, slot, place + 1)
        return
    combine_atomically(reduction, totals, slot, widen(value))
    if counted:
        cuda.atomic.add(counts, slot, 1)
    if reduction == MEAN and not is_float:
        cuda.atomic.add(highs, slot, np.int64(value) >> 32)


@device_function
def result(rule: tuple, scratch: tuple, slot: int, src: Any, first: int, step: int) -> Any:
    """The cell's stored value. `first` and `step` find the row's updates in `src`."""
    (reduction, include_self, _, is_float), (totals, counts, highs) = rule, scratch
    if reduction == REPLACE and counts[slot] > 0:
        return src[first + (np.int64(counts[slot]) - 1) * step]
    if reduction == MEAN and counts[slot] > 0:
        count = np.int64(counts[slot]) + include_self
        if not is_float:
            return narrow(floor_mean(np.int64(totals[slot]), highs[slot], count), src)
        return narrow(totals[slot] / narrow(count, totals), src)
    return narrow(totals[slot], src)
