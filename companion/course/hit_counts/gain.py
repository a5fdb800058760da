"""What the elision gains: measured on our devices, and modelled on upstream's."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.bench.scatter import WIDE, elision
from companion.course.explorer import Explorer, slider
from companion.course.figures import (
    BLUE,
    GREY,
    MEASURED,
    MODELLED,
    ORANGE,
    STRATEGY_STYLES,
    Caption,
    Picture,
    plain_log_ticks,
    render,
)  # fmt: skip
from companion.course.measure import Results, measured_or_recorded

CHUNK_CELLS = 22_790  # of a float32 row, in upstream's on-chip buffer
WIDTHS = [4**power * 2 for power in range(4, 11)]


def _draw_gain(figure: Figure, results: Results) -> Caption:
    panels = figure.subplots(2, 2, sharex=True).flat
    figure.subplots_adjust(left=0.1, right=0.97, top=0.85, bottom=0.07, hspace=0.45, wspace=0.3)
    figure.suptitle(
        "Speed-up over before (higher is better; lines are 95% intervals)", x=0.02, ha="left"
    )
    for axes, case in zip(panels, results.measurements, strict=True):
        names = ["before", "merged", "tuned", *filter(None, [case.fastest_peer])]
        ratios = [case.ratio("before", name) for name in names]
        gains = [ratio.value for ratio in ratios]
        errors = np.array([(r.value - r.low, r.high - r.value) for r in ratios]).T
        colours = [STRATEGY_STYLES.get(name, STRATEGY_STYLES["library"])[0] for name in names]
        bars = axes.barh([name.split(",")[0] for name in names], gains, xerr=errors, color=colours)
        axes.bar_label(bars, [f"{gain:.2f}×" for gain in gains], padding=3)
        axes.set(ylim=(3.6, -0.6), xticks=[])
        axes.margins(x=0.22)
        axes.set_title(
            case.case if "place" in case.case else f"{case.case}, out of place",
            loc="left",
            fontsize=10,
        )
    gains_text = "; ".join(f"{x.case}, {x.ratio('before', 'merged')}" for x in results.measurements)
    return Caption(results.source, f"The merged code's speed-up over the old: {gains_text}.")


def plot_gain(device: str) -> Picture:
    return render(_draw_gain, 3.4, measured_or_recorded("scatter", elision, device))


def ascend_steps(width: Any, updates: int, bulk: int) -> tuple[Any, Any]:
    """Scalar steps that the patch leaves, and steps that it removes, for one row."""
    scans = np.ceil(width / CHUNK_CELLS) * updates  # each chunk looks at every index
    return 2 * width / bulk + scans + updates, width + updates


def _draw_model(measured: float, figure: Figure, width: int, updates: int, bulk: int) -> Caption:
    axes = figure.subplots()
    figure.subplots_adjust(left=0.08, right=0.66, top=0.95, bottom=0.19)
    widths = np.geomspace(WIDTHS[0], WIDTHS[-1], 200)
    kept, removed = ascend_steps(widths, updates, bulk)
    axes.axhline(1, color=GREY, linewidth=0.8)
    axes.loglog(widths, 1 + removed / kept, color=ORANGE, label="Ascend, modelled")
    kept, removed = ascend_steps(width, updates, bulk)
    axes.plot(width, 1 + removed / kept, "o", color="black", label="your setting")
    wide = WIDE["cpu"]
    label = f"your CPU, {MEASURED},\nwith {wide.updates:,} updates"
    axes.plot(wide.width, measured, "*", color=BLUE, markersize=13, label=label)
    axes.set(xlabel="cells in the row", ylabel="speed-up from the patch")
    plain_log_ticks(axes.yaxis, [1, 2, 5, 10, 20, 50, 100])
    axes.set_xticks(WIDTHS[::2], [f"{cells:,}" for cells in WIDTHS[::2]])
    axes.set_xticks([], minor=True)
    axes.set_ylim(0.8, 150)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return Caption(
        MODELLED,
        f"In this model, the patch removes {removed:,.0f} steps and "
        f"leaves {kept:,.0f}: {1 + removed / kept:.1f}× faster, where your CPU's wide rows gained "
        f"{measured:.1f}×.",
    )


def explore_ascend() -> Explorer:
    def wide_in_place(device: str) -> Any:
        return dict(list(elision(device).items())[:1])

    (case,) = measured_or_recorded("scatter", wide_in_place, "cpu").measurements
    controls = {
        "width": slider("Cells in the row", WIDTHS),
        "updates": slider("Updates", [16, 128, 1024, 8192, 65536]),
        "bulk": slider("Cells a bulk step", [8, 16, 32, 64, 128, 256]),
    }
    presets = {
        "Our wide row": {"width": 131_072, "updates": 1024, "bulk": 64},
        "A very wide row": {"width": WIDTHS[-1], "updates": 128, "bulk": 64},
        "A crowded row": {"width": 2048, "updates": 8192, "bulk": 64},
    }
    draw = partial(_draw_model, case.ratio("before", "merged").value)
    return Explorer(draw, 3.1, controls, presets)
