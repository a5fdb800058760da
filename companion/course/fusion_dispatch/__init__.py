"""Lesson 04, fusion dispatch: what its notebook calls."""

from companion.course import reading
from companion.course.fusion_dispatch.gain import (
    explore_gain,
    plot_baselines,
    plot_gain,
    plot_layer,
)
from companion.course.fusion_dispatch.loop import explore_loop
from companion.course.reading import Diff, Markdown
from companion.graph import dispatch, flag, history
from companion.graph.examples import llama_layer
from companion.graph.random_graphs import random_graph

__all__ = [
    "explore_gain",
    "explore_loop",
    "flag_readings",
    "llama_layer",
    "loop_diff",
    "plot_baselines",
    "plot_gain",
    "plot_layer",
    "plot_rivals",
    "random_graph",
    "review",
    "try_fuse",
]

plot_rivals = plot_baselines  # the name that saved notebooks use


def loop_diff() -> Diff:
    return Diff(history.before, dispatch.merged)


def try_fuse() -> Markdown:
    return reading.source(dispatch.try_fuse)


def flag_readings() -> Markdown:
    return reading.source(flag.is_present, flag.equals_one, flag.is_nonzero)


def review() -> Markdown:
    return reading.review("fusion-dispatch")
