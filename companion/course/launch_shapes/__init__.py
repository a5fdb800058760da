"""Lesson 03, launch shapes: what its notebook calls."""

from companion.course import reading
from companion.course.launch_shapes import cost
from companion.course.launch_shapes.blocks import explore_blocks
from companion.course.launch_shapes.cost import plot_model
from companion.course.launch_shapes.slots import explore_slots
from companion.course.launch_shapes.timings import plot_published, plot_rules, plot_steps
from companion.course.reading import Diff, Markdown
from companion.kernels.reduce import gpu_block, history
from companion.kernels.reduce.plan import ceil_div, floor_power

__all__ = [
    "ceil_div",
    "cost_model",
    "explore_blocks",
    "explore_slots",
    "floor_power",
    "kernel_diff",
    "launch_diff",
    "plot_model",
    "plot_published",
    "plot_rules",
    "plot_steps",
    "review",
]


def launch_diff() -> Diff:
    return Diff(history.rows_before, history.rows_merged)


def kernel_diff() -> Diff:
    return Diff(gpu_block.across_x_before, gpu_block.across_x)


def cost_model() -> Markdown:
    return reading.source(cost.predict_ns)


def review() -> Markdown:
    return reading.review("launch-shapes")
