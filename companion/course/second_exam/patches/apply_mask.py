"""Applying some rows of a long context's attention mask to a batch of scores."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    MOST_BYTES,
    ONLY_TOUCHED_PAGES,
    Contract,
    Launch,
    Patch,
    filled,
    filled_with_wholes,
    kernel_in,
    whole_values_of,
)
from companion.course.triton_offsets.lazy_memory import untouched

BLOCK, MOST_ROWS, LARGEST_INT = 512, 32, 2**31 - 1


def _run(kernel: Any, rows: int, width: int, first: int, stride: int, values: Any) -> Launch:
    scores, allowed = filled(None, rows, width), untouched((first + rows, stride), np.uint8)
    allowed[first:, :width] = filled_with_wholes(values, 0, 1, rows, width)
    run = kernel[(rows,)](scores, allowed, first, width, stride, BLOCK=BLOCK, general=True)
    return Launch(run, scores)


def _expect(rows: int, width: int, first: int, stride: int, values: Any) -> Expected:
    scores = filled(None, rows, width).astype(np.float64)
    return Expected(np.where(filled_with_wholes(values, 0, 1, rows, width), scores, -np.inf), 0)


def _objection(rows: int, width: int, first: int, stride: int, values: Any) -> str | None:
    if stride < width:
        return f"With a `stride` of {stride:,}, rows of {width:,} would overlap."
    if (size := (first + rows) * stride) > MOST_BYTES:
        return f"That mask would have {size:,} bytes, and it may have {MOST_BYTES:,}."
    return None


PATCH = Patch(
    name="apply-mask",
    title="Use 64 bits only where they are needed",
    description="Every index in this kernel is an int64, so each lane pays for wide additions and "
    "comparisons on every turn of the loop. Only the mask is ever large. I keep one cast, on the "
    "line that finds the mask's row, and do everything else in 32 bits. A batch has far too "
    "few scores to need more.",
    rig=Contract(
        "Triton offsets",
        "One program sets a row of `scores` to −∞ wherever its row of `allowed` has a 0. `BLOCK` "
        f"is {BLOCK}, and the three integers are int32s. `allowed` has `first` + `rows` rows of "
        f"`stride` bytes. {ONLY_TOUCHED_PAGES}",
        {
            "rows": whole("Rows of `scores`", 1, MOST_ROWS),
            "width": whole("Its columns", 1, 4096),
            "first": whole("The row of `allowed` for its row 0", 0, 2 * 10**9),
            "stride": whole("Bytes in a row of `allowed`, at least `width`", 1, LARGEST_INT),
            "values": whole_values_of("the part of `allowed` that is read", 0, 1),
        },
        _run,
        _expect,
        _objection,
    ),
    old=kernel_in("apply_mask.triton"),
    changes=[
        ("tl.program_id(0).to(tl.int64)", "tl.program_id(0)"),
        ("(first + row)", "(first + row).to(tl.int64)"),
        ("tl.arange(0, BLOCK).to(tl.int64)", "tl.arange(0, BLOCK)"),
    ],
    tests=[
        Case(rows=4, width=100, first=0, stride=128),
        Case(rows=1, width=1024, first=1023, stride=1024),
        Case(rows=3, width=600, first=8000, stride=8192),
        Case(rows=2, width=7, first=5, stride=7, values=[1, 1, 0]),
    ],
    claim=Claim(
        "a row is longer than `BLOCK`",
        lambda case: case["width"] > BLOCK,
        "PTX instructions",
        1.1,
        Case(rows=4, width=2048, first=2044, stride=2048),
    ),
)
