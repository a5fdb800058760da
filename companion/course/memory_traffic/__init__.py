"""Lesson 09, memory traffic: what its notebook calls."""

from typing import Any

from companion.course import reading, recording
from companion.course.cells import Cell, Patches
from companion.course.memory_traffic import kernels
from companion.course.memory_traffic.banks import explore_banks
from companion.course.memory_traffic.probes import probe
from companion.course.memory_traffic.sectors import explore_sectors
from companion.course.memory_traffic.tables import LESSON, against_ncu, counts, wrong_runs
from companion.course.memory_traffic.timings import plot_fixes, plot_versions
from companion.course.reading import Diff, Markdown
from companion.emulator import Run

__all__ = [
    "against_ncu",
    "counts",
    "explore_banks",
    "explore_sectors",
    "fixes",
    "kernel",
    "listing",
    "plot_fixes",
    "plot_versions",
    "probe",
    "review",
    "run",
    "suspects",
    "transcript",
    "wrong_runs",
]


def _cell(version: str) -> Cell:
    if version not in kernels.CELLS:
        known = ", ".join(map(repr, kernels.CELLS))
        raise ValueError(f"version is {version!r}; it must be one of {known}")
    return kernels.CELLS[version]


def listing(version: str = "merged") -> Diff:
    return _cell(version).listing()


def kernel(version: str) -> Any:
    """A version by its name, or a suspect by its letter."""
    return _cell(version).load()


def run(version: str, shape: tuple[int, int, int], **options: Any) -> Run:
    """Launch it on (matrices, rows, cols), with the grid that it needs."""
    _cell(version)
    return kernels.trial(version, kernels.as_shape(shape), **options).run


def suspects() -> Patches:
    return Patches(kernels.TILED, kernels.SUSPECTS)


def fixes() -> Patches:
    names = "barrier", "second tile", "one turn"
    return Patches(kernels.TILED, {name: kernels.VERSIONS[name] for name in names})


def transcript(*runs: str) -> recording.Transcript:
    return recording.transcript(LESSON, *runs)


def review() -> Markdown:
    return reading.review("memory-traffic")
