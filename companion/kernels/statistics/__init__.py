"""Softmax and batch-norm statistics: two reductions each, the second of which needs the first."""

from typing import Any

import numpy as np

from companion.hardware.plans import planned
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.combining import MEAN
from companion.kernels.reduce import checks
from companion.kernels.reduce.problem import Problem
from companion.kernels.statistics import cpu


def _as_floats(x: Any, previewed: Array) -> Array:
    array = arguments.in_full("x", x, previewed)
    if isinstance(x, list | tuple) and array.dtype.kind in "biuf":
        return array.astype(np.float64)
    if array.dtype not in (np.float32, np.float64):
        arguments.refuse_type("x", array.dtype, "float32 or float64")
    return array


def _as_axis(axis: Any, rank: int) -> int:
    if not rank:
        raise ValueError("x is a single number; it must have at least one axis")
    if axis is None or len(axes := checks.as_axes(axis, rank)) != 1:
        raise TypeError(f"axis is {axis!r}; it must be one integer")
    return axes[0]


@planned
def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x) over its sum along `axis`, without overflow."""
    source = arguments.preview("x", x)
    axis, source = _as_axis(axis, source.ndim), _as_floats(x, source)
    if isinstance(source, np.ndarray):
        return cpu.softmax(source, axis)

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.statistics import gpu_softmax

    with queue_for(x=source) as queue:
        out = empty_like(source, source.shape)
        if source.size:
            target = view_of(out)
            problem = Problem.of(MEAN, source, (axis,), target)
            gpu_softmax.softmax(queue, problem, target.steps[axis])
    return out


@planned
def batch_norm_statistics(x: Any, axis: int = 1) -> tuple[Any, Any]:
    """Each channel's mean and variance, over all axes but `axis`. The variance divides by n."""
    source = arguments.preview("x", x)
    axis = _as_axis(axis, source.ndim)
    others = tuple(other for other in range(source.ndim) if other != axis)
    if not all(source.shape[other] for other in others):
        raise ValueError(f"x has shape {source.shape}; each channel must have at least one value")
    source = _as_floats(x, source)
    if isinstance(source, np.ndarray):
        return cpu.mean_and_variance(source, others)

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.statistics import gpu_moments

    with queue_for(x=source) as queue:
        mean, variance = (empty_like(source, (source.shape[axis],)) for _ in range(2))
        if source.size:
            problem = Problem.of(MEAN, source, others, view_of(mean))
            gpu_moments.mean_and_variance(queue, problem, view_of(variance))
    return mean, variance
