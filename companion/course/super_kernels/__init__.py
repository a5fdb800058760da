"""Lesson 05, super-kernel eligibility: what its notebook calls."""

from companion.course import reading
from companion.course.reading import Diff, Markdown
from companion.course.super_kernels.lanes import explore_scopes
from companion.course.super_kernels.patches import ROWS, new_pass, old_pass, op
from companion.course.super_kernels.timeline import explore_launches
from companion.course.super_kernels.timings import plot_chain, plot_read_back
from companion.graph.examples import decode_step
from companion.graph.super_kernels import rule

__all__ = [
    "ROWS",
    "decode_step",
    "explore_launches",
    "explore_scopes",
    "follow_up_diff",
    "new_pass",
    "old_pass",
    "op",
    "plot_chain",
    "plot_read_back",
    "review",
    "rule_diff",
    "second_check",
]


def rule_diff() -> Diff:
    return Diff(rule.before, rule.merged)


def follow_up_diff() -> Diff:
    return Diff(rule.merged, rule.tuned)


def second_check() -> Markdown:
    return reading.source(rule.breaks_scope)


def review() -> Markdown:
    return reading.review("super-kernels")
