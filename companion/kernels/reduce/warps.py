"""A model of the GPU kernels, in which the 32 lanes of a warp take each step together.

It combines values in the same order as the GPU, so it gives the same bits, and it counts what a
launch does on the way. It is not a timing.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from companion.hardware.cpu import compiled, inlined
from companion.hardware.limits import SECTOR_BYTES, WARP
from companion.kernels import combining
from companion.kernels.reduce.cpu_kernels import combine
from companion.kernels.reduce.plan import BATCH, Outline, Plan, ceil_div, second_pass_of
from companion.kernels.reduce.problem import Problem, offsets_of

MOST_VALUES, MOST_LANE_STEPS = 1 << 25, 1 << 30
SLOTS = 1024
WRITTEN, READ = 0, 1


@dataclass(frozen=True)
class Trace:
    """The result of a reduction, and what its first launch did."""

    result: Any
    plan: Plan
    blocks: int
    lanes: int  # 32 for each warp, however few threads it has
    idle_lanes: int  # that load no value
    transactions: int  # 32-byte sectors, counted for each load of each warp
    slots_written: tuple[int, ...]  # of a block's shared memory
    slots_read: tuple[int, ...]


@inlined
def load_in_lock_step(
    op: int, none: Any, x: tuple, shares: Any, step: int, totals: Any, scratch: tuple
) -> int:
    """One warp's loads. A lane's share is an output, and a range of its values. Counts sectors."""
    (values, output_offsets, value_offsets), (batches, sectors) = x, scratch
    for lane in range(len(shares)):
        totals[lane] = batches[lane] = none
    transactions = turn = 0
    while True:
        touched = 0
        for lane in range(len(shares)):
            output, k = shares[lane, 0], shares[lane, 1] + turn * step
            if k < shares[lane, 2]:
                batches[lane] = combine(op, batches[lane], values[output, k])
                sectors[touched] = (output_offsets[output] + value_offsets[k]) // SECTOR_BYTES
                earlier = touched - 1
                while earlier >= 0 and sectors[earlier] != sectors[touched]:
                    earlier -= 1
                touched += earlier < 0
        transactions, turn = transactions + touched, turn + 1
        if not touched or turn % BATCH == 0:
            for lane in range(len(shares)):
                totals[lane], batches[lane] = combine(op, totals[lane], batches[lane]), none
        if not touched:
            return transactions


@inlined
def shuffle_round(op: int, totals: Any, distance: int) -> None:
    for thread in range(len(totals)):  # upwards, so each reads its partner's old value
        has_partner = thread % WARP + distance < WARP and thread + distance < len(totals)
        totals[thread] = combine(op, totals[thread], totals[thread + distance * has_partner])


@inlined
def across_x(op: int, totals: Any, block_x: int, slots: Any, touched: Any) -> None:
    lanes = block_x
    if block_x > WARP:
        lanes = block_x // WARP
        for distance in (16, 8, 4, 2, 1):
            shuffle_round(op, totals, distance)
        for warp in range(len(totals) // WARP):
            slots[warp], touched[WRITTEN, warp] = totals[warp * WARP], True
        for thread in range(len(totals)):
            slot = thread // block_x * lanes + thread % WARP
            totals[thread], touched[READ, slot] = slots[slot], True
    distance = 1
    while distance < lanes:
        shuffle_round(op, totals, distance)
        distance *= 2


@inlined
def across_y(op: int, totals: Any, block_x: int, touched: Any) -> None:
    half = len(totals) // 2
    while half >= block_x:
        for thread in range(half):
            totals[thread] = combine(op, totals[thread], totals[thread + half])
            touched[WRITTEN, thread + half] = touched[READ, thread + half] = True
        half //= 2


@compiled
def run_blocks(
    op: int, none: Any, x: tuple, launch: tuple, along_x: bool, width: int, rows: int,
    slots: np.ndarray, touched: np.ndarray, partials: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """`rows` is 0 except for the HigherDim kernel. Gives the busy lanes, and the transactions."""
    (block_x, block_y, grid_x, grid_y, grid_z), length = launch, x[0].shape[1]
    threads, sharing = block_x * block_y, block_x if along_x else block_y
    totals, shares = np.empty(threads, slots.dtype), np.empty((threads, 4), np.int64)
    scratch = np.empty(WARP, slots.dtype), np.empty(WARP, np.int64)
    step, busy, transactions = 1 if rows else grid_y * sharing, 0, 0
    for z, j, i in np.ndindex(grid_z, grid_y, grid_x):
        for ty, tx in np.ndindex(block_y, block_x):
            column, place = (i * block_y + ty, tx) if along_x else (i * block_x + tx, ty)
            first = j * rows if rows else j * sharing + place
            stop = (min(first + rows, length) if rows else length) * (column < width)
            share = shares[ty * block_x + tx]
            share[0], share[1], share[2] = z * width + column, first, stop
            share[3] = place == 0 and column < width  # whether it stores the result
            busy += first < stop
        for first in range(0, threads, WARP):
            warp = slice(first, first + WARP)
            transactions += load_in_lock_step(
                op, none, x, shares[warp], step, totals[warp], scratch
            )
        if along_x:
            across_x(op, totals, block_x, slots, touched)
        else:
            across_y(op, totals, block_x, touched)
        for thread in range(threads):
            if shares[thread, 3]:
                partials[shares[thread, 0], j] = totals[thread]
    return busy, transactions


def _lanes(plan: Plan) -> int:
    return math.prod(plan.grid) * ceil_div(math.prod(plan.block), WARP) * WARP


def check_size(plan: Plan, outline: Outline) -> None:
    sharing = plan.block[not outline.along_x] * plan.grid[1]
    steps = _lanes(plan) * (4 + (plan.rows_per_thread or ceil_div(outline.length, sharing)))
    values = outline.outputs * max(outline.length, plan.grid[1])
    if values > MOST_VALUES or steps > MOST_LANE_STEPS:
        raise ValueError(
            f"x is too large to run this plan on a CPU: it has {values:,} values and takes "
            f"{steps:,} steps of a lane, where the model of the warps allows {MOST_VALUES:,} and "
            f"{MOST_LANE_STEPS:,}. Use a smaller x, a CUDA array, or strategy='tuned'"
        )


def _run_pass(op: int, x: tuple, plan: Plan, outline: Outline) -> Trace:
    total = x[0].dtype
    # Slots start uninitialised, as on a GPU, so a result that depended on one would be wrong.
    slots = np.full(SLOTS, np.nan if total.kind == "f" else 77, total)
    touched = np.zeros((2, SLOTS), bool)
    partials = np.empty((outline.outputs, plan.grid[1]), total)
    rows = plan.rows_per_thread or 0
    busy, transactions = run_blocks(
        op, combining.identity(op, total), x, (*plan.block, *plan.grid), outline.along_x,
        outline.width if rows else outline.outputs, rows, slots, touched, partials,
    )  # fmt: skip
    written, read = (tuple(np.flatnonzero(row).tolist()) for row in touched)
    blocks, lanes = math.prod(plan.grid), _lanes(plan)
    return Trace(partials, plan, blocks, lanes, lanes - busy, transactions, written, read)


def run(problem: Problem, axes: tuple[int, ...], plan: Plan, outline: Outline) -> Trace:
    total = (
        np.promote_types(problem.total, np.int64) if problem.total.kind == "i" else problem.total
    )
    kept = [axis for axis in range(problem.x.ndim) if axis not in axes]
    values = problem.x.transpose(*kept, *axes).astype(total, order="C")
    x = values.reshape(problem.outputs, problem.length)
    first = _run_pass(
        problem.op, (x, offsets_of(problem.kept), offsets_of(problem.reduced)), plan, outline
    )
    totals = first.result
    if plan.second_pass:
        offsets = (np.zeros(side, np.int64) for side in totals.shape)
        totals = _run_pass(problem.op, (totals, *offsets), *second_pass_of(plan, outline)).result
    with np.errstate(all="ignore"):
        totals = totals if problem.divisor == 1 else totals / total.type(problem.divisor)
        problem.out[...] = totals.reshape(problem.out.shape)
    return first
