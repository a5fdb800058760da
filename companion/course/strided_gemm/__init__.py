"""Lesson 01, strided GEMM: what its notebook calls."""

from companion.course import reading
from companion.course.reading import Markdown
from companion.course.strided_gemm.cost import explore_cost
from companion.course.strided_gemm.layout import explore_stores
from companion.course.strided_gemm.patches import SUSPECTS
from companion.course.strided_gemm.timings import plot_steps, plot_versions, temporaries
from companion.course.strided_gemm.trial import Case
from companion.course.strided_gemm.verdict import diff
from companion.kernels.arguments import choose

__all__ = [
    "Case",
    "diff",
    "explore_cost",
    "explore_stores",
    "inner_loop",
    "plot_steps",
    "plot_versions",
    "review",
    "suspects",
    "temporaries",
]


def suspects() -> Markdown:
    return reading.source(*SUSPECTS)


def review() -> Markdown:
    return reading.review("strided-gemm")


def inner_loop(device: str) -> Markdown:
    """The heart of the tuned kernel for "cpu" or "gpu"."""
    from companion.kernels.gemm import cpu_tiled, gpu_tiled

    loops = {
        "cpu": (cpu_tiled.multiply_tile, cpu_tiled.store_tile),
        "gpu": (gpu_tiled.add_outer_product, gpu_tiled.add_to_row),
    }
    return reading.source(*choose("device", device, loops))
