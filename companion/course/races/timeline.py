"""The picture of one schedule: four warps on a timeline, above what the slots hold."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from companion.course.explorer import Explorer, menu
from companion.course.figures import BLUE, EMULATED, GREY, ORANGE, PALE_BLUE, RED, Caption
from companion.course.races import kernels, schedules
from companion.course.races.schedules import Step

THREADS, LENGTH, WARPS = 128, 300, range(4)
NOBODY = "no warp"
_CHOICES = {NOBODY: [], **{f"warp {warp}": [warp] for warp in WARPS}}
_MARKS: dict[str, dict[str, Any]] = {
    "write": {"marker": "v", "color": "black", "markersize": 8, "label": "writes its slot"},
    "read": {"marker": "o", "color": BLUE, "markersize": 8, "label": "reads all the slots"},
    "misled": {"marker": "X", "color": RED, "markersize": 12, "label": "reads the wrong sum"},
    "other": {"marker": "s", "color": GREY, "markersize": 4, "label": "loops over the group"},
}
_SUMS: list[dict[str, Any]] = [
    {"facecolor": PALE_BLUE, "edgecolor": BLUE, "label": "part of the total"},
    {"facecolor": "white", "edgecolor": ORANGE, "hatch": "////", "label": "part of the squares"},
]


@cache
def _trial(version: str, ahead: str, behind: str) -> kernels.Trial:
    """A warp that is chosen as both is held up."""
    last = _CHOICES[behind]
    first = [warp for warp in _CHOICES[ahead] if warp not in last]
    order = [first, [warp for warp in WARPS if warp not in first + last], last]
    return kernels.trial(kernels.VERSIONS[version], THREADS, LENGTH, order=order, trace=True)


def _draw_warps(axes: Any, steps: list[Step]) -> None:
    places: dict[str, list[tuple[int, int]]] = {kind: [] for kind in _MARKS}
    for time, step in enumerate(steps):
        if step.action == "barrier":
            axes.axvline(time, color="black", linewidth=2.5)
            continue
        for warp in step.warps:
            places["misled" if warp in step.misled else step.action].append((time, warp))
    axes.hlines(WARPS, -0.5, len(steps) - 0.5, color=GREY, linewidth=0.5)
    for kind, points in places.items():
        axes.plot(*np.reshape(points, (-1, 2)).T, linestyle="", **_MARKS[kind])
    axes.set_xticks(range(len(steps)), [step.line for step in steps], fontsize=8)
    axes.set_yticks(WARPS, [f"warp {warp}" for warp in WARPS])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(xlim=(-0.5, len(steps) - 0.5), ylim=(3.5, -0.5), frame_on=False)
    axes.set_title(
        "The line that runs at each step, with time going right", loc="left", fontsize=10
    )


def _draw_slots(axes: Any, steps: list[Step]) -> None:
    slots = sorted(steps[-1].held)
    for which, look in enumerate(_SUMS):
        bars = []
        for row, slot in enumerate(slots):
            times = [time for time, step in enumerate(steps) if step.held.get(slot) == which]
            bars += [(row, len(times), times[0])] if times else []
        rows, widths, starts = zip(*bars, strict=True)
        axes.barh(rows, widths, 0.7, starts, **look)
    axes.set_yticks(range(len(slots)), [f"slots[{slot}]" for slot in slots], fontsize=8)
    axes.tick_params(length=0)
    axes.set(
        xlim=(-0.5, len(steps) - 0.5), ylim=(len(slots) - 0.5, -0.5), xticks=[], frame_on=False
    )


def _readout(trial: kernels.Trial, misled: list[int]) -> str:
    verdict = "reports a race" if trial.run.findings else "reports nothing"
    if not misled:
        return f"Every warp reads the sum that it expects, so `y` is right. The emulator {verdict}."
    error = np.abs(trial.y - kernels.reference(trial.x)).max()
    return (
        f"A slot is overwritten before {schedules.in_words(misled)} can read it, so `y` is wrong "
        f"by up to {error:.2f}. The emulator {verdict}."
    )


def _draw(figure: Figure, version: str, ahead: str, behind: str) -> Caption:
    trial = _trial(version, ahead, behind)
    steps = list(schedules.steps(trial.run.trace or []))
    _draw_warps(figure.add_axes((0.09, 0.45, 0.64, 0.4)), steps)
    _draw_slots(figure.add_axes((0.09, 0.07, 0.64, 0.34)), steps)
    barrier = Line2D([], [], marker="|", color="black", markersize=12, mew=2.5, label="barrier")
    marks = [*(Line2D([], [], **look) for look in _MARKS.values()), barrier]
    for mark in marks:
        mark.set_linestyle("")
    figure.legend(handles=marks, loc="upper left", bbox_to_anchor=(0.74, 0.87))
    sums = [Patch(**look) for look in _SUMS]
    figure.legend(handles=sums, loc="upper left", bbox_to_anchor=(0.74, 0.38))
    return Caption(EMULATED, _readout(trial, schedules.misled_warps(trial.run.trace or [])))


def explore_schedules() -> Explorer:
    controls = {
        "version": menu("Kernel", list(kernels.VERSIONS)),
        "ahead": menu("Runs ahead", list(_CHOICES)),
        "behind": menu("Is held up", list(_CHOICES)),
    }
    presets = {
        "All in step": {"version": "before", "ahead": NOBODY, "behind": NOBODY},
        "One late warp": {"version": "before", "ahead": NOBODY, "behind": "warp 3"},
        "One early warp": {"version": "before", "ahead": "warp 0", "behind": NOBODY},
        "Late, with the fix": {"version": "second buffer", "ahead": NOBODY, "behind": "warp 3"},
    }
    return Explorer(_draw, 3.4, controls, presets)
