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
from companion.hardware.limits import MOST_THREADS_A_BLOCK, WARP
from companion.kernels.reduce.plan import ceil_div, floor_power

Rule = Callable[[int, int], Any]
RAGGED = [(1, 2), (3, 5), (17, 12), (129, 3), (1001, 33), (7, 100), (5, 2049), (3, 10**7)]
WORST_ALLOWED = 1.5  # times the best recorded block


def _fault(launch: Any, rows: int) -> str | None:
    is_triple = isinstance(launch, tuple | list) and len(launch) == 3
    if not is_triple or not all(isinstance(side, int | np.integer) for side in launch):
        return (
            "Return three integers: `block_x, block_y, grid_x`. `/` gives a float; `//` does not."
        )
    block_x, block_y, grid_x = map(int, launch)
    if min(block_x, block_y) < 1:
        return "A block's sides must be at least 1. Did a division round down to nothing?"
    if (block_x, block_y) != (floor_power(block_x), floor_power(block_y)):
        return "The shuffles halve a row each round, so a block's sides must be powers of two."
    if block_x * block_y > MOST_THREADS_A_BLOCK:
        return f"That is {block_x * block_y:,} threads, and a block holds at most 1,024."
    if grid_x * block_y < rows:
        return f"That covers only {grid_x * block_y:,} rows. Round the grid up."
    if grid_x > ceil_div(rows, block_y):
        return f"{ceil_div(rows, block_y):,} blocks would cover the rows; the rest have no work."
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


def _why_slow(length: int, block: Block) -> str:
    if block[0] * block[1] <= 2 * WARP and length * block[1] < 256:
        return "A GPU starts blocks at a fixed rate, however small. Make them larger."
    if length < 8 * block[0]:
        return "Each thread has so few values that starting its warp costs more than its loads."
    if block[1] > recorded.rows_of(length):
        return f"There are only {recorded.rows_of(length)} rows to fill it with."
    if length > 16 * block[0]:
        return "Too few threads share each row, so the lanes of a warp read far-apart addresses."
    return "A very large block holds its place on the chip until its slowest warp has finished."


def grade_rule(rule: Rule) -> Feedback:
    blocks = blocks_of(rule)
    if isinstance(blocks, str):
        return not_yet(blocks)
    gains = []
    for length, block in blocks.items():
        times = recorded.times_us(length)
        time, best = times.get(block), min(times.values())
        if time is None or time > WORST_ALLOWED * best:
            took = f"took {time:,.0f} µs" if time else "was not worth timing"
            return not_yet(
                f"Every launch is valid, but on rows of {length:,} your {block} block {took}, and "
                f"the best took {best:,.0f} µs ({recorded.label()}). {_why_slow(length, block)}"
            )
        gains.append(recorded.case(length).median_us("merged") / time)
    return passed(
        f"Every launch is valid, and within {WORST_ALLOWED}× of the best. On the same kernel, your "
        f"rule beats the merged one by {statistics.geometric_mean(gains):.1f}× on average and "
        f"{max(gains):.1f}× at most ({recorded.label()})."
    )
