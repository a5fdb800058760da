"""Upstream's merged row sum in NumPy, with one bug at a time, for a learner's shapes to catch."""

import reprlib
from typing import Any

import numpy as np

from companion import plan_reduction
from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.hardware.limits import WARP

MOST_SHAPES, MOST_VALUES = 5, 200_000
FRIENDLY = 64, 1024

# Each bug, and a hint towards it that stops short of the answer.
SHORT_GRID, NO_TAIL, LONG_SHUFFLE, OLD_SLOTS, ONE_PASS = BUGS = (
    "rounds the number of blocks down",
    "loads four values at a time, and forgets those left over",
    "shuffles across the whole warp, however narrow the block",
    "keeps the old indices into `slots`, so that rows overwrite each other's sums",
    "has no second pass",
)
HINTS = {
    SHORT_GRID: "is right when the rows fill their blocks exactly. How many does a block hold?",
    NO_TAIL: "is right when each thread's number of values is a multiple of four.",
    LONG_SHUFFLE: "is right when each row has a warp to itself.",
    OLD_SLOTS: "fails only where a block holds several rows, and each row has several warps. "
    "With 128 threads, which block is that?",
    ONE_PASS: "is right as long as one block sums a whole row. How long must a row be before "
    "`plan_reduction` gives the grid a y above 1?",
}


def row_sums(x: np.ndarray, bug: str | None = None) -> np.ndarray:
    """NaN stands for an output that no thread stores."""
    (rows, length), plan = x.shape, plan_reduction(x.shape, 1, strategy="merged")
    (block_x, block_y), (grid_x, grid_y, _) = plan.block, plan.grid
    step = block_x * grid_y
    turns = 4 * -(-length // (4 * step))
    padded = np.zeros((grid_x * block_y, turns * step))
    padded[:rows, :length] = x
    if bug == NO_TAIL:  # a thread loads only those fours whose last value exists
        last = np.arange(turns * step).reshape(-1, 4, step)[:, 3:]
        padded = padded.reshape(len(padded), -1, 4, step) * (last < length)
    partial_sums = padded.reshape(grid_x, block_y, turns, grid_y, block_x).sum(axis=2)
    totals = partial_sums.sum(axis=-1)  # by block, row of the block, and part
    if bug == LONG_SHUFFLE and block_x < WARP:  # each row takes in the next ones in its warp
        in_warps = totals.reshape(grid_x, -1, min(block_y, WARP // block_x), grid_y)
        totals = in_warps[:, :, ::-1].cumsum(axis=2)[:, :, ::-1].reshape(totals.shape)
    if bug == OLD_SLOTS and block_x > WARP:  # the last row overwrites the others' slots
        totals[:] = totals[:, -1:]
    if bug == SHORT_GRID:
        totals[rows // block_y :] = np.nan
    return (totals[..., 0] if bug == ONE_PASS else totals.sum(axis=-1)).ravel()[:rows]


def _is_shape(shape: Any) -> bool:
    is_pair = isinstance(shape, tuple | list) and len(shape) == 2
    is_whole = is_pair and all(isinstance(side, int | np.integer) for side in shape)
    return is_whole and shape[0] >= 1 and shape[1] >= 2


def grade_shapes(shapes: Any) -> Feedback:
    if not isinstance(shapes, list | tuple) or not shapes:
        return not_yet("Give a list of shapes, such as `[(64, 1024), (3, 5)]`.")
    for shape in shapes:
        if not _is_shape(shape):
            return not_yet(
                f"`{reprlib.repr(shape)}` is not a shape. Give `(rows, length)` in whole numbers, "
                "with at least one row of two values."
            )
        if int(shape[0]) * int(shape[1]) > MOST_VALUES:
            return not_yet(f"{shape} has over {MOST_VALUES:,} values. A good test is a small one.")
    if [tuple(shape) for shape in shapes] == [FRIENDLY]:
        return not_attempted("All five wrong versions pass that shape. Add some of your own.")
    if len(shapes) > MOST_SHAPES:
        return not_yet(
            f"That is {len(shapes)} shapes. Choose at most {MOST_SHAPES}, each for a reason."
        )
    caught: dict[str, tuple] = {}
    for shape in shapes:
        x = np.random.default_rng(0).integers(1, 1000, (shape[0], shape[1]))
        for bug in BUGS:
            if not np.array_equal(row_sums(x, bug), x.sum(axis=1)):
                caught.setdefault(bug, x.shape)
    lines = [f"Your shapes caught {len(caught)} of {len(BUGS)}."]
    lines += [f"{shape} caught the one that {bug}." for bug, shape in caught.items()]
    if survivors := [bug for bug in BUGS if bug not in caught]:
        return not_yet("\n".join([*lines, f"One that still passes {HINTS[survivors[0]]}"]))
    return passed("\n".join(lines))
