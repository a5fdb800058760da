"""A widget: which lane holds each element of an `mma`, as found by running the kernel."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from companion.course.attention.inputs import QUERIES, TILE, WIDTH, Inputs
from companion.course.attention.kernels import watch
from companion.course.explorer import Explorer, slider
from companion.course.figures import EMULATED, ORANGE, PALE_BLUE, PALE_GREY, RED, Caption
from companion.hardware.limits import WARP

_SHADES = ListedColormap([PALE_GREY, PALE_BLUE, ORANGE])
_OUTLINE: Any = {"fill": False, "edgecolor": RED, "linewidth": 2}
_TITLES = {"q": "a: 16 queries", "k": "b: 8 keys, a row each", "scores": "c: their scores"}


@cache
def holders() -> dict[str, np.ndarray]:
    """Each matrix, with a lane's number in place of each element.

    The trace shows who loaded q and k. Each score is made to equal its own index, so the
    registers show where `mma` left it.
    """
    q, k = np.zeros((QUERIES, WIDTH)), np.zeros((TILE, WIDTH))
    q[:, 0], q[:, 1], k[:, 0], k[:, 1] = np.arange(QUERIES), 1, TILE, np.arange(TILE)
    run, _, seen = watch("before", Inputs.rounded(q, k, k), trace=True)
    lanes = {name: np.full(x.size, -1) for name, x in zip(_TITLES, (q, k, q @ k.T), strict=True)}
    for event in run.trace or []:
        if event.array in lanes:
            for byte in range(0, event.size, 2):
                lanes[event.array][(event.offsets + byte) // 2] = event.threads
    lanes["scores"][seen.scores[0].astype(int)] = np.arange(WARP)[:, None, None]
    return {name: each.reshape(-1, WIDTH) for name, each in lanes.items()}


def _span(lanes: np.ndarray) -> str:
    return f"{lanes.min()} to {lanes.max()}"


def _draw(figure: Figure, row: int, column: int) -> Caption:
    held, axes = holders(), figure.add_axes((0.01, 0.13, 0.98, 0.86))
    lane, mates = held["scores"][row, column], held["scores"][row]
    outlines = {"q": (0, row, WIDTH), "k": (0, column, WIDTH), "scores": (column // 2 * 2, row, 2)}
    for left, (name, lanes) in zip((0, 10, 20), held.items(), strict=True):
        pairs = lanes[:, ::2]
        edges = left + np.arange(0, WIDTH + 1, 2), np.arange(len(pairs) + 1)
        shades = np.isin(pairs, mates).astype(int) + (pairs == lane)
        axes.pcolormesh(*edges, shades, cmap=_SHADES, vmin=0, vmax=2, edgecolor="white", lw=1)
        for (i, j), holder in np.ndenumerate(pairs):
            look: Any = {"size": 8, "weight": "bold" if holder == lane else "normal"}
            axes.text(left + 2 * j + 1, i + 0.8, str(holder), ha="center", **look)
        x, y, width = outlines[name]
        axes.add_patch(Rectangle((left + x, y), width, 1, **_OUTLINE))
        axes.text(left - 0.2, y + 0.8, str(y), ha="right", color=RED)
        axes.text(left + WIDTH / 2, -0.5, _TITLES[name], ha="center")
    axes.text(14, 12, "Each box is two elements.\nIts number is their lane.", ha="center")
    axes.set(xlim=(-1, 28.5), ylim=(QUERIES + 0.2, -1.6))
    axes.set_axis_off()
    marks = [
        Patch(label="the score, its query and its key", **_OUTLINE),
        Patch(label=f"held by lane {lane} (bold)", color=ORANGE),
        Patch(label="by the others that share its rows", color=PALE_BLUE),
    ]
    figure.legend(handles=marks, loc="lower left", bbox_to_anchor=(0, 0.03), ncols=3)
    return Caption(
        EMULATED,
        f"Lane {lane} holds the score in row {row}, column {column}, and lanes {_span(mates)} hold "
        f"that row. Its query came from lanes {_span(held['q'][row])}, and its key from lanes "
        f"{_span(held['k'][column])}.",
    )


def explore_fragments() -> Explorer:
    controls = {"row": slider("Row", range(QUERIES)), "column": slider("Column", range(TILE))}
    presets = {"One score": (2, 6), "Eight rows down": (10, 6), "Along the row": (2, 1)}
    values = {name: dict(zip(controls, place, strict=True)) for name, place in presets.items()}
    return Explorer(_draw, 4, controls, values)
