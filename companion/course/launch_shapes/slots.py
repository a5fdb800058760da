"""The picture of the shared slots that a block writes and reads, as it combines its warps."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from companion import Plan, trace_reduction
from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, MODELLED, ORANGE, PALE_GREY, RED, Caption
from companion.hardware.limits import WARP

SHOWN_SLOTS = 64
_LOOKS: dict[str, Any] = {
    "written": {"facecolor": ORANGE, "hatch": ".."},
    "read and used": {"facecolor": BLUE},
    "read and ignored": {"facecolor": PALE_GREY},
    "outside the array": {"facecolor": "white", "hatch": "xxxx", "edgecolor": RED},
}


def _draw(figure: Figure, block_x: int, block_y: int, size: int) -> Caption:
    plan = Plan("last_dim", (block_x, block_y), (1, 1, 1))
    trace = trace_reduction(np.ones((block_y, block_x), np.float32), "sum", 1, plan=plan)
    axes = figure.add_axes((0.13, 0.27, 0.85, 0.62))

    def strip(y: int, slots: Any, look: str) -> None:
        for name, outside in (look, False), ("outside the array", True):
            spans = [(slot - 0.5, 1) for slot in slots if (slot >= size) == outside]
            axes.broken_barh(
                spans, (y - 0.4, 0.8), **{"edgecolor": "#555"} | _LOOKS[name], linewidth=0.5
            )

    strip(0, trace.slots_written, "written")
    warps = block_x // WARP
    for row in range(block_y if trace.slots_read else 0):
        first = row * warps
        strip(row + 1, range(first, first + warps), "read and used")
        strip(row + 1, range(first + warps, first + WARP), "read and ignored")
    axes.axvline(size - 0.5, color="black")
    axes.text(
        size - 0.5,
        1.02,
        "the array ends",
        ha="right" if size > 8 else "left",
        transform=axes.get_xaxis_transform(),
    )
    axes.set_yticks(range(block_y + 1), ["writes", *(f"row {row} reads" for row in range(block_y))])
    axes.set_xticks([*range(0, SHOWN_SLOTS, 8), SHOWN_SLOTS - 1])
    axes.set(xlim=(-0.7, SHOWN_SLOTS), ylim=(max(block_y, 3) + 0.6, -0.6), xlabel="slot")
    handles = [Patch(**{"edgecolor": "#555"} | look, label=name) for name, look in _LOOKS.items()]
    figure.legend(handles=handles, loc="lower left", ncols=4, bbox_to_anchor=(0.11, 0))
    if not trace.slots_read:
        return Caption(MODELLED, "A row within one warp needs only shuffles, and touches no slot.")
    outside = sum(slot >= size for slot in trace.slots_read)
    return Caption(
        MODELLED,
        f"A ({block_x}, {block_y}) block writes {len(trace.slots_written)} slots and reads "
        f"{len(trace.slots_read)}, of which {outside or 'none'} are outside an array of {size}.",
    )


def explore_slots() -> Explorer:
    controls = {
        "block_x": slider("Block x", [32, 64, 128]),
        "block_y": slider("Block y", [1, 2, 4, 8]),
        "size": slider("Slots", [4, 32, 34, 64]),
    }
    presets = {
        "The widest block": {"block_x": 128, "block_y": 1, "size": 32},
        "Rows of 100, before": {"block_x": 64, "block_y": 1, "size": 32},
        "Two rows, the old array": {"block_x": 64, "block_y": 2, "size": 32},
        "Rows of 100, merged": {"block_x": 64, "block_y": 2, "size": 64},
    }
    return Explorer(_draw, 2.9, controls, presets)
