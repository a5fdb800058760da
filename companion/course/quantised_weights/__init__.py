"""Lesson 11, quantised weights: what its notebook calls."""

from collections.abc import Sequence
from typing import Any

from companion.course import reading, recording
from companion.course.cells import Patches
from companion.course.quantised_weights import kernels
from companion.course.quantised_weights.blocks import explore_block
from companion.course.quantised_weights.lookups import explore_lookup
from companion.course.quantised_weights.tables import (
    LESSON,
    compare,
    counts,
    formats,
    timings,
    wrong_words,
)
from companion.course.reading import Diff, Markdown, checklist
from companion.emulator import Run

__all__ = [
    "checklist",
    "compare",
    "counts",
    "diff",
    "explore_block",
    "explore_lookup",
    "formats",
    "listing",
    "review",
    "run",
    "suspects",
    "timings",
    "transcript",
    "wrong_words",
]


def listing(version: str = "merged") -> Diff:
    return kernels.cell_of(version).listing()


def diff() -> Diff:
    return kernels.VERSIONS["before"].diff(kernels.MERGED, "before → merged", context=1)


def run(version: str, words: Sequence[Any], table_offset: int = 0) -> Run:
    """`look_up` alone, with its table that many bytes past an aligned address."""
    return kernels.look_up(version, kernels.as_words(words), table_offset).run


def suspects() -> Patches:
    return Patches(kernels.MERGED, kernels.SUSPECTS)


def transcript(*runs: str) -> recording.Transcript:
    return recording.transcript(LESSON, *runs)


def review() -> Markdown:
    return reading.review("quantised-weights")
