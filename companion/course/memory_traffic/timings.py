"""Pictures of lesson 09's recorded times."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from companion.course.figures import BLUE, STRATEGY_STYLES, Caption, Picture, render
from companion.course.memory_traffic.kernels import Shape
from companion.course.memory_traffic.on_a_gpu import BATCH, LARGE, TINY
from companion.course.memory_traffic.tables import LESSON
from companion.course.recording import label, recorded

_COLOURS = {name: colour for name, (colour, _) in STRATEGY_STYLES.items()}
_COLOURS |= dict.fromkeys(["PyTorch", "plain copy"], _COLOURS["library"])


def median_us(version: str, shape: Shape) -> float:
    return float(np.median(recorded(LESSON)["times_us"][str(shape)][version]))


def _draw_bars(figure: Figure, versions: Sequence[str], shapes: Sequence[Shape]) -> str:
    """Gives a sentence on the spread."""
    recording, spreads = recorded(LESSON), []
    panels = figure.subplots(1, len(shapes), sharey=True)
    figure.subplots_adjust(left=0.12, right=0.98, top=0.88, bottom=0.24, wspace=0.18)
    for axes, shape in zip(panels, shapes, strict=True):
        times = np.array([recording["times_us"][str(shape)][version] for version in versions])
        medians, wrong_runs = np.median(times, axis=1), recording["wrong runs"].get(str(shape), {})
        spreads.append((np.ptp(times, axis=1) / medians).max())
        bars = axes.barh(versions, medians, color=[_COLOURS.get(x, BLUE) for x in versions])
        texts = [
            f"{time_us:.{1 if time_us < 100 else 0}f}" + " (wrong)" * bool(wrong_runs.get(x))
            for x, time_us in zip(versions, medians, strict=True)
        ]
        axes.bar_label(bars, texts, padding=3)
        axes.set(xlim=(0, 1.25 * medians.max()), xlabel="µs (lower is better)")
        axes.set_title(str(shape), loc="left", size=10)
    panels[0].invert_yaxis()
    return f"Each bar is a median of rounds that differ by at most {max(spreads):.1%}."


def _draw_versions(figure: Figure) -> Caption:
    versions = ["before", "unpadded", "merged", "swizzled", "PyTorch", "plain copy"]
    spread = _draw_bars(figure, versions, [LARGE, BATCH, TINY])
    large, tiny = (median_us("before", x) / median_us("merged", x) for x in (LARGE, TINY))
    return Caption(
        label(LESSON),
        f"The merged kernel is {large:.1f} times as fast as the old one on a large matrix, and "
        f"takes {1 / tiny:.0f} times as long on tiny ones. {spread}",
    )


def _draw_fixes(figure: Figure) -> Caption:
    fixes = ["barrier", "second tile", "one turn"]
    spread = _draw_bars(figure, ["merged", *fixes, "plain copy"], [LARGE, BATCH, TINY])
    changes = (f"{x} {median_us(x, BATCH) / median_us('merged', BATCH) - 1:+.0%}" for x in fixes)
    return Caption(
        label(LESSON), f"On {BATCH}, each fix changes the time by: {', '.join(changes)}. {spread}"
    )


def plot_versions() -> Picture:
    return render(_draw_versions, 3.0)


def plot_fixes() -> Picture:
    return render(_draw_fixes, 2.8)
