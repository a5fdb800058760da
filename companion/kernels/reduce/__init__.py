"""Reductions along any axes: the checks, and the choice of device and strategy."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from companion.hardware.limits import H100_SMS, H100_THREADS_PER_SM
from companion.hardware.plans import planned
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.combining import MEAN
from companion.kernels.reduce import checks, cpu, history, warps
from companion.kernels.reduce.plan import Plan, outline_of, tuned
from companion.kernels.reduce.problem import Problem
from companion.kernels.reduce.warps import Trace

STRATEGIES = {"before": history.before, "merged": history.merged, "tuned": tuned}


def plan_reduction(
    shape: Any, axis: Any, *, strategy: str = "tuned",
    sm_count: int = H100_SMS, threads_per_sm: int = H100_THREADS_PER_SM,
) -> Plan:  # fmt: skip
    """The GPU launch for reducing an array of that shape. The default chip is an H100.

    `strategy` is "tuned", or a side of the change in lesson 03: "before" or "merged".
    """
    rule = arguments.choose("strategy", strategy, STRATEGIES)
    sides = checks.as_integers("shape", shape)
    if min(sides, default=0) < 0:
        raise ValueError(f"shape is {sides}; no side may be negative")
    chip = checks.as_count("sm_count", sm_count), checks.as_count("threads_per_sm", threads_per_sm)
    return rule(outline_of(sides, checks.as_axes(axis, len(sides))), math.prod(chip))


@planned
def reduce(
    x: Any, op: str, axis: Any = None, *,
    keepdims: bool = False, out: Any = None, strategy: str = "tuned", plan: Plan | None = None,
) -> Any:  # fmt: skip
    """The "sum", "prod", "mean", "max" or "min" of `x` along one axis, several or all, as in NumPy.

    "before" and "merged" launch upstream's plans, and `plan` launches your own. On the CPU those
    three run in a model of the GPU's warps, which is for learning and not for speed.
    """
    arguments.choose("strategy", strategy, STRATEGIES)
    source = arguments.preview("x", x)
    target = None if out is None else arguments.as_output(out)
    code, axes = arguments.choose("op", op, checks.OPS), checks.as_axes(axis, source.ndim)
    shape = checks.result_shape(code, source, axes, arguments.as_flag("keepdims", keepdims))
    if target is not None:
        checks.check_out(source, target, shape)
    if plan is not None:
        plan, strategy = checks.as_plan(plan, outline_of(source.shape, axes)), "merged"
    if isinstance(source, np.ndarray) and strategy != "tuned":
        plan = plan or plan_reduction(source.shape, axes, strategy=strategy)
        warps.check_size(plan, outline_of(source.shape, axes))
    source = arguments.in_full("x", x, source)
    dtype = checks.result_type(code, source.dtype)
    if target is not None and target.dtype != dtype:
        arguments.refuse_type("out", target.dtype, f"of the result's type, {dtype}")
    if code == MEAN and not source.size and math.prod(shape):
        warnings.warn("the mean of an empty axis is NaN", RuntimeWarning, stacklevel=3)

    if isinstance(source, np.ndarray):
        result = np.empty(shape, dtype) if target is None else target
        if result.size:
            _reduce_on_cpu(code, source, axes, result, plan)
        return result[()] if out is None else out

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.reduce import gpu

    with queue_for(x=source, **({} if target is None else {"out": target})) as queue:
        if target is None:
            out = empty_like(source, shape, dtype)
            target = view_of(out)
        if target.size:
            rule = STRATEGIES[strategy]
            gpu.reduce(queue, code, source, axes, target, rule, plan)
    return out


def _reduce_on_cpu(op: int, x: Array, axes: tuple[int, ...], out: Array, plan: Plan | None) -> None:
    if plan:  # the model works on a copy, so overlap does no harm
        warps.run(Problem.of(op, x, axes, out), axes, plan, outline_of(x.shape, axes))
        return
    target = np.empty_like(out) if arguments.overlap(x, out) else out
    cpu.reduce(op, x, axes, target.view(np.uint8) if target.dtype == bool else target)
    if target is not out:
        np.copyto(out, target)


def trace_reduction(
    x: Any, op: str, axis: Any = None, *, strategy: str = "merged", plan: Plan | None = None
) -> Trace:
    """Run a plan in the model of the warps. Gives the result, and counts of what the launch did."""
    source = arguments.preview("x", x)
    if not isinstance(source, np.ndarray) or not source.size:
        raise ValueError("x must be on the CPU and hold at least one value, to be traced")
    code, axes = arguments.choose("op", op, checks.OPS), checks.as_axes(axis, source.ndim)
    outline, usual = (
        outline_of(source.shape, axes),
        plan_reduction(source.shape, axes, strategy=strategy),
    )
    plan = usual if plan is None else checks.as_plan(plan, outline)
    warps.check_size(plan, outline)
    source = arguments.in_full("x", x, source)
    shape = checks.result_shape(code, source, axes, keepdims=False)
    out = np.empty(shape, checks.result_type(code, source.dtype))
    return replace(
        warps.run(Problem.of(code, source, axes, out), axes, plan, outline), result=out[()]
    )
