"""Showing lesson 08's recording."""

import numpy as np
from matplotlib.figure import Figure

from companion.course.figures import BLUE, ORANGE, Caption, Picture, render
from companion.course.races.on_a_gpu import RUNS
from companion.course.reading import Markdown, table
from companion.course.recording import label, recorded

_FIXES = {"barrier": (BLUE, ""), "second buffer": (ORANGE, "//")}


def wrong_runs(held_up: bool = False) -> Markdown:
    counts = recorded("races")["wrong runs, held up" if held_up else "wrong runs"]
    head = "Kernel, with warp 3 held up" if held_up else "Launch of the old kernel"
    rows = [(name, str(count)) for name, count in counts.items()]
    return table([head, f"Wrong runs in {RUNS:,}"], rows, label("races"))


def _draw(figure: Figure) -> Caption:
    recording = recorded("races")
    cases = {f"group_norm\n{name}": times for name, times in recording["times_us"].items()}
    cases["staged\ntiles of 24 KB"] = recording["staged times_us"]
    medians = np.array([[np.median(times[fix]) for fix in _FIXES] for times in cases.values()])
    relative = medians / medians.min(axis=1, keepdims=True)
    axes = figure.add_axes((0.28, 0.2, 0.7, 0.68))
    for column, (fix, (colour, hatch)) in enumerate(_FIXES.items()):
        places = np.arange(len(cases)) + 0.38 * column - 0.19
        bars = axes.barh(places, relative[:, column], 0.36, color=colour, hatch=hatch, label=fix)
        figures = zip(relative[:, column], medians[:, column], strict=True)
        axes.bar_label(bars, [f"{x:.3f}×, {time_us:.0f} µs" for x, time_us in figures], padding=3)
    axes.set_yticks(range(len(cases)), list(cases))
    axes.set(xlim=(0, 1.65), xlabel="Time, over that of the faster fix")
    axes.invert_yaxis()
    figure.legend(loc="upper right", ncols=2)
    spread = max(np.ptp(x[fix]) / np.median(x[fix]) for x in cases.values() for fix in _FIXES)
    return Caption(
        label("races"),
        f"In group_norm the barrier costs at most {relative[:-1, 0].max() - 1:.1%}. With large "
        f"tiles the second buffer costs {relative[-1, 1] - 1:.0%}. Each bar is a median of rounds "
        f"that differ by at most {spread:.1%}.",
    )


def plot_fixes() -> Picture:
    return render(_draw, 3.2)
