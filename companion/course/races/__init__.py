"""Lesson 08, races: what its notebook calls."""

from typing import Any

from companion.course import reading, recording
from companion.course.cells import Patches
from companion.course.races import kernels
from companion.course.races.kernels import reference
from companion.course.races.stretches import explore_barriers
from companion.course.races.timeline import explore_schedules
from companion.course.races.timings import plot_fixes, wrong_runs
from companion.course.reading import Diff, Markdown

__all__ = [
    "diff",
    "explore_barriers",
    "explore_schedules",
    "kernel",
    "listing",
    "plot_fixes",
    "reference",
    "review",
    "sanitizer",
    "staged",
    "suspects",
    "wrong_runs",
]


def diff() -> Diff:
    return kernels.BEFORE.diff(kernels.MERGED, "before → second buffer")


def listing() -> Diff:
    return kernels.BEFORE.listing()


def kernel(version: str, threads: int = 128) -> Any:
    """One of the three versions, or a suspect by its letter."""
    cells = kernels.VERSIONS | {title[0]: cell for title, cell in kernels.SUSPECTS.items()}
    if version not in cells:
        raise ValueError(f"version is {version!r}; it must be one of {', '.join(map(repr, cells))}")
    if threads not in kernels.THREADS:
        raise ValueError(f"threads is {threads!r}; it must be one of {kernels.THREADS}")
    return cells[version].load(f"group_norm<{threads}>")


def staged(buffers: int) -> Any:
    return kernels.STAGED.load(f"staged<{buffers}>")


def suspects() -> Patches:
    return Patches(kernels.BEFORE, kernels.SUSPECTS)


def sanitizer(*runs: str) -> recording.Transcript:
    return recording.transcript("races", *runs)


def review() -> Markdown:
    return reading.review("races")
