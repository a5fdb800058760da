"""Lesson 10's tasks, by the second half of their ids."""

from companion.course.rubric import SPOILT, Point, Rubric
from companion.course.tasks import Code, Edit, Number, Task
from companion.course.triton_offsets import grading, inputs, kernels
from companion.course.verdicts import FIRST_VERDICT

_TWIN = Code("row, pick, columns, width, table_stride, out_stride", grading.grade)
_FIX = map(kernels.MERGED.line_of, ["a += ", "c += ", "def batch_offset", kernels.WIDENED])

TASKS: dict[str, Task] = {
    "lanes": Number(
        right=72,
        working="A row needs 4 programs, which have 1,024 lanes for its 1,000 values. So the last "
        "program of each of the 3 rows has 24 lanes switched off.",
        slips={
            24: "That is for one row. The launch has 3.",
            232: "That many lanes are switched on in a row's last program. How many are off?",
            696: "Those are the lanes that are on, in each row's last program. How many are off?",
            12: "That is the number of programs. Each has 256 lanes: how many have no column?",
            0: "Every program has all 256 lanes, and 1,000 is not a multiple of 256.",
        },
        nudge="How many programs cover one row, and how many lanes do they have between them?",
    ),
    "mask": inputs.grade_mask,
    "first-verdict": FIRST_VERDICT,
    "first-batch": Number(
        right=274,
        working="The stride is 2,560 × 3,072 = 7,864,320, and 2³¹ divided by that is 273.07. So "
        "batch 273 starts at 2,146,959,360, which fits, and batch 274 at 2,154,823,680, which "
        "does not.",
        slips={
            273: "Batch 273 starts at 2,146,959,360, which still fits. Round up.",
            275: "The tensor must have 275 matrices for it to happen. But `batch` counts from 0.",
            137: "That counts bytes. An offset counts values, and is turned into bytes only when "
            "it is added to the pointer, in 64 bits.",
            547: "That is where an unsigned integer would wrap. An int32 has a sign.",
            328: "That is for `c`, whose matrices are 2,560 × 2,560. Line 7 moves `a`.",
        },
        nudge="`a_stride_b` is the number of values in one matrix. How many of those fit in 2³¹?",
    ),
    "prove": inputs.grade_programs,
    "fix": Edit(kernels.TAKE_ROWS, _TWIN, grading.grade),
    "break": inputs.grade_shapes,
    "probe": inputs.grade_probe,
    "products": inputs.grade_products,
    "review": Rubric(
        replies={
            "approve": "That can be defended: the fix is right, and it stops silent corruption. "
            "Make sure that somebody has taken on the test.",
            "request changes": "That can be defended: the description promises a test, and "
            "without one the cast could be removed unnoticed.",
        },
        right=None,
        lines=[*_FIX, *kernels.NARROW_PRODUCTS],
        input=Point(
            r"(?<!PR )(?<!request )(?<!#)\b\d{3}|\d,\d{3}|(2\s*(\*\*|\^)|1\s*<<)\s*3\d|2³|\de\d"
            r"|billion|\d\s*Gi?B|transpos|permut|swapaxes|contiguous|strided|\bviews?\b"
            r"|(large|huge|big) (row |batch )?stride",
            "give a shape, a stride or a layout that shows it.",
        ),
        consequence=Point(
            rf"{SPOILT}|wrap|overflow|negative|out[- ]of[- ](bounds|range)|\boob\b|outside|stray"
            r"|illegal|crash|segfault|other memory|before the (start|tensor|array|allocation)",
            "say what happens to the offset, or to the result.",
        ),
        model="The cast is in the right place: with [320, 2560, 3072], line 7 used to wrap from "
        "batch 274 on, and now it does not. But the test in the description is not in the diff. "
        "Please add it before merging; probing `batch_offset` with batch 600 and stride 7,864,320 "
        "needs 8 bytes. Not blocking, and older than this patch: lines 16, 17 and 19 still "
        "multiply in 32 bits, so a transposed view with a row stride of 983,040 reads out of "
        "bounds. Could we widen the program id, or assert that the tensors are contiguous?",
    ),
}
