"""Checking a learner's launch rule, and scoring it against the recorded times."""

import reprlib
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.bench.block_shapes import LENGTHS
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.course.launch_shapes import recorded
from companion.course.launch_shapes.recorded import Block
from companion.emulator.checking.stories import counted
from companion.hardware.limits import MOST_THREADS_A_BLOCK
from companion.kernels.reduce.plan import ceil_div, floor_power

Rule = Callable[[int, int], Any]
RAGGED = [(1, 2), (3, 5), (17, 12), (129, 3), (1001, 33), (7, 100), (5, 2049), (3, 10**7)]
WORST_ALLOWED = 1.5  # times the best recorded block


def _fault(launch: Any, rows: int) -> str | None:
    is_triple = isinstance(launch, tuple | list) and len(launch) == 3
    if not is_triple or not all(isinstance(side, int | np.integer) for side in launch):
        return "Return three integers: `block_x, block_y, grid_x`."
    block_x, block_y, grid_x = map(int, launch)
    if min(block_x, block_y) < 1:
        return "A block's dimensions must be at least 1."
    if (block_x, block_y) != (floor_power(block_x), floor_power(block_y)):
        return "Each round of shuffles halves a row, so a block's dimensions must be powers of two."
    if block_x * block_y > MOST_THREADS_A_BLOCK:
        return f"That is {block_x * block_y:,} threads, and a block holds at most 1,024."
    if grid_x < (needed := ceil_div(rows, block_y)):
        return f"That covers only {grid_x * block_y:,} rows. It takes {counted(needed, 'block')}."
    if grid_x > needed:
        return f"{needed:,} blocks would cover the rows; the rest have no work."
    return None


def blocks_of(rule: Rule) -> dict[int, Block] | str:
    """The rule's block for each recorded length, or what is wrong with one of its launches."""
    blocks = {}
    for rows, length in [*RAGGED, *((recorded.rows_of(length), length) for length in LENGTHS)]:
        note(f"rows={rows} and length={length}")
        launch = rule(rows, length)
        if fault := _fault(launch, rows):
            return (
                f"With rows={rows} and length={length}, you gave `{reprlib.repr(launch)}`. {fault}"
            )
        blocks[length] = int(launch[0]), int(launch[1])
    return {length: blocks[length] for length in LENGTHS}


def _counts(length: int, block: Block) -> str:
    """The counts that a launch's time follows. Which of them is to blame is left to the learner."""
    (block_x, block_y), blocks = block, ceil_div(recorded.rows_of(length), block[1])
    return (
        f"{block} has {counted(block_x * block_y, 'thread')} in a block and "
        f"{counted(blocks, 'block')} along x, and each thread's share of a row is "
        f"{length / block_x:,.4g}"
    )


def grade_rule(rule: Rule) -> Feedback:
    blocks = blocks_of(rule)
    if isinstance(blocks, str):
        return not_yet(blocks)
    gains = []
    for length, block in blocks.items():
        times = recorded.times_us(length)
        time, best = times.get(block), min(times, key=times.__getitem__)
        if time is None or time > WORST_ALLOWED * times[best]:
            took = f"took {time:,.0f} µs" if time else "is mostly idle, so we did not time it"
            return not_yet(
                f"Every launch is valid, but on rows of {length:,} your {block} block {took}, and "
                f"the best took {times[best]:,.0f} µs ({recorded.label()}).\n"
                f"Your {_counts(length, block)}.\nThe best {_counts(length, best)}."
            )
        gains.append(recorded.case(length).median_us("merged") / time)
    return passed(
        f"Every launch is valid, and within {WORST_ALLOWED}× of the best. With the same kernel, "
        f"your rule is {statistics.geometric_mean(gains):.1f}× as fast as the merged one on "
        f"average, and {max(gains):.1f}× at most ({recorded.label()})."
    )
