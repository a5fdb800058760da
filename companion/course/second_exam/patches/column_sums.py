"""The sum of each column of a matrix, as in the gradient of a bias."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    kernel_in,
    unwritten,
    values_of,
)
from companion.kernels.reduce.plan import ceil_div

ROWS, COLUMNS = 16, 32


def _run(kernel: Any, rows: int, width: int, values: Any) -> Launch:
    x, sums = filled(values, rows, width), unwritten(width)
    launch = kernel[(ceil_div(width, COLUMNS),)]
    return Launch(launch(x, sums, rows, width, ROWS=ROWS, COLUMNS=COLUMNS, general=True), sums)


def _expect(rows: int, width: int, values: Any) -> Expected:
    x = filled(values, rows, width).astype(np.float64)
    return Expected(x.sum(axis=0), 1e-5 * abs(x).sum(axis=0) + 1e-30)


PATCH = Patch(
    name="column-sums",
    title="Mask only the last tile",
    description="Every turn of the loop builds a mask, though only the last tile can hang over the "
    "bottom of the matrix. I run the whole tiles with plain loads, and then do what is left "
    "with the old mask. The store keeps its own mask, so nothing outside the result is ever "
    "written. The sums come out the same, on ragged shapes too.",
    rig=Contract(
        "Triton offsets",
        "`x` is a contiguous float32 matrix, and `sums` gets the sum of each of its columns. "
        f"`ROWS` is {ROWS} and `COLUMNS` is {COLUMNS}. There is one program for every {COLUMNS} "
        "columns, rounded up, and each has four warps.",
        {
            "rows": whole("Rows of `x`", 1, 1024),
            "width": whole("Its columns", 1, 256),
            "values": values_of("`x`"),
        },
        _run,
        _expect,
    ),
    old=kernel_in("column_sums.triton"),
    changes=[
        (
            """\
    for start in range(0, rows, ROWS):
        inside = (start + down < rows) & (columns[None, :] < width)
        total += tl.load(tile, mask=inside, other=0.0)
        tile += ROWS * width
""",
            """\
    for _ in range(rows // ROWS):
        total += tl.load(tile)
        tile += ROWS * width
    is_left_over = (down < rows % ROWS) & (columns[None, :] < width)
    total += tl.load(tile, mask=is_left_over, other=0.0)
""",
        )
    ],
    tests=[
        Case(rows=70, width=50),
        Case(rows=64, width=64),
        Case(rows=5, width=33),
        Case(rows=100, width=96, values=[1, -2, 0.5]),
    ],
    claim=Claim(
        "there are at least 256 rows",
        lambda case: case["rows"] >= 256,
        "PTX instructions",
        1.15,
        Case(rows=256, width=64),
    ),
)
