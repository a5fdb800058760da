"""The logarithm of each row's sum of exponentials, as a cross-entropy loss needs."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    LARGEST_VALUE,
    Contract,
    Launch,
    Patch,
    filled,
    is_moderate,
    kernel_in,
    unwritten,
    values_of,
)

BLOCK = 128


def _run(kernel: Any, rows: int, width: int, values: Any) -> Launch:
    logits, out = filled(values, rows, width), unwritten(rows)
    return Launch(kernel[(rows,)](logits, out, width, BLOCK=BLOCK, general=True), out)


def _expect(rows: int, width: int, values: Any) -> Expected:
    out = np.logaddexp.reduce(filled(values, rows, width).astype(np.float64), axis=1)
    return Expected(out, 1e-4 + 1e-6 * abs(out))


def _is_logit(value: Any) -> bool:
    return is_moderate(value) or (isinstance(value, float | np.floating) and value == -np.inf)


PATCH = Patch(
    name="log-sum-exp",
    title="Read the logits once",
    description="We read each row twice, once for its maximum and once for its sum, and the "
    "loads are most of this kernel's cost. I keep a running maximum instead, and rescale "
    "the sum so far on every turn, as attention kernels do. The result is the same up to "
    "rounding, and no special case is needed.",
    rig=Contract(
        "Attention",
        "`logits` is a contiguous float32 matrix, and `out` gets log(Σ exp(x)) for each row, to "
        "within 10⁻⁴ plus a millionth of its size. A token that is ruled out has a logit of −∞. "
        f"`BLOCK` is {BLOCK}. There is one program for each row, with four warps.",
        {
            "rows": whole("Rows of `logits`", 1, 16),
            "width": whole("Its columns", 1, 4096),
            "values": values_of(
                "`logits`",
                f'numbers from −{LARGEST_VALUE:,} to {LARGEST_VALUE:,}, or `-float("inf")`',
                _is_logit,
            ),
        },
        _run,
        _expect,
    ),
    old=kernel_in("log_sum_exp.triton"),
    changes=[
        (
            """\
        top = tl.maximum(top, tl.max(x))
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(logits + columns, mask=columns < width, other=-float("inf"))
        total += tl.sum(tl.exp(x - top))
""",
            """\
        new_top = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        top = new_top
""",
        )
    ],
    tests=[
        Case(rows=2, width=256),
        Case(rows=3, width=100),
        Case(rows=1, width=300),
        Case(rows=2, width=128, values=[4, -1, 0.5]),
    ],
    claim=Claim(
        "a row is longer than `BLOCK`",
        lambda case: case["width"] > BLOCK,
        "load sectors",
        2,
        Case(rows=4, width=512),
    ),
)
