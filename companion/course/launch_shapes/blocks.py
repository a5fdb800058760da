"""The picture of one block's lanes, beside the recorded time of every block shape."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from companion import Plan, plan_reduction, trace_reduction
from companion.bench.block_shapes import LENGTHS, SIDES
from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, GREY, ORANGE, PALE_BLUE, PALE_GREY, RED, Caption
from companion.course.launch_shapes import recorded
from companion.course.launch_shapes.recorded import Block
from companion.emulator.checking.stories import counted
from companion.hardware.limits import MOST_THREADS_A_BLOCK, WARP

SHOWN_SIDES, SHOWN_WARPS = SIDES[:9], 8
IDLE = 2
DIGIT_WIDTH, EM_IN_SQUARES = 0.636, np.array([0.28, 0.37])


def _draw_lanes(axes: Any, length: int, block: Block) -> None:
    warps = -(-block[0] * block[1] // WARP)
    thread = np.arange(min(warps, SHOWN_WARPS) * WARP).reshape(-1, WARP)
    ty, tx = np.divmod(thread, block[0])
    states = np.where((ty < block[1]) & (tx < length), ty % 2, IDLE)
    colours = ListedColormap([BLUE, PALE_BLUE, PALE_GREY])
    axes.pcolormesh(states, cmap=colours, vmin=0, vmax=IDLE, edgecolor="white", linewidth=0.4)
    warp, lane = np.nonzero(states == IDLE)
    axes.plot(lane + 0.5, warp + 0.5, "x", color=GREY, markersize=2.5, markeredgewidth=0.6)
    warp, lane = np.nonzero((tx == 0) & (ty < block[1]))
    axes.vlines(lane, warp, warp + 1, color="black", linewidth=1)
    axes.set_yticks(np.arange(len(states)) + 0.5, [f"warp {i}" for i in range(len(states))])
    axes.set_xticks([0.5, 8.5, 16.5, 24.5, 31.5], ["0", "8", "16", "24", "31"])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(xlim=(-0.2, WARP), ylim=(SHOWN_WARPS, 0), frame_on=False)
    more = f"\n(the first {SHOWN_WARPS} of its {warps:,} warps)" * (warps > SHOWN_WARPS)
    axes.set_title(f"The lanes of one {block} block{more}", loc="left", fontsize=10)


@cache
def _digit(digit: str) -> Path:
    return TextPath((0, 0), digit, size=1)


def _number(digits: str, x: int, y: int) -> Path:
    """As outlines, centred on a square: sixty ordinary labels would double the time of a redraw."""
    parts = []
    for place, path in enumerate(map(_digit, digits)):
        centred = path.vertices + np.array([DIGIT_WIDTH * (place - len(digits) / 2), -0.36])
        parts.append(Path(centred * EM_IN_SQUARES + np.array([x, y]), path.codes))
    return Path.make_compound_path(*parts)


def _draw_times(axes: Any, length: int, yours: Block) -> list[Any]:
    times = recorded.times_us(length)
    table = [[times.get((x, y), np.nan) for x in SHOWN_SIDES] for y in SHOWN_SIDES]
    edges = np.arange(len(SHOWN_SIDES) + 1) - 0.5
    axes.pcolormesh(edges, edges, np.log(table), cmap="Purples", vmin=np.log(45), vmax=np.log(1e6))
    numbers = [_number(f"{time:.0f}", x, y) for (y, x), time in np.ndenumerate(table) if time > 0]
    axes.add_artist(PathPatch(Path.make_compound_path(*numbers), color="black", linewidth=0))
    axes.set(xlim=edges[[0, -1]], ylim=edges[[0, -1]])
    places = range(len(SHOWN_SIDES))
    axes.set_xticks(places, map(str, SHOWN_SIDES))
    axes.set_yticks(places, map(str, SHOWN_SIDES))
    axes.set(xlabel="block x: threads that share a row", ylabel="block y: rows in a block")
    axes.set_title("Microseconds to sum 32M values", loc="left", fontsize=10)
    shape = recorded.rows_of(length), length
    old, new = (plan_reduction(shape, 1, strategy=name).block for name in ("before", "merged"))
    marks = [
        ("old block", old, "black", ":", 0.56),
        ("merged block", new, ORANGE, "--", 0.48),
        ("yours", yours, RED, "-", 0.4),
    ]
    handles = []
    for name, block, colour, style, reach in marks:
        x, y = np.log2(block)[:, None] + reach * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
        handles += axes.plot(x, y, style, color=colour, linewidth=1.8, label=name, clip_on=False)
    return handles


def _draw(figure: Figure, length: int, block_x: int, block_y: int) -> Caption:
    block = block_x, block_y
    _draw_lanes(figure.add_axes((0.075, 0.34, 0.37, 0.48)), length, block)
    handles = [
        Patch(color=BLUE, label="busy, even row"),
        Patch(color=PALE_BLUE, label="busy, odd row"),
        Line2D([], [], marker="|", color="black", linestyle="", markersize=9, label="a row starts"),
        Line2D([], [], marker="x", color=GREY, linestyle="", label="idle lane"),
        *_draw_times(figure.add_axes((0.535, 0.18, 0.455, 0.74)), length, block),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=2, bbox_to_anchor=(0.06, 0.05))
    if block_x * block_y > MOST_THREADS_A_BLOCK:
        sentence = f"A GPU refuses a block of {block_x * block_y:,} threads: the limit is 1,024."
        return Caption(f"times {recorded.label()}", sentence)
    x = np.ones((block_y, length), np.float32)
    trace = trace_reduction(x, "sum", 1, plan=Plan("last_dim", block, (1, 1, 1)))
    time = recorded.times_us(length).get(block)
    return Caption(
        f"times {recorded.label()}",
        f"This block keeps {trace.lanes - trace.idle_lanes} of its {trace.lanes} lanes busy. Each "
        f"thread loads up to {counted(-(-length // block_x), 'value')}, at a cost of "
        f"{trace.transactions / x.size:.2f} memory transactions for each value. The launch "
        f"{f'took {time:,.0f} µs' if time else 'was not timed'}.",
    )


def explore_blocks() -> Explorer:
    controls = {
        "length": slider("Values in a row", [length for length in LENGTHS if length <= 4096]),
        "block_x": slider("Block x", SHOWN_SIDES),
        "block_y": slider("Block y", SHOWN_SIDES),
    }
    presets = {
        "Rows of 12, before": {"length": 12, "block_x": 8, "block_y": 1},
        "Rows of 12, merged": {"length": 12, "block_x": 8, "block_y": 16},
        "Rows of 33, merged": {"length": 33, "block_x": 32, "block_y": 4},
        "A thread for each long row": {"length": 1024, "block_x": 1, "block_y": 128},
    }
    return Explorer(_draw, 3.7, controls, presets)
