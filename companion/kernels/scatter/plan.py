"""What a scatter keeps beside each row. The strategies differ only in this."""

from typing import NamedTuple

from companion.kernels.combining import AMAX, AMIN, MEAN, PROD, REPLACE, SUM

REDUCTIONS = {
    "sum": SUM, "prod": PROD, "mean": MEAN, "amax": AMAX, "amin": AMIN,
    "max": AMAX, "min": AMIN, "replace": REPLACE,
}  # fmt: skip
COUNTER_BYTES = 4
WIDE = 4  # a row is wide if it has this many cells for each update


class Plan(NamedTuple):
    counted: bool  # keep a count of each cell's hits
    widened: bool  # accumulate 16-bit floats in float32
    whole_row: bool = True  # keep those for every cell, however few are hit
    in_float64: bool = False  # widen to that instead. The index decides this, not the strategy


def tuned(reduction: int, include_self: bool, is_16_bit: bool) -> Plan:
    """Only a mean needs counts. To exclude self, a first pass resets the cells that will be hit."""
    return Plan(reduction == MEAN, is_16_bit and reduction != REPLACE, whole_row=False)


class CounterTraffic(NamedTuple):
    """Bytes of counters that a call moves."""

    zeroed: int
    updated: int  # each hit reads its counter and writes it
    read: int  # to divide a mean


def traffic(plan: Plan, reduction: int, rows: int, width: int, updates: int) -> CounterTraffic:
    """For rows of `width` cells, with `updates` each. On a wide row, tuned moves at most this."""
    cells = updates if not plan.whole_row and WIDE * updates < width else width
    size = COUNTER_BYTES * rows * (plan.counted and updates > 0)
    return CounterTraffic(size * cells, size * 2 * updates, size * cells * (reduction == MEAN))
