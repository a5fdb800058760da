"""Lesson 12, attention: what its notebook calls."""

from collections.abc import Sequence

from companion.course import reading, recording
from companion.course.attention import grading, inputs, kernels, tables
from companion.course.attention.fragments import explore_fragments
from companion.course.attention.ranges import explore_range
from companion.course.attention.tables import LESSON, errors, plain_runs, timings
from companion.course.attention.tiles import explore_tiles
from companion.course.cells import Patches
from companion.course.reading import Diff, Markdown

__all__ = [
    "average",
    "compare",
    "diff",
    "errors",
    "explore_fragments",
    "explore_range",
    "explore_tiles",
    "plain_runs",
    "review",
    "suspects",
    "timings",
    "transcript",
]


def diff() -> Diff:
    return kernels.BEFORE.diff(kernels.MERGED, "before → merged")


def average(keys: int, value: float) -> Markdown:
    """What the old and the merged kernel make of equal scores and equal values."""
    keys, value = grading.as_level((keys, value))
    title = f"{keys:,} values of {value:g}"
    return tables.results(title, inputs.level(keys, value), ["before", "merged"])


def suspects() -> Patches:
    return Patches(kernels.CORRECTED, kernels.SUSPECTS)


def compare(scores: Sequence[float]) -> Markdown:
    """What the corrected kernel and each suspect make of those scores."""
    given = grading.as_scored(scores)
    letters = (title[0] for title in kernels.SUSPECTS)
    return tables.results(f"{len(given.k)} scores", given, ["corrected", *letters])


def transcript(*runs: str) -> recording.Transcript:
    return recording.transcript(LESSON, *runs)


def review() -> Markdown:
    return reading.review("attention")
