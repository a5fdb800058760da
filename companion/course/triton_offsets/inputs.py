"""Grading the tasks that ask for an input, a launch or a line. Each runs the shipped kernels."""

from typing import Any

import numpy as np

from companion.course.cells import Cell
from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.triton_offsets import kernels
from companion.course.triton_offsets.addresses import Shape, footprint
from companion.course.triton_offsets.kernels import BEFORE, MERGED, NORM_BLOCK, SHAPE, SUSPECTS
from companion.course.wholes import listed, whole, wholes
from companion.emulator import Run

FRIENDLY = 2, 64, 64
MOST_SHAPES, MOST_MATRICES, LONGEST_SIDE = 12, 100_000, 8192
_POINTERS = {
    "A": "It differs from the old kernel only after the product. What shape broke that one?",
    "B": "Which product does it leave in 32 bits, and how large must that one be?",
    "C": "How far can an unsigned 32-bit integer count?",
    "D": "Can an offset be large when the stride is under 2²⁰?",
    "E": "When does the last turn of the loop have values of `k` that are past the row's end?",
}


def run_rms_norm(width: int) -> Run:
    x, weight = np.ones((1, width), np.float32), np.ones(width, np.float32)
    kernel = kernels.RMS_NORM.load()
    return kernel[(1,)](x, weight, x.copy(), width, BLOCK=NORM_BLOCK, general=True)


def grade_mask(line: Any, width: Any) -> Feedback:
    line, width, last = whole(line), whole(width), len(kernels.RMS_NORM.lines)
    if line is None or width is None or not 1 <= line <= last or not 1 <= width <= NORM_BLOCK:
        return not_yet(f"Give one line from 1 to {last}, and a width from 1 to {NORM_BLOCK:,}.")
    findings = run_rms_norm(width).findings
    if not findings:
        return not_yet(
            f"With a width of {width:,}, the emulator finds nothing. When does a mask switch any "
            "lane off?"
        )
    if line != findings[0].lines[0].number:
        return not_yet(
            "That width shows the fault, but it is at another line. Compare each `tl.load` and "
            "`tl.store` with the others."
        )
    return passed(
        f"{findings[0].story} The store's mask throws those values away, so the results are "
        "right. But the read can crash a GPU, if `weight` ends where mapped memory does."
    )


def is_right(cell: Cell, shape: Shape, program: int) -> bool:
    """Whether it touches what the merged kernel does."""
    return footprint(cell, shape, program) == footprint(MERGED, shape, program)


def grade_programs(programs: Any) -> Feedback:
    each = kernels.programs_for(SHAPE[1])
    count, pair = SHAPE[0] * each, wholes(programs, 2, any_order=True)
    if pair is None or len(pair) != 2 or not all(-count <= x < count for x in pair):
        return not_yet(f"Give a list of two program numbers, from 0 to {count - 1:,}.")
    first, second = sorted(x % count for x in pair)
    verdicts = [is_right(BEFORE, SHAPE, x) for x in (first, second)]
    told = " ".join(
        f"Program {x:,} is in batch {x // each}, and {'is right' if right else 'strays'}."
        for x, right in zip((first, second), verdicts, strict=True)
    )
    if verdicts != [True, False]:
        return not_yet(f"{told} How many programs does each matrix have? See lines 5 and 6.")
    if second - first != 1:
        return not_yet(f"{told} The edge is between them. Now close in on it.")
    return passed(
        f"{told} A matrix has 80 × 80 = {each:,} programs. You predicted the edge, and two "
        f"programs out of {count:,} confirm it."
    )


def _refusal(shape: list[int]) -> str | None:
    if len(shape) != 3:
        return "Each shape is three whole numbers: `(matrices, rows, columns)`."
    matrices, rows, columns = shape
    if min(shape) < 1 or matrices > MOST_MATRICES or max(rows, columns) > LONGEST_SIDE:
        return (
            f"A shape may have 1 to {MOST_MATRICES:,} matrices, with 1 to {LONGEST_SIDE:,} rows "
            "and columns."
        )
    if matrices * kernels.programs_for(rows) >= 2**31:
        return f"{tuple(shape)} needs 2³¹ programs or more, which no GPU can launch."
    return None


