"""Lesson 02, hit counts: what its notebook calls."""

from companion.course import reading
from companion.course.hit_counts.arrows import explore_counters
from companion.course.hit_counts.gain import explore_ascend, plot_gain
from companion.course.hit_counts.patches import drops_updates, rounds_each_step
from companion.course.reading import Diff, Markdown
from companion.kernels.scatter import cpu_rows, history

__all__ = [
    "diff",
    "drops_updates",
    "explore_ascend",
    "explore_counters",
    "inner_loop",
    "plot_gain",
    "review",
    "rounds_each_step",
]


def diff() -> Diff:
    return Diff(history.before, history.merged)


def review() -> Markdown:
    return reading.review("hit-counts")


def inner_loop() -> Markdown:
    return reading.source(cpu_rows.update_one)
