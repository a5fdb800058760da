"""Lesson 08's kernels: the one under review, its two fixes, and five patches that look right."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from companion.course.cells import Cell
from companion.emulator import Run

BEFORE, SHARES, GRAND_TOTAL, STAGED = (
    Cell.read(Path(__file__).with_name(f"{name}.cu"))
    for name in ("group_norm", "shares", "grand_total", "staged")
)
WRITE, BARRIER, READ, MEAN, VARIANCE = map(
    BEFORE.line_of, ["slots[warp] =", "__syncthreads", "slots[lane]", "mean =", "variance ="]
)
THREADS, DRAWN_THREADS = (32, 128, 512, 1024), (128, 1024)  # the block sizes that are shipped
_ROOM_FOR_TWO = "slots[kWarpSize]", "slots[2 * kWarpSize]"
_SQUARING = "squares += (x[i] - mean) * (x[i] - mean);"


def with_call_after(line: int, call: str = "__syncthreads();", cell: Cell = BEFORE) -> Cell:
    """On the same line, so that every line keeps its number."""
    lines = cell.lines
    lines[line - 1] += f"  {call}"
    return Cell("\n".join(lines))


def _second_sum_at(offset: str) -> tuple[str, str]:
    return "(squares, slots)", f"(squares, slots + {offset})"


MERGED = BEFORE.edited(_ROOM_FOR_TWO, _second_sum_at("kWarpSize"))
VERSIONS = {"before": BEFORE, "barrier": with_call_after(MEAN), "second buffer": MERGED}
# For the widget: the second sum's slots can be moved, and a barrier added after a line.
_MOVABLE = BEFORE.edited(
    _ROOM_FOR_TWO, ("int length", "int length, int offset"), _second_sum_at("offset")
)
MOVABLE_WITH_BARRIER = {None: _MOVABLE} | {
    line: with_call_after(line, cell=_MOVABLE)
    for line in (WRITE - 2, WRITE, READ, MEAN - 1, MEAN, VARIANCE - 1, VARIANCE)
}
SUSPECTS = {
    "A: make the slots volatile": BEFORE.edited(("float* slots", "volatile float* slots")),
    "B: a cheaper barrier": with_call_after(MEAN, "__syncwarp();"),
    "C: use the spare half of the slots": BEFORE.edited(_second_sum_at("16")),
    "D: a barrier on the way": BEFORE.edited((_SQUARING, f"{{ __syncthreads(); {_SQUARING} }}")),
    "E: a second buffer, and a tidy-up": MERGED.edited(
        ("lane < kThreads / kWarpSize ? slots[lane] : 0.0f", "slots[lane]")
    ),
}


def reference(x: np.ndarray) -> np.ndarray:
    """Each row normalised, in float64."""
    centred = x - x.mean(axis=-1, keepdims=True, dtype=np.float64)
    return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)


class Trial(NamedTuple):
    run: Run
    x: np.ndarray
    y: np.ndarray

    @property
    def is_right(self) -> bool:
        return np.allclose(self.y, reference(self.x), atol=1e-4)


def trial(cell: Cell, threads: int, length: int, *more: int, **options: Any) -> Trial:
    """One group, of values whose mean is near 5."""
    x = np.random.default_rng(0).normal(5, 1, length).astype(np.float32)
    y, kernel = np.full_like(x, np.nan), cell.load(f"group_norm<{threads}>")
    return Trial(kernel[1, threads](x, y, length, *more, **options), x, y)
