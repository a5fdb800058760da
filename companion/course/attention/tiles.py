"""A widget: one query's running maximum and sum, from the registers of the emulated kernel."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from companion.course.attention.inputs import TILE, scored
from companion.course.attention.kernels import watch
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, GREY, ORANGE, PALE_BLUE, PALE_GREY, Caption

TILES, LANES_A_ROW = 8, 4
_KEYS = np.arange(TILES * TILE)
_NOISE = np.random.default_rng(3).normal(0, 0.5, len(_KEYS))
SCORES = {
    "rising": _NOISE + _KEYS / 14,
    "falling": _NOISE + _KEYS[::-1] / 14,
    "a late spike": np.where(_KEYS == 43, 6, _NOISE),
    "all equal": np.ones(len(_KEYS)),
}


class History(NamedTuple):
    """Of query 0, after each tile."""

    scores: np.ndarray  # [tile, key]
    maximum: np.ndarray
    total: np.ndarray


@cache
def history_of(pattern: str) -> History:
    """Each of a row's lanes keeps its own share of the sum."""
    seen = watch("before", scored(SCORES[pattern], 1))[2]
    scores, total = seen.scores[:, :LANES_A_ROW, 0], seen.total[:, :LANES_A_ROW, 0]
    return History(scores.reshape(TILES, TILE), seen.maximum[:, 0, 0], total.sum(1))


def _draw(figure: Figure, pattern: str, tile: int) -> Caption:
    scores, maximum, total = history_of(pattern)
    rescale = np.exp(np.append(-np.inf, maximum[:-1]) - maximum)
    carried, done = np.append(0, total[:-1]) * rescale, np.arange(tile + 1)
    above, below = (figure.add_axes((0.08, bottom, 0.66, 0.39)) for bottom in (0.58, 0.13))
    places, read = (_KEYS + 0.5) / TILE - 0.5, (tile + 1) * TILE
    above.plot(places[:read], scores.ravel()[:read], "o", ms=3.5, color=BLUE, label="score")
    above.plot(places[read:], scores.ravel()[read:], "x", ms=3, color=GREY, label="not yet read")
    edges = np.arange(tile + 2) - 0.5
    above.stairs(maximum[done], edges, baseline=None, color=ORANGE, lw=2, label="running maximum")
    above.set(ylabel="score", ylim=(-2, 7), xticks=[], yticks=[0, 3, 6])
    old: Any = {"color": PALE_BLUE, "edgecolor": BLUE, "hatch": "//"}
    below.bar(done, carried[done], 0.6, label="old sum, rescaled", **old)
    added = (total - carried)[done]
    below.bar(done, added, 0.6, bottom=carried[done], color=BLUE, label="this tile's weights")
    below.set(xlabel="tile of 8 keys", ylabel="running sum", xticks=range(TILES))
    below.set_ylim(0, 1.1 * total.max())
    for axes in above, below:
        axes.axvspan(tile - 0.5, tile + 0.5, color=PALE_GREY, zorder=0)
        axes.set_xlim(-0.5, TILES - 0.5)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    if tile == 0:
        step = f"Tile 0 sets the maximum to {maximum[0]:.2f}."
    elif rescale[tile] == 1:
        step = f"Tile {tile} leaves the maximum at {maximum[tile]:.2f}, so nothing is rescaled."
    else:
        step = (
            f"Tile {tile} raises the maximum from {maximum[tile - 1]:.2f} to {maximum[tile]:.2f}, "
            f"so the old sum of {total[tile - 1]:.2f} is multiplied by {rescale[tile]:.2g}."
        )
    return Caption(EMULATED, f"{step} Its weights add {added[-1]:.2f}, to make {total[tile]:.2f}.")


def explore_tiles() -> Explorer:
    controls = {"pattern": menu("Scores", list(SCORES)), "tile": slider("Tile", range(TILES))}
    presets = {
        name.capitalize(): {"pattern": name, "tile": tile}
        for name, tile in zip(SCORES, (4, 7, 5, 7), strict=True)
    }
    return Explorer(_draw, 3.8, controls, presets)
