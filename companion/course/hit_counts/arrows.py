"""The picture of one row: its updates, its counters, and the bytes that each moves."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from companion import counter_traffic, scatter_reduce
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import (
    BLUE,
    GREY,
    MODELLED,
    ORANGE,
    PALE_BLUE,
    PALE_GREY,
    RED,
    Caption,
)
from companion.course.hit_counts.patches import never_counts

ROW = np.array([9, 1, 6, 2, 8, 3, 5, 4], np.float32)
INDEX, SRC = [2, 0, 2, 5, 2], [4, 3, 1, 7, 5]
WIDTHS = [8, 16, 32, 64, 256, 1024, 4096]
UPDATE_BYTES = 8 + 4 + 2 * 4  # its index, its value, and the cell read and written
NO_COUNTS = "never count"
_CELL: Any = {"facecolor": PALE_BLUE, "edgecolor": "#555"}
_COUNTER: Any = {"facecolor": "#FBE3B0", "edgecolor": "#555"}
_WRONG: Any = {"facecolor": "white", "edgecolor": RED, "linewidth": 2}


def _boxes(
    axes: Any, y: float, name: str, texts: list[str], looks: list[Any], left: float = 0
) -> None:
    axes.text(-0.7, y, name, ha="right", va="center")
    for x, (text, look) in enumerate(zip(texts, looks, strict=True)):
        axes.add_patch(
            Rectangle((left + x - 0.5, y - 0.33), 1, 0.66, **look, zorder=1 + (look is _WRONG))
        )
        axes.text(left + x, y, text, ha="center", va="center", fontsize=9)


def _draw(figure: Figure, kernel: str, reduce: str, self_is: str, width: int) -> Caption:
    include_self = self_is == "included"
    got = want = scatter_reduce(ROW, 0, INDEX, SRC, reduce, include_self=include_self)
    moved: tuple[int, ...] = 0, 0, 0
    if kernel == NO_COUNTS:
        got = never_counts(ROW, INDEX, SRC, reduce, include_self)
    else:
        how: Any = {"include_self": include_self, "strategy": kernel}
        moved = counter_traffic((width,), 0, (len(INDEX),), reduce, **how)
    wrong = ~np.isclose(got, want)

    axes = figure.add_axes((0.0, 0.13, 0.6, 0.85), xlim=(-2.4, 9.6), ylim=(4.4, -0.5))
    axes.set_axis_off()
    plain = {"facecolor": PALE_GREY, "edgecolor": "#555"}
    _boxes(axes, 0, "src", [f"{x:g}" for x in SRC], [plain] * len(SRC), left=1)
    for j, cell in enumerate(INDEX):
        axes.annotate(
            "", (cell, 1.45), (j + 1, 0.35), arrowprops={"arrowstyle": "->", "color": GREY}
        )
    _boxes(axes, 1.8, "row", [f"{x:g}" for x in ROW], [_CELL] * len(ROW))
    if sum(moved):
        counts = np.bincount(INDEX, minlength=len(ROW))
        _boxes(axes, 2.8, "counts", [*map(str, counts)], [_COUNTER] * len(ROW))
    else:
        axes.text(3.5, 2.8, "no counters", ha="center", va="center", style="italic", color=GREY)
    results = [f"{x:.3g}" + "✗" * int(bad) for x, bad in zip(got, wrong, strict=True)]
    _boxes(axes, 3.8, "result", results, [_WRONG if bad else _CELL for bad in wrong])
    if width > len(ROW):
        axes.text(7.65, 1.8, f"+{width - len(ROW):,}\nmore", va="center", fontsize=8)

    work = UPDATE_BYTES * len(INDEX)
    bars = figure.add_axes((0.71, 0.3, 0.26, 0.62))
    names, sizes = ["the updates", "zeroing", "counting", "dividing"], [work, *moved]
    drawn = bars.barh(names, sizes, color=[BLUE, ORANGE, ORANGE, ORANGE])
    bars.bar_label(drawn, [f"{size:,}" for size in sizes], padding=3)
    bars.set(xlim=(0, 1.35 * max(sizes)), ylim=(3.6, -0.6), xlabel="bytes moved")
    handles = [
        Patch(**_CELL, label="cells"),
        Patch(**_COUNTER, label="counters"),
        Patch(**_WRONG, label="✗ wrong"),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=3, bbox_to_anchor=(0.1, 0))
    verdict = f"wrong in {wrong.sum()} of the cells" if wrong.any() else "right"
    return Caption(
        MODELLED,
        f"The counters move {sum(moved):,} bytes beside the updates' {work}, and the result is "
        f"{verdict}.",
    )


def explore_counters() -> Explorer:
    controls = {
        "kernel": menu("Kernel", ["before", "merged", NO_COUNTS]),
        "reduce": menu("Reduction", ["sum", "amax", "mean"]),
        "self_is": menu("Self is", ["included", "left out"]),
        "width": slider("Cells in the row", WIDTHS),
    }
    start = {"kernel": "before", "reduce": "sum", "self_is": "included", "width": 8}
    presets = {
        "A short row": start,
        "A wide row": start | {"width": 1024},
        "The same, merged": start | {"width": 1024, "kernel": "merged"},
        "A mean with no counters": start | {"kernel": NO_COUNTS, "reduce": "mean"},
    }
    return Explorer(_draw, 3.1, controls, presets)
