"""The picture of a launch: blocks, their warps, and the lanes that have nothing to do."""

from math import ceil

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, GREY, MODELLED, PALE_BLUE, PALE_GREY, RED, Caption
from companion.hardware.limits import WARP

LENGTHS = [1, 8, 31, 32, 33, 64, 65, 100, 128, 129, 160]
BLOCK_SIZES = [8, 16, 32, 33, 48, 64, 128, 256]
WORKING, PAST_THE_END, NO_THREAD = range(3)


def lanes_of(length: int, threads: int) -> np.ndarray:
    """What each lane does, as [block, warp, lane], when each thread takes one value."""
    blocks, warps = ceil(length / threads), ceil(threads / WARP)
    thread = np.arange(warps * WARP)
    index = np.arange(blocks)[:, None] * threads + thread
    states = np.where(thread >= threads, NO_THREAD, np.where(index < length, WORKING, PAST_THE_END))
    return states.reshape(blocks, warps, WARP)


def _draw(figure: Figure, length: int, threads: int) -> Caption:
    states = lanes_of(length, threads)
    blocks, warps, _ = states.shape
    rows = states.reshape(-1, WARP)
    axes = figure.add_axes((0.09, 0.08, 0.66, 0.76))
    colours = ListedColormap([BLUE, PALE_BLUE, PALE_GREY])
    axes.pcolormesh(rows, cmap=colours, vmin=0, vmax=2, edgecolor="white", linewidth=0.5)
    row, lane = np.nonzero(rows == PAST_THE_END)
    axes.plot(lane + 0.5, row + 0.5, "x", color=RED, markersize=4)
    axes.hlines(np.arange(blocks + 1) * warps, 0, WARP, color="black", linewidth=1)
    named = range(0, blocks, ceil(blocks / 10))
    axes.set_yticks([(block + 0.5) * warps for block in named], [f"block {x}" for x in named])
    axes.set_xticks([0.5, 8.5, 16.5, 24.5, 31.5], ["0", "8", "16", "24", "31"])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(ylim=(max(len(rows), 6) + 0.1, -0.1), frame_on=False)
    axes.set_title("Each row is one warp of 32 lanes", loc="left", fontsize=10)
    figure.legend(
        handles=[
            Patch(color=BLUE, label="thread with a value"),
            Line2D([], [], marker="x", color=RED, linestyle="", label="thread past the end"),
            Patch(facecolor=PALE_GREY, edgecolor=GREY, label="lane with no thread"),
        ],
        loc="upper right",
        bbox_to_anchor=(1, 0.85),
    )
    return Caption(
        MODELLED,
        f"In blocks of {threads} threads, this launch occupies {rows.size} lanes, and the share "
        f"of them with work to do is {length / rows.size:.0%}.",
    )


def explore_threads() -> Explorer:
    controls = {
        "length": slider("Values", LENGTHS),
        "threads": slider("Threads a block", BLOCK_SIZES),
    }
    presets = {
        "A ragged end": {"length": 100, "threads": 64},
        "A perfect fit": {"length": 128, "threads": 64},
        "Tiny blocks": {"length": 64, "threads": 8},
        "One thread too many": {"length": 128, "threads": 33},
    }
    return Explorer(_draw, 2.6, controls, presets)


def _draw_row(figure: Figure, threads: int) -> Caption:
    axes = figure.subplots()
    colours = [BLUE if lane < threads else PALE_GREY for lane in range(WARP)]
    axes.bar(range(WARP), 1, color=colours)
    axes.set_axis_off()
    return Caption(MODELLED, f"Blue squares: {threads}. If that follows the slider, widgets work.")


def try_a_slider() -> Explorer:
    controls = {"threads": slider("Drag me", range(WARP + 1))}
    return Explorer(_draw_row, 0.45, controls, {"A few": {"threads": 4}, "All": {"threads": WARP}})
