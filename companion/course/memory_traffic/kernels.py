"""Lesson 09's kernels: the transposed copy before and after the change, and its variants."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from companion.course.cells import Cell
from companion.emulator import Run

DIRECT, TILED, SWIZZLED, PROBE = (
    Cell.read(Path(__file__).with_name(f"{name}.cu"))
    for name in ("direct", "tiled", "swizzled", "probe")
)
FILL, DRAIN = map(TILED.line_of, ["tile[r][lane]", "tile[lane][c]"])
TILE, TURNS, BLOCK, DIRECT_THREADS = 32, 8, (32, 8), 256
MOST_MATRICES, MOST_VALUES = 256, 1 << 16  # in a learner's shape, to keep the emulator quick


def _indexed(declaration: str, fill: str, drain: str) -> Cell:
    return TILED.edited(
        ("tile[kTile][kTile + 1]", declaration), ("tile[r][lane]", fill), ("tile[lane][c]", drain)
    )


def _after_each_turn(statement: str) -> Cell:
    return TILED.edited(("[c];\n    }\n", f"[c];\n    }}\n    {statement}\n"))


VERSIONS = {
    "before": DIRECT,
    "unpadded": TILED.edited(("kTile + 1", "kTile")),
    "merged": TILED,
    "swizzled": _indexed("tile[kTile][kTile]", "tile[r][lane ^ r]", "tile[lane][c ^ lane]"),
    "barrier": _after_each_turn("__syncthreads();"),
    "second tile": _indexed(
        "tile[2][kTile][kTile + 1]", "tile[turn % 2][r][lane]", "tile[turn % 2][lane][c]"
    ),
    "one turn": TILED.edited(("kTurns = 8", "kTurns = 1")),
}
SUSPECTS = {
    "A: a barrier after each store": TILED.edited(
        ("y[start", "{ y[start"), ("tile[lane][c];", "tile[lane][c]; __syncthreads(); }")
    ),
    "B: a second tile for the later turns": _indexed(
        "tile[2][kTile][kTile + 1]", "tile[turn > 0][r][lane]", "tile[turn > 0][lane][c]"
    ),
    "C: a barrier, except after the last turn": _after_each_turn(
        "if (matrix < kTurns - 1) __syncthreads();"
    ),
}
CELLS = VERSIONS | {title[0]: cell for title, cell in SUSPECTS.items()}
# For the widget: the padding is an argument.
PADDED = _indexed(
    "tile[kTile * 2 * kTile]", "tile[r * (kTile + pad) + lane]", "tile[lane * (kTile + pad) + c]"
).edited(("int cols)", "int cols, int pad)"))


class Shape(NamedTuple):
    matrices: int
    rows: int
    cols: int

    def __str__(self) -> str:
        batch = "1 matrix" if self.matrices == 1 else f"{self.matrices:,} matrices"
        return f"{batch} of {self.rows:,}×{self.cols:,}"

    @property
    def size(self) -> int:
        return self.matrices * self.rows * self.cols

    def values(self) -> np.ndarray:
        """Each is its own offset, so a misplaced one tells where it came from."""
        return np.arange(self.size, dtype=np.float32).reshape(self)


def grid_and_block(version: str, shape: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if version == "before":
        return (-(-shape.size // DIRECT_THREADS),), (DIRECT_THREADS,)
    turns = 1 if version == "one turn" else TURNS
    return (-(-shape.cols // TILE), -(-shape.rows // TILE), -(-shape.matrices // turns)), BLOCK


def as_shape(given: Any) -> Shape:
    """The text of its error is for the learner."""
    is_triple = isinstance(given, list | tuple) and len(given) == 3
    if not is_triple or not all(isinstance(side, int | np.integer) for side in given):
        raise ValueError("a shape is three whole numbers: (matrices, rows, cols)")
    shape = Shape(*map(int, given))
    if min(shape) < 1 or shape.matrices > MOST_MATRICES or shape.size > MOST_VALUES:
        raise ValueError(
            f"a shape's sizes must be positive, with at most {MOST_MATRICES} matrices and "
            f"{MOST_VALUES:,} values in all"
        )
    return shape


class Trial(NamedTuple):
    run: Run
    y: np.ndarray
    want: np.ndarray

    @property
    def is_right(self) -> bool:
        return np.array_equal(self.y, self.want)


def trial(version: str, shape: Shape, **options: Any) -> Trial:
    x = shape.values()
    want = x.transpose(0, 2, 1)
    y, kernel = np.full(want.shape, np.nan, np.float32), CELLS[version].load()
    return Trial(kernel[grid_and_block(version, shape)](x, y, *shape, **options), y, want)
