"""A widget: the sectors that one warp's request to global memory touches."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, GREY, PALE_GREY, Caption
from companion.course.memory_traffic.kernels import Shape, trial
from companion.course.memory_traffic.probes import FLOAT_BYTES
from companion.course.memory_traffic.traces import SECTOR_FLOATS, Request, first_request
from companion.emulator.checking.stories import counted
from companion.hardware.limits import SECTOR_BYTES, WARP

KERNELS = {"direct": "before", "tiled": "merged"}
ACCESSES = {"load from x": ("read", "x"), "store to y": ("write", "y")}
SIDES, SHOWN_WARP = (2, 4, 8, 16, 32, 33, 64), 1  # warp 0 starts at offset 0, and is always aligned
_USED: Any = {"facecolor": BLUE, "edgecolor": "white"}
_UNUSED: Any = {"facecolor": "#FBE3B0", "edgecolor": "#C98A00", "hatch": "////"}
_IN_A_COLUMN, _COLUMN_WIDTH = 16, SECTOR_FLOATS + 3


def _batch(rows: int, cols: int) -> Shape:
    """Enough matrices to give two warps work."""
    return Shape(-(-2 * WARP // (rows * cols)), rows, cols)


@cache
def request_of(kernel: str, access: str, rows: int, cols: int) -> Request:
    action, array = ACCESSES[access]
    trace = trial(KERNELS[kernel], _batch(rows, cols), trace=True).run.trace or []
    request = first_request((x for x in trace if x.array == array), action, SHOWN_WARP)
    assert request, "every side is at least 2"
    return request


def _squares(axes: Any, across: np.ndarray, down: np.ndarray, **look: Any) -> None:
    corners = np.column_stack([across, down])[:, None] + [(0, 0), (1, 0), (1, 1), (0, 1)]
    axes.add_collection(PolyCollection(list(corners), **look))


def _draw_array(axes: Any, request: Request, unused: np.ndarray, height: int, width: int) -> None:
    for indices, look in (unused[unused < height * width], _UNUSED), (request.indices, _USED):
        _squares(axes, indices % width, indices // width, linewidth=0.3, **look)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal", anchor="N", facecolor=PALE_GREY)
    axes.set(xticks=[], yticks=[], xlabel=f"{width} columns", ylabel=f"{height} rows")


def _draw_sectors(axes: Any, request: Request, unused: np.ndarray) -> None:
    def places(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rank = np.searchsorted(request.sectors, indices // SECTOR_FLOATS)
        column, row = np.divmod(rank, _IN_A_COLUMN)
        return column * _COLUMN_WIDTH + indices % SECTOR_FLOATS, 1.2 * row

    _squares(axes, *places(unused), linewidth=0.4, **_UNUSED)
    _squares(axes, *places(request.indices), linewidth=0.4, **_USED)
    for lane, x, y in zip(request.lanes, *places(request.indices), strict=True):
        axes.text(x + 0.5, y + 0.55, lane, ha="center", va="center", size=7, color="white")
    starts = request.sectors * SECTOR_FLOATS
    for start, x, y in zip(starts, *places(starts), strict=True):
        axes.text(x - 0.2, y + 0.55, start, ha="right", va="center", size=7.5, color=GREY)
    axes.set(xlim=(-2.2, _COLUMN_WIDTH + SECTOR_FLOATS + 0.1), ylim=(1.2 * _IN_A_COLUMN, -0.1))
    axes.set_axis_off()


def _draw(figure: Figure, kernel: str, access: str, rows: int, cols: int) -> Caption:
    request, array = request_of(kernel, access, rows, cols), ACCESSES[access][1]
    touched = request.sectors[:, None] * SECTOR_FLOATS + np.arange(SECTOR_FLOATS)
    unused, shape = np.setdiff1d(touched, request.indices), _batch(rows, cols)
    width, sectors = cols if array == "x" else rows, counted(len(request.sectors), "sector")
    _draw_array(
        figure.add_axes((0.05, 0.16, 0.37, 0.74)), request, unused, shape.size // width, width
    )
    _draw_sectors(figure.add_axes((0.47, 0.12, 0.52, 0.78)), request, unused)
    stacked = f", {shape.matrices} matrices one above another" * (shape.matrices > 1)
    figure.text(0.05, 0.94, f"{array}{stacked}", size=10.5)
    figure.text(0.49, 0.94, f"{sectors}, with the index of the first float in each", size=10.5)
    handles = [
        Patch(label="used, by the lane with that number", **_USED),
        Patch(label="in the sector, but unused", **_UNUSED),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=2)
    return Caption(
        EMULATED,
        f"In `{kernel}`, warp {SHOWN_WARP}'s first {access} (line {request.line}) has "
        f"{len(request.lanes)} active lanes. It touches {sectors}, and uses "
        f"{len(request.lanes) * FLOAT_BYTES} of the {len(request.sectors) * SECTOR_BYTES:,} bytes.",
    )


def explore_sectors() -> Explorer:
    def preset(kernel: str, side: int) -> dict[str, Any]:
        return {"kernel": kernel, "access": "load from x", "rows": side, "cols": side}

    controls = {
        "kernel": menu("Kernel", list(KERNELS)),
        "access": menu("Access", list(ACCESSES)),
        "rows": slider("Rows of x", SIDES),
        "cols": slider("Columns of x", SIDES),
    }
    presets = {
        "Down a column": preset("direct", 64),
        "Through the tile": preset("tiled", 64),
        "Ragged rows": preset("tiled", 33),
        "Tiny matrices": preset("direct", 4),
    }
    return Explorer(_draw, 4.0, controls, presets)
