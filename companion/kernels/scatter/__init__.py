"""Scatter-reduce: the order of its steps, and the choice of device."""

import math
from typing import Any

import numpy as np

from companion.hardware.floats import BITS_TYPES
from companion.hardware.plans import planned
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.combining import MEAN, REPLACE, SUM
from companion.kernels.layout import without_repeats
from companion.kernels.scatter import checks, crowding, history, plan
from companion.kernels.scatter.cpu import Cpu

STRATEGIES = {"before": history.before, "merged": history.merged, "tuned": plan.tuned}
SUMMED_IN_FLOAT32 = np.dtype(np.float32), *BITS_TYPES


@planned
def scatter_reduce(
    input: Any, dim: int, index: Any, src: Any, reduce: str, *,
    include_self: bool = True, out: Any = None, check_index: bool = True, strategy: str = "tuned",
) -> Any:  # fmt: skip
    """Combine each value of `src` into the cell of `input` that `index` names along `dim`.

    For dim = 1: `result[i, index[i, j]]` takes in `src[i, j]`, as in `torch.scatter_reduce`.
    `reduce` is "sum", "prod", "mean", "amax", "amin" or "replace" (the last update wins). With
    `include_self=False`, a cell that is hit leaves its own value out. `out=input` works in place.

    An index out of range raises IndexError and leaves `out` as it was. With `check_index=False`
    that update is skipped instead, which saves a pass over `index`, or a wait for the GPU.

    `strategy` is "tuned", or a side of the change in lesson 02: "before" or "merged".
    """
    planner = arguments.choose("strategy", strategy, STRATEGIES)
    reduction = arguments.choose("reduce", reduce, plan.REDUCTIONS)
    include_self = arguments.as_flag("include_self", include_self) or reduction == REPLACE
    check_index = arguments.as_flag("check_index", check_index)
    target = None if out is None else arguments.as_output(out)
    source, dim, index, src = checks.as_arrays(input, dim, index, src, target)
    how = reduction, include_self, planner(reduction, include_self, source.dtype in BITS_TYPES)

    if isinstance(source, np.ndarray):
        # Nobody sees a new result until it is returned, so the kernel's own check is enough.
        check = "no" if not check_index else "after" if out is None else "first"
        if out is None:
            out = target = np.empty_like(source, order="C")
        _run(Cpu(), source, target, dim, index, src, how, check)
        return out

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.scatter.gpu import Gpu

    given = {} if target is None else {"out": target}
    with queue_for(input=source, index=index, src=src, **given) as queue:
        if out is None:
            out = empty_like(source, source.shape)
            target = view_of(out)
        _run(Gpu(queue), source, target, dim, index, src, how, "first" if check_index else "no")
    return out


def counter_traffic(
    shape: tuple[int, ...], dim: int, index_shape: tuple[int, ...], reduce: str, *,
    include_self: bool = True, strategy: str = "tuned",
) -> plan.CounterTraffic:  # fmt: skip
    """The bytes of hit counters that `scatter_reduce` zeroes, updates and reads."""
    planner = arguments.choose("strategy", strategy, STRATEGIES)
    reduction = arguments.choose("reduce", reduce, plan.REDUCTIONS)
    if len(shape) != len(index_shape) or not shape or min(*shape, *index_shape) < 0:
        raise ValueError(f"the shapes are {shape} and {index_shape}; they must be of one rank")
    dim = checks.as_dim(dim, len(shape))
    rows = math.prod(length for axis, length in enumerate(index_shape) if axis != dim)
    chosen = planner(reduction, arguments.as_flag("include_self", include_self), False)
    return plan.traffic(chosen, reduction, rows, shape[dim], index_shape[dim])


def _run(
    device: Any,
    source: Array,
    target: Array,
    dim: int,
    index: Array,
    src: Array,
    how: tuple,
    check: str,
) -> None:
    source, target, index, src = (
        x if x.ndim else x.reshape(1) for x in (source, target, index, src)
    )
    reduction, include_self, chosen = how
    width, distinct = source.shape[dim], without_repeats(index)
    may_drift = reduction in (SUM, MEAN) and source.dtype in SUMMED_IN_FLOAT32
    may_drift = may_drift and crowding.is_worth_sampling(index, dim)
    samples = may_drift and (check != "no" or not device.makes_the_host_wait)
    checks_first, found = check == "first" or (check == "after" and not width), crowding.NOTHING
    if index.size and (checks_first or samples):
        sampled = without_repeats(index, but=dim) if samples else None
        found = device.survey(distinct if checks_first else None, sampled, dim, width)
    if found == crowding.OUTSIDE:
        raise checks.out_of_range(device.read(distinct), dim, width)
    if arguments.same_view(source, target):
        source = target
    elif arguments.overlap(source, target):
        source = arguments.copy_of(device, source)
    if not index.size or not width:
        if target.size and source is not target:
            device.copy(source, target)
        return
    src = src[tuple(map(slice, index.shape))]
    index, src = (
        arguments.copy_of(device, x) if arguments.overlap(x, target) else x for x in (index, src)
    )
    is_unseen_crowd = may_drift and not samples and crowding.is_crowded_unseen(index, dim, width)
    if found == crowding.CROWDED or is_unseen_crowd:
        chosen = chosen._replace(widened=True, in_float64=True)
    skipped = device.scatter(source, target, dim, index, src, reduction, include_self, chosen)
    if skipped and check == "after":
        raise checks.out_of_range(distinct, dim, width)
