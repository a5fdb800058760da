"""The cumulative sum of each row."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    kernel_in,
    multiple_of,
    unwritten,
    values_of,
)
from companion.hardware.limits import WARP


def _run(kernel: Any, rows: int, length: int, threads: int, values: Any) -> Launch:
    x, y = filled(values, rows, length), unwritten(rows, length)
    return Launch(kernel[rows, threads](x, y, length), y)


def _expect(rows: int, length: int, threads: int, values: Any) -> Expected:
    x = filled(values, rows, length).astype(np.float64)
    return Expected(x.cumsum(axis=1), 1e-5 * abs(x).cumsum(axis=1) + 1e-30)


PATCH = Patch(
    name="running-total",
    title="Keep the carry in a register",
    description="One thread writes the carry to shared memory on every turn, and the block needs a "
    "second barrier so that nobody is still reading it. Each thread can add up the warps' totals "
    "for itself, and keep its own copy of the carry. With that write gone, its barrier goes too, "
    "which leaves one for each turn.",
    rig=Contract(
        "Races",
        "`x` is a contiguous float32 matrix. Each value of `y` gets the sum of its row of `x`, up "
        "to and including that column. There is one block for each row, and it works along the "
        "row in turns, with one value for each thread.",
        {
            "rows": whole("Rows of `x`", 1, 16),
            "length": whole("Its columns", 1, 4096),
            "threads": multiple_of(WARP, "Threads in a block", 1024),
            "values": values_of("`x`"),
        },
        _run,
        _expect,
    ),
    old=kernel_in("running_total.cu"),
    changes=[
        ("__shared__ float carry;       //", "float carry = 0.0f;           //"),
        ("  if (t == 0) carry = 0.0f;\n", ""),
        (
            "    __syncthreads();\n    if (t == blockDim.x - 1) carry = sum;",
            "    for (int w = 0; w < blockDim.x / 32; ++w) carry += totals[w];",
        ),
    ],
    tests=[
        Case(rows=3, length=200, threads=256),
        Case(rows=2, length=333, threads=32),
        Case(rows=1, length=1024, threads=1024),
        Case(rows=4, length=50, threads=64, values=[1, -2, 0.5]),
    ],
    claim=Claim(
        "a block has at most 64 threads",
        lambda case: case["threads"] <= 64,
        "shared store wavefronts",
        1.5,
        Case(rows=8, length=512, threads=32),
    ),
)
