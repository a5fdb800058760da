"""The picture of a matrix above its flat buffer, with a kernel's stores traced on both."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from companion.course.explorer import Explorer, menu, slider
from companion.course.feedback import Feedback, not_attempted, not_yet
from companion.course.figures import BLUE, MODELLED, PALE_BLUE, PALE_GREY, RED, Caption
from companion.course.guard import guarded, is_stub
from companion.course.strided_gemm.trial import Case, Trial

ROWS, COLUMNS, GAPS = range(1, 5), range(1, 7), range(5)
DENSE_ONLY, STRIDED, LEARNERS = "offset = i*N + j", "offset = i*ldc + j", "your kernel"
PRESETS = {
    "The dense test": {"m": 3, "n": 4, "gap": 0},
    "A GRU's first band": {"m": 3, "n": 4, "gap": 2},
    "A narrow band": {"m": 4, "n": 2, "gap": 4},
}
_BAND: Any = {"facecolor": PALE_BLUE, "edgecolor": "#555", "linewidth": 0.6}
_GAP: Any = {"facecolor": PALE_GREY, "edgecolor": "#AAA", "linewidth": 0.6, "hatch": "///"}
_INSIDE: Any = {"marker": "o", "color": BLUE, "linestyle": ""}
_STRAY: Any = {"marker": "X", "color": RED, "linestyle": ""}

Trace = tuple[list[int], str]  # offsets stored to, and the error that ended the run, if any
Traces = dict[tuple[int, int, int], Trace]


def _trace_everywhere(kernel: Callable[..., object]) -> Traces:
    """Every setting at once, so that no slider has to wait for a child process."""
    traces = {}
    for m, n, gap in itertools.product(ROWS, COLUMNS, GAPS):
        trial, problem = Trial(Case(m=m, n=n, k=2, ldc=n + gap)), ""
        try:
            trial.run(kernel)
        except Exception as error:
            problem = f" Then it raises `{type(error).__name__}: {error}`."
        traces[m, n, gap] = trial.stores, problem
    return traces


def _draw_cells(axes: Any, corners: np.ndarray, in_band: np.ndarray, stored: np.ndarray) -> None:
    for chosen, look in (in_band, _BAND), (~in_band, _GAP):
        axes.add_collection(
            PatchCollection([Rectangle(xy, 1, 1) for xy in corners[chosen]], **look)
        )
    for chosen, look in (stored & in_band, _INSIDE), (stored & ~in_band, _STRAY):
        axes.plot(*(corners[chosen] + (0.5, 0.6)).T, markersize=9, **look)
    axes.set_axis_off()


def _draw(
    learners: Traces | None, figure: Figure, kernel: str, m: int, n: int, gap: int
) -> Caption:
    ldc = n + gap
    if learners and kernel == LEARNERS:
        stores, problem = learners[m, n, gap]
    else:
        step = n if kernel == DENSE_ONLY else ldc
        stores, problem = [i * step + j for i in range(m) for j in range(n)], ""
    offsets = np.arange((m - 1) * ldc + n)
    in_band, stored = offsets % ldc < n, np.isin(offsets, stores)

    grid = figure.add_axes((0.02, 0.33, 0.56, 0.57), xlim=(-0.05, 10.05), ylim=(4.05, -0.05))
    _draw_cells(grid, np.column_stack([offsets % ldc, offsets // ldc]), in_band, stored)
    for offset in offsets:
        grid.text(offset % ldc + 0.07, offset // ldc + 0.08, str(offset), va="top", fontsize=8)
    figure.text(
        0.02, 0.93, f"From C's first value to its last, in rows of ldc = {ldc}, with offsets"
    )

    line = figure.add_axes(
        (0.02, 0.05, 0.96, 0.17), xlim=(-0.1, max(m * ldc, 22) + 0.1), ylim=(1.8, -0.05)
    )
    _draw_cells(line, np.column_stack([offsets, 0 * offsets]), in_band, stored)
    for row in range(m):
        line.text(row * ldc + 0.5, 1.15, str(row * ldc), ha="center", va="top", fontsize=8)
    figure.text(0.02, 0.24, "The same memory as it really is: one line")
    figure.legend(
        handles=[
            Patch(**_BAND, label=f"C, with N = {n}"),
            Patch(**_GAP, label="gap: another gate's values"),
            Line2D([], [], **_INSIDE, markersize=9, label="stored to, inside C"),
            Line2D([], [], **_STRAY, markersize=9, label="stored to, outside C"),
        ],
        loc="upper right",
        bbox_to_anchor=(0.95, 0.9),
    )
    strays, missed = (stored & ~in_band).sum(), (in_band & ~stored).sum()
    outcome = f"overwrites {strays} of the neighbour's values and misses {missed} of C's"
    if not strays and not missed:
        outcome = f"stores to all {m * n} of C's values and to nothing else"
    return Caption(MODELLED, f"With N = {n} and ldc = {ldc}, this kernel {outcome}.{problem}")


def explore_stores(kernel: Any = None) -> Explorer | Feedback:
    """Where two ways of computing an offset put their stores, or where `kernel` puts its own."""
    learners, kernels, presets = None, [DENSE_ONLY, STRIDED], PRESETS
    if kernel is not None:
        if is_stub(kernel):
            return not_attempted("Write `strided_gemm` above, and its stores will be drawn here.")
        outcome = guarded(_trace_everywhere, kernel)
        if outcome.problem:
            return not_yet(outcome.problem)
        learners, kernels = outcome.value, [LEARNERS, *kernels]
        presets = dict(sorted(PRESETS.items(), key=lambda preset: preset[1]["gap"] == 0))
    controls = {
        "kernel": menu("Kernel", kernels),
        "m": slider("Rows, M", ROWS),
        "n": slider("Columns, N", COLUMNS),
        "gap": slider("Gap, ldc − N", GAPS),
    }
    return Explorer(partial(_draw, learners), 3.3, controls, presets)