def is_caught(cell: Cell, shape: Shape) -> bool:
    """The last program has the largest offsets, and every ragged edge."""
    return not is_right(cell, shape, shape[0] * kernels.programs_for(shape[1]) - 1)


def grade_shapes(given: Any) -> Feedback:
    if (items := listed(given, MOST_SHAPES, any_order=True)) is None:
        return not_yet(f"Give a list of at most {MOST_SHAPES} shapes.")
    sides = [wholes(item, 3) or [] for item in items]
    if refusal := next(filter(None, map(_refusal, sides)), None):
        return not_yet(refusal)
    shapes = [(matrices, rows, columns) for matrices, rows, columns in sides]
    if set(shapes) <= {FRIENDLY}:
        return not_attempted(f"Every patch passes {FRIENDLY}. Add shapes to the list.")
    catchers = {
        title: next((shape for shape in shapes if is_caught(cell, shape)), None)
        for title, cell in SUSPECTS.items()
    }
    survivors = [title[0] for title, shape in catchers.items() if not shape]
    lines = [f"Your shapes caught {len(SUSPECTS) - len(survivors)} of {len(SUSPECTS)}."]
    lines += [f"{title[0]} is caught by {shape}." for title, shape in catchers.items() if shape]
    if survivors:
        lines.append(f"Still passing: {', '.join(survivors)}.")
        return not_yet("\n".join([*lines, f"Look at {survivors[0]}. {_POINTERS[survivors[0]]}"]))
    return passed("\n".join(lines))


def probed(cell: Cell, batch: int, stride: int) -> int:
    out = np.zeros(1, np.int64)
    cell.load()[(1,)](out, batch, stride, general=True)
    return int(out[0])


def grade_probe(batch: Any, stride: Any) -> Feedback:
    batch, stride = whole(batch), whole(stride)
    if batch is None or stride is None or not 0 <= batch < 2**31 or not 0 <= stride < 2**63:
        return not_yet(
            "Give two whole numbers, neither negative. `batch` must fit in an int32, as a program "
            "id does, and `stride` in an int64."
        )
    if (want := batch * stride) >= 2**63:
        return not_yet("That product overflows even an int64, so the right helper would fail too.")
    results = {text: probed(cell, batch, stride) for text, cell in kernels.WRONG_PROBES.items()}
    told = "\n".join(
        [f"The product is {want:,}."]
        + [
            f"`{text}` {'passes' if got == want else f'is caught: it gives {got:,}'}."
            for text, got in results.items()
        ]
    )
    if want not in results.values():
        return passed(f"{told}\nThe product needs more than 32 bits, and each factor fits in 32.")
    if stride >= 2**31:
        return not_yet(
            f"{told}\nThat stride does not fit in an int32, so Triton passes it as an int64, and "
            "the product has 64 bits with no cast at all. The test hides the bug that it is for."
        )
    return not_yet(f"{told}\nHow large must the product be, for each of them to go wrong?")


def grade_products(given: Any) -> Feedback:
    lines = wholes(given if whole(given) is None else [given], len(MERGED.lines), any_order=True)
    if not lines or not all(1 <= x <= len(MERGED.lines) for x in lines):
        return not_yet(f"Give a list of line numbers, from 1 to {len(MERGED.lines)}.")
    if number := min(set(lines) - kernels.NARROW_PRODUCTS, default=None):
        if "batch_offset" in MERGED.lines[number - 1] or number == len(MERGED.lines):
            return not_yet(f"Line {number} is part of the fix, whose product has 64 bits.")
        return not_yet(f"Line {number} multiplies nothing by a stride.")
    if missed := kernels.NARROW_PRODUCTS - set(lines):
        return not_yet(f"So far so good. Find {len(missed)} more: look for each use of a stride.")
    return passed(
        "`i` and `j` come from the program id and `tl.arange`, so they are int32, and so is a row "
        "stride that fits. That the pointer has 64 bits does not help: the product comes first."
    )
