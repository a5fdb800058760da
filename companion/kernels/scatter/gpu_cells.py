"""What the GPU scatters do to one cell, whether its total is in shared or in global memory."""

from typing import Any, NamedTuple

import numpy as np

from companion.hardware.atomics import compare_and_swap
from companion.hardware.cuda import cuda, device_function
from companion.hardware.ptx import narrow, widen
from companion.kernels import combining
from companion.kernels.combining import MEAN, PROD, REPLACE, SUM
from companion.kernels.scatter import rules
from companion.kernels.scatter.gpu_layout import Strided

combine, floor_mean = device_function(combining.combine), device_function(rules.floor_mean)


class Rule(NamedTuple):
    """How a cell combines its hits. A kernel that captures it is compiled for that rule alone."""

    reduction: int
    include_self: bool
    counted: bool  # keep a count of each cell's hits
    is_integer_mean: bool  # whose total may wrap, so it needs `Scratch.highs`


class Scratch(NamedTuple):
    """Flat arrays in which a cell has the same index, its slot. The rule says which may be used."""

    totals: Any
    counts: Any  # of hits. For REPLACE, one more than the place of the last update
    highs: Any  # sums of the values' upper 32 bits, which keep an integer mean exact


@device_function
def combine_atomically(reduction: int, totals: Any, slot: int, value: Any) -> None:
    """A sum is one atomic. The rest compare and swap, again if another thread got there first."""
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
def start_total(rule: Rule, scratch: Scratch, slot: int, total: Any) -> None:
    scratch.totals[slot] = total
    if rule.is_integer_mean:
        scratch.highs[slot] = np.int64(total) >> 32


@device_function
def add_hit(rule: Rule, scratch: Scratch, slot: int, place: int, value: Any) -> None:
    if rule.reduction == REPLACE:  # threads run in no order, so keep the place of the last update
        cuda.atomic.max(scratch.counts, slot, place + 1)
        return
    combine_atomically(rule.reduction, scratch.totals, slot, widen(value))
    if rule.counted:
        cuda.atomic.add(scratch.counts, slot, 1)
    if rule.is_integer_mean:
        cuda.atomic.add(scratch.highs, slot, np.int64(value) >> 32)


@device_function
def result(rule: Rule, scratch: Scratch, slot: int, src: Strided, src_row: int) -> Any:
    """The cell's value, rounded once to the type of `src`. Its row's updates start at `src_row`."""
    totals, counts = scratch.totals, scratch.counts
    if rule.reduction == REPLACE and counts[slot] > 0:
        last_place = np.int64(counts[slot]) - 1
        return src.data[src_row + last_place * src.place_step]
    if rule.reduction == MEAN and counts[slot] > 0:
        count = np.int64(counts[slot]) + rule.include_self
        if rule.is_integer_mean:
            return narrow(floor_mean(np.int64(totals[slot]), scratch.highs[slot], count), src.data)
        return narrow(totals[slot] / narrow(count, totals), src.data)
    return narrow(totals[slot], src.data)
