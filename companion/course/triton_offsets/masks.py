"""The picture of each program's lanes, under the memory that they store to."""

from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, GREY, PALE_BLUE, PALE_GREY, RED, Caption
from companion.course.triton_offsets.addresses import DRAWN_ROWS, stores_of_double
from companion.course.triton_offsets.kernels import DRAWN_BLOCKS, STORES

WIDTHS, GAPS = range(1, 13), range(5)
PRESETS = {
    "A ragged width": {"store": "masked", "width": 10, "gap": 0, "block": 4},
    "No mask": {"store": "not masked", "width": 10, "gap": 0, "block": 4},
    "No mask, round width": {"store": "not masked", "width": 8, "gap": 0, "block": 4},
    "No mask, in a band": {"store": "not masked", "width": 6, "gap": 3, "block": 8},
}
_ROW: Any = {"facecolor": PALE_BLUE, "edgecolor": "#555", "linewidth": 0.6}
_GAP: Any = {"facecolor": PALE_GREY, "edgecolor": "#AAA", "linewidth": 0.6, "hatch": "///"}
_LANES: dict[str, Any] = {
    "stores in its row": {"marker": "o", "color": BLUE},
    "masked off": {"marker": "o", "color": GREY, "markerfacecolor": "white"},
    "stores outside its row": {"marker": "X", "color": RED},
}
_FINDINGS = {"race": "a race", "out_of_bounds": "a store out of bounds"}


def _draw_memory(axes: Any, width: int, stride: int) -> None:
    offsets = np.arange(DRAWN_ROWS * stride)
    for chosen, look in (offsets % stride < width, _ROW), (offsets % stride >= width, _GAP):
        cells = [Rectangle((offset - 0.5, -1.6), 1, 0.8) for offset in offsets[chosen]]
        axes.add_collection(PatchCollection(cells, **look))
    for row in range(DRAWN_ROWS + 1):
        axes.axvline(row * stride - 0.5, color="#555", linewidth=0.7, linestyle=":")
    starts = [row * stride for row in range(DRAWN_ROWS + 1)]
    axes.set_xticks(starts, map(str, starts))


def _draw(figure: Figure, store: str, width: int, gap: int, block: int) -> Caption:
    stride, across = width + gap, -(-width // block)
    stores = stores_of_double(store, width, gap, block)
    lanes = stores_of_double("not masked", width, gap, block).by_program
    points: dict[str, list[tuple[int, int]]] = {label: [] for label in _LANES}
    right, masked, stray = points.values()
    for program, offsets in lanes.items():
        for offset in offsets:
            is_in_row = offset - program // across * stride < width
            kind = right if is_in_row else stray
            (kind if offset in stores.by_program[program] else masked).append((offset, program))

    end = max(*map(max, lanes.values()), DRAWN_ROWS * stride, 24)
    axes = figure.add_axes((0.15, 0.17, 0.83, 0.71), xlim=(-1, end + 1))
    axes.set(ylim=(max(len(lanes), 6) - 0.4, -1.9), xlabel="offset in y, in values")
    _draw_memory(axes, width, stride)
    names = [f"program ({x % across}, {x // across})" for x in sorted(lanes)]
    axes.set_yticks([-1.2, *sorted(lanes)], ["y", *names])
    handles: list[Any] = [Patch(**_ROW, label="a row of y"), Patch(**_GAP, label="gap")]
    for label, look in _LANES.items():
        axes.plot(*np.reshape(points[label], (-1, 2)).T, linestyle="", markersize=7, **look)
        handles.append(Line2D([], [], linestyle="", markersize=7, label=label, **look))
    figure.legend(handles=handles, loc="upper center", ncols=5, columnspacing=1.2)

    found = " and ".join(_FINDINGS[kind] for kind in stores.kinds) or "nothing"
    return Caption(
        EMULATED,
        f"Of the {len(lanes) * block} lanes in {len(lanes)} programs, {len(masked)} are masked "
        f"off and {len(stray)} store outside their row; the emulator finds {found}.",
    )


def explore_masks() -> Explorer:
    controls = {
        "store": menu("The store is", list(STORES)),
        "block": slider("BLOCK", DRAWN_BLOCKS),
        "gap": slider("Gap after a row", GAPS),
        "width": slider("Width", WIDTHS),
    }
    return Explorer(_draw, 3.5, controls, PRESETS)
