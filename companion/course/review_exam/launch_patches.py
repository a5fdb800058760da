"""The exam's patches to the launch rule of a row sum."""

import math
from unittest import mock

import numpy as np

from companion.course.review_exam.patch import Claim, Expected, Patch, Rig, Run, whole
from companion.hardware.limits import WARP
from companion.kernels.reduce import history, trace_reduction
from companion.kernels.reduce.history import MOST_THREADS, Launch, block_side, split
from companion.kernels.reduce.plan import ceil_div, ceil_power, floor_power

MOST_VALUES = 500_000


def _array(rows: int, length: int) -> np.ndarray:
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(1, 30, (rows, length)).astype(np.float32)


def _run(rows: int, length: int) -> Run:
    trace = trace_reduction(_array(rows, length), "sum", 1, strategy="merged")
    counts = {
        "launches": 1 + trace.plan.second_pass,
        "blocks": trace.blocks,
        "warps": trace.lanes // WARP,
        "transactions": trace.transactions,
    }
    return Run(trace.result, counts, f"block {trace.plan.block}, grid {trace.plan.grid[:2]}")


def _objection(rows: int, length: int) -> str | None:
    if rows * length > MOST_VALUES:
        return f"That is {rows * length:,} values; `rows` × `length` may be {MOST_VALUES:,}."
    return None


RIG = Rig(
    "Launch shapes",
    f"The sum of each row of a float32 array of at most {MOST_VALUES:,} values. The merged kernel "
    "runs in our model of a GPU. Blocks, warps and transactions are those of its first launch.",
    {"rows": whole("Rows", 1, MOST_VALUES), "length": whole("Values in each row", 2, MOST_VALUES)},
    _run,
    lambda rows, length: Expected(_array(rows, length).sum(axis=1, dtype=np.float64), 0),
    _objection,
)
_BACKGROUND = (
    "`block_x` threads share a row, and a block holds `block_y` rows. Both must be powers of two. "
    f"`MOST_THREADS` is {MOST_THREADS}. The kernel is as in lesson 03: thread x of a row loads "
    "values x, x + `block_x` and so on, and a thread whose row does not exist loads and stores "
    "nothing. If there are few blocks and each thread has many values, `split` shares each row "
    "among `grid_y` blocks, which needs a second pass."
)


def block_height(rows: int, length: int, chip_threads: int) -> Launch:
    block_x = block_side(length)
    block_y = min(ceil_power(rows), MOST_THREADS // block_x)
    grid_x = ceil_div(rows, block_y)
    grid_y = split(ceil_div(length, block_x), grid_x, block_x * block_y, chip_threads)
    return (block_x, block_y), (grid_x, grid_y, 1)


BLOCK_HEIGHT = Patch(
    name="block-height",
    title="Round a block's height up",
    rig=RIG,
    old=history.rows_merged,
    new=block_height,
    applied=lambda: mock.patch.object(history, "rows_merged", block_height),
    description="Five short rows get two blocks, because we round the height down to four. I round "
    "it up. The block may now be taller than the array, and the height no longer goes through "
    "`block_side` and its limit.",
    background=f"{_BACKGROUND} `ceil_power` rounds up to a power of two.",
    context=[block_side],
    tests=[{"rows": 5, "length": 12}, {"rows": 8, "length": 8}, {"rows": 64, "length": 1024}],
    claim=Claim(
        "`rows` is not a power of two and the array has at most 128 values",
        lambda x: x["rows"] != floor_power(x["rows"]) and x["rows"] * x["length"] <= 128,
        "blocks",
        2,
        {"rows": 9, "length": 12},
    ),
)


def block_width(rows: int, length: int, chip_threads: int) -> Launch:
    block_x = math.gcd(length, MOST_THREADS)
    block_y = min(block_side(rows), MOST_THREADS // block_x)
    grid_x = ceil_div(rows, block_y)
    grid_y = split(ceil_div(length, block_x), grid_x, block_x * block_y, chip_threads)
    return (block_x, block_y), (grid_x, grid_y, 1)


BLOCK_WIDTH = Patch(
    name="block-width",
    title="Give every thread an equal share",
    rig=RIG,
    old=history.rows_merged,
    new=block_width,
    applied=lambda: mock.patch.object(history, "rows_merged", block_width),
    description="On rows of 96, half of the 64 threads load two values and the others load one, "
    "then wait. I choose the widest block that divides the row. No thread waits, each has more to "
    "do, and there are fewer warps to start.",
    background=f"{_BACKGROUND} `math.gcd` is the greatest common divisor.",
    context=[block_side],
    tests=[{"rows": 17, "length": 96}, {"rows": 33, "length": 24}, {"rows": 3, "length": 4096}],
    claim=Claim(
        "the length is 24, 48 or 96 and `rows` is a multiple of 16",
        lambda case: case["length"] in (24, 48, 96) and case["rows"] % 16 == 0,
        "warps",
        2,
        {"rows": 4096, "length": 96},
    ),
)
