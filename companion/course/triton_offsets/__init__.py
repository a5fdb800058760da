"""Lesson 10, Triton offsets: what its notebook calls."""

from typing import Any

from companion.course import reading, recording
from companion.course.cells import Cell, Patches
from companion.course.reading import Diff, Markdown
from companion.course.triton_offsets import kernels
from companion.course.triton_offsets.assembly import batch_multiplications
from companion.course.triton_offsets.evidence import LESSON, plain_runs, timings
from companion.course.triton_offsets.lazy_memory import untouched
from companion.course.triton_offsets.masks import explore_masks
from companion.course.triton_offsets.wrapping import explore_offsets
from companion.kernels.arguments import choose

__all__ = [
    "diff",
    "explore_masks",
    "explore_offsets",
    "kernel",
    "listing",
    "multiplications",
    "plain_runs",
    "review",
    "sanitizer",
    "suspects",
    "timings",
    "untouched",
]


def diff() -> Diff:
    return kernels.BEFORE.diff(kernels.MERGED, "before → merged")


def listing(name: str) -> Diff:
    return choose("name", name, {"rms_norm": kernels.RMS_NORM, "merged": kernels.MERGED}).listing()


def _cell(version: str) -> Cell:
    cells = kernels.VERSIONS | {title[0]: cell for title, cell in kernels.SUSPECTS.items()}
    return choose("version", version, cells)


def kernel(version: str) -> Any:
    """One of the three versions of `gram`, or a suspect by its letter."""
    return _cell(version).load()


def multiplications(version: str) -> list[str]:
    return batch_multiplications(_cell(version))


def suspects() -> Patches:
    return Patches(kernels.MERGED, kernels.SUSPECTS)


def sanitizer(*runs: str) -> recording.Transcript:
    return recording.transcript(LESSON, *runs)


def review() -> Markdown:
    return reading.review("triton-offsets")
