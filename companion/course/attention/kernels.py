"""Lesson 12's kernel: attention on tensor cores, its versions, and runs of it on the emulator."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from companion.course.attention.inputs import QUERIES, TILE, Inputs
from companion.course.cells import Cell
from companion.emulator import Run
from companion.hardware.limits import WARP

MERGED = Cell.read(Path(__file__).with_name("attend.cu"))
ROW_MAXIMA = Cell.read(Path(__file__).with_name("row_maxima.cu"))
CONSTANT, RAISE, ACCUMULATE = map(MERGED.line_of, ["constexpr", "+ kOffset", "mma(acc"])

BEFORE = MERGED.edited(
    ("\n".join([*MERGED.lines[CONSTANT - 2 : CONSTANT], ""]), ""), (" + kOffset", "")
)
CORRECTED = MERGED.edited(("0.6931f", "3 * 0.6931f"))
VERSIONS = {
    "before": BEFORE,
    "merged": MERGED,
    "corrected": CORRECTED,
    "float32": BEFORE.edited(
        (", acc[2] = {};", ";\n  float2 acc[2] = {};"),
        ("__hmul2(acc[r], __float2half2_rn(rescale))", "{acc[r].x * rescale, acc[r].y * rescale}"),
    ),
}
SUSPECTS = {
    "A: add the offset last": CORRECTED.edited((") + kOffset);", ")) + kOffset;")),
    "B: start from a plainer number": CORRECTED.edited(("{-1e30f, -1e30f}", "{}")),
    "C: save a shuffle": CORRECTED.edited(("gap < 4; gap *= 2) m", "gap < 2; gap *= 2) m")),
    "D: skip a rescaling that is nearly 1": CORRECTED.edited(
        ("acc[r] = __hmul2", "if (rescale < 0.5f) acc[r] = __hmul2")
    ),
}
SHORT = CORRECTED.edited(("tile < n / 8", "tile < n / 8 - 1"))  # for a tolerance to catch
CELLS = VERSIONS | {title[0]: cell for title, cell in SUSPECTS.items()} | {"short": SHORT}


def cell_of(version: str) -> Cell:
    """A version by its name, or a suspect by its letter."""
    if not isinstance(version, str) or version not in CELLS:
        raise ValueError(f"version is {version!r}; it must be one of {', '.join(map(repr, CELLS))}")
    return CELLS[version]


def _launch(cell: Cell, inputs: Inputs, *more: Any, trace: bool = False) -> tuple[Run, np.ndarray]:
    out, kernel = np.full(inputs.q.shape, np.nan, np.float32), cell.load()
    launch = kernel[len(inputs.q) // QUERIES, WARP]
    return launch(*inputs.words(), out, len(inputs.k), *more, trace=trace), out


def attend(version: str, inputs: Inputs) -> tuple[Run, np.ndarray]:
    return _launch(cell_of(version), inputs)


def first_result(version: str, inputs: Inputs) -> float:
    return float(attend(version, inputs)[1][0, 0])


def error(version: str, inputs: Inputs) -> float:
    return inputs.error_of(attend(version, inputs)[1])


def watched(cell: Cell) -> Cell:
    """For the widgets: after each tile, every lane also stores its registers."""
    store = """
    for (int r = 0; r < 2; ++r) {
      float* to = seen + ((tile * 32 + lane) * 2 + r) * 6;
      to[0] = score[r].x, to[1] = score[r].y, to[2] = maximum[r], to[3] = total[r];
      to[4] = acc[r].x, to[5] = weight[r].x;
    }"""
    return cell.edited(("int n)", "int n, float* seen)"), ("lane % 4]);", "lane % 4]);" + store))


class Registers(NamedTuple):
    """Each is [tile, lane, r]. Of `acc` and `weight`, these are the first of each pair."""

    scores: np.ndarray  # with a last axis for x and y
    maximum: np.ndarray
    total: np.ndarray
    acc: np.ndarray
    weight: np.ndarray


def watch(version: str, inputs: Inputs, trace: bool = False) -> tuple[Run, np.ndarray, Registers]:
    """For one warp's queries."""
    seen = np.zeros((len(inputs.k) // TILE, WARP, 2, 6), np.float32)
    run, out = _launch(watched(cell_of(version)), inputs, seen, trace=trace)
    return run, out, Registers(seen[..., :2], *np.moveaxis(seen[..., 2:], -1, 0))
