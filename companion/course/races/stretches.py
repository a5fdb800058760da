"""The picture of every schedule at once: what is done to each slot between two barriers."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, PALE_GREY, RED, Caption
from companion.course.races import kernels
from companion.course.races.schedules import slots_of
from companion.emulator import Run

SLOTS, OFFSETS = 64, [0, 1, 2, 3, 4, 8, 16, 31, 32]
WRITTEN, READ = 1, 2  # as bits
_PLACES = {f"after line {line}" if line else "none": line for line in kernels.MOVABLE_WITH_BARRIER}
_MARKS: dict[int, dict[str, Any]] = {
    WRITTEN: {"marker": "v", "color": "black", "label": "only written"},
    READ: {"marker": "o", "color": BLUE, "label": "only read"},
    WRITTEN | READ: {"marker": "X", "color": RED, "markersize": 9, "label": "both: a race"},
}


@cache
def _run(threads: int, offset: int, barrier: str) -> Run:
    cell = kernels.MOVABLE_WITH_BARRIER[_PLACES[barrier]]
    return kernels.trial(cell, threads, threads, offset, trace=True).run


def stretches_of(run: Run) -> tuple[np.ndarray, list[int]]:
    """What was done, as [stretch, slot], and the lines of the barriers between the stretches."""
    done, barriers = [np.zeros(SLOTS, int)], []
    for event in run.trace or []:
        if event.action == "barrier":
            done.append(np.zeros(SLOTS, int))
            barriers.append(event.line.number)
        elif event.is_shared:
            done[-1][slots_of(event)] |= WRITTEN if event.action == "write" else READ
    return np.array(done), barriers


def _draw(figure: Figure, threads: int, offset: int, barrier: str) -> Caption:
    run = _run(threads, offset, barrier)
    done, barriers = stretches_of(run)
    width = next(size for size in (16, 40, SLOTS) if not done[:, size:].any())
    axes = figure.add_axes((0.17, 0.2, 0.81, 0.6))
    shown = np.zeros((len(done), width))
    axes.pcolormesh(shown, cmap=ListedColormap([PALE_GREY]), edgecolor="white", linewidth=0.5)
    for state, look in _MARKS.items():
        rows, slots = np.nonzero(done == state)
        axes.plot(slots + 0.5, rows + 0.5, linestyle="", **look)
    between = np.arange(1, len(done))
    axes.hlines(between, 0, width, color="black", linewidth=2)
    axes.set_yticks(between, [f"barrier, line {line}" for line in barriers])
    named = range(0, width, 2 if width == 16 else 4)
    axes.set_xticks([slot + 0.5 for slot in named], [str(slot) for slot in named])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(ylim=(len(done), 0), frame_on=False)
    axes.set_title("A column for each slot, with time going down", loc="left", fontsize=10)
    marks = [Line2D([], [], linestyle="", **look) for look in _MARKS.values()]
    figure.legend(handles=marks, loc="lower left", bbox_to_anchor=(0.15, 0.02), ncols=3)
    contested = np.count_nonzero((done == WRITTEN | READ).any(axis=0))
    return Caption(
        EMULATED,
        f"Slots that are read and written with no barrier between: {contested}. The emulator "
        f"reports {'a race' if run.findings else 'nothing'}, and each thread passes "
        f"{len(barriers)} barriers.",
    )


def explore_barriers() -> Explorer:
    controls = {
        "barrier": menu("Extra barrier", list(_PLACES)),
        "threads": menu("Threads", kernels.DRAWN_THREADS),
        "offset": slider("Move slots by", OFFSETS),
    }
    presets = {
        "Before": {"barrier": "none", "threads": 128, "offset": 0},
        "A barrier too soon": {"barrier": "after line 15", "threads": 128, "offset": 0},
        "A small step": {"barrier": "none", "threads": 128, "offset": 2},
        "The merged fix": {"barrier": "none", "threads": 1024, "offset": 32},
    }
    return Explorer(_draw, 2.3, controls, presets)
