"""Choosing and launching the GPU kernels of a reduction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from companion.hardware.device import DeviceView
from companion.hardware.limits import MOST_BLOCKS
from companion.hardware.queue import Queue
from companion.kernels import arguments
from companion.kernels.combining import AMAX
from companion.kernels.reduce import gpu_dense, gpu_planned, history
from companion.kernels.reduce.gpu_planned import FOUR_LOADS, FOUR_WIDE_LOADS, ONE_LOAD
from companion.kernels.reduce.parts import InParts
from companion.kernels.reduce.plan import (
    TUNED_THREADS,
    Outline,
    Plan,
    ceil_div,
    floor_power,
    outline_of,
    second_pass_of,
    tuned,
)
from companion.kernels.reduce.problem import SINGLE, Axis, Problem, distance

SHORT_ROW = 256
# A narrower row is viewed as part of a wide one, if enough of those remain to repay two launches.
NARROW, WIDE, FEWEST_ROWS = 128, 2048, 1024


def reduce(
    queue: Queue, op: int, x: DeviceView, axes: tuple[int, ...], out: DeviceView,
    rule: Callable[[Outline, int], Plan], plan: Plan | None,
) -> None:  # fmt: skip
    out = replace(out, dtype=np.dtype(np.uint8)) if out.dtype == bool else out
    if arguments.overlap(x, out):
        scratch = queue.empty(out.shape, out.dtype)
        reduce(queue, op, x, axes, scratch, rule, plan)
        run_tuned(queue, Problem.of(AMAX, scratch, (), out))  # a copy
    elif rule is tuned:
        run_tuned(queue, Problem.of(op, x, axes, out))
    else:
        outline = outline_of(x.shape, axes)
        loads = ONE_LOAD if rule is history.before and outline.kind == "last_dim" else FOUR_LOADS
        plan = plan or rule(outline, queue.chip_threads)
        run_plan(queue, Problem.of(op, x, axes, out), plan, outline, loads)


def run_plan(queue: Queue, problem: Problem, plan: Plan, outline: Outline, loads: int) -> None:
    first, second, part_step = _passes(queue, problem, Axis(plan.grid[1], 0))
    grid = tuple(map(min, plan.grid, MOST_BLOCKS))
    args = *kernel_arguments(first), first.divisor, part_step, problem.length
    if plan.rows_per_thread:
        kernel = gpu_planned.higher_dim_kernel(problem.op, problem.total)
        queue.launch(
            kernel, grid, plan.block, *args, outline.width, plan.grid, plan.rows_per_thread
        )
    else:
        kernel = gpu_planned.block_kernel(
            problem.op, problem.total, outline.along_x, loads, grid != plan.grid
        )
        queue.launch(kernel, grid, plan.block, *args, problem.outputs, plan.grid)
    if second:
        run_plan(queue, second, *second_pass_of(plan, outline), loads)


def run_tuned(queue: Queue, problem: Problem) -> None:
    problem = problem.in_memory_order()
    lanes, inner = problem.innermost
    along_x = distance(inner) <= distance(lanes)
    closest = inner if along_x else lanes
    in_fours = runs_in_fours(problem, closest)
    if along_x and not in_fours and _has_short_rows(problem):
        return _run_short_rows(queue, problem)

    is_narrow = (
        not along_x and lanes.length < NARROW and inner.stride == lanes.length * lanes.stride
    )
    if is_narrow and inner.length * lanes.length >= WIDE * FEWEST_ROWS:
        in_parts = InParts(queue.empty, partial(run_tuned, queue))
        return in_parts.interleave(
            problem, len(problem.reduced) - 1, floor_power(WIDE // lanes.length)
        )

    outputs, length, width = problem.outputs, max(problem.length, 1), closest.length
    if in_fours and not along_x:  # a thread takes four columns
        outputs, width = outputs // 4, width // 4
    plan = tuned(Outline("any", outputs, length, along_x, width), queue.chip_threads)
    plan = replace(plan, grid=(plan.grid[0], min(plan.grid[1], MOST_BLOCKS[1]), 1))
    grid = tuple(map(min, plan.grid, MOST_BLOCKS))
    # An output's parts lie side by side, or a part's outputs do, so both passes read densely.
    first, second, part_step = _passes(queue, problem, Axis(plan.grid[1], int(along_x)))
    if in_fours and not along_x:
        kernel = gpu_dense.four_columns_kernel(problem.op, problem.total)
        sizes: tuple = problem.length, problem.outputs
    else:
        loads = FOUR_WIDE_LOADS if in_fours else FOUR_LOADS
        if in_fours:
            fours = Axis(inner.length // 4, 4 * inner.stride)
            first = replace(first, reduced=[*first.reduced[:-1], fours])
        kernel = gpu_planned.block_kernel(
            problem.op, problem.total, along_x, loads, grid != plan.grid
        )
        sizes = first.length, outputs, plan.grid
    queue.launch(
        kernel, grid, plan.block, *kernel_arguments(first), first.divisor, part_step, *sizes
    )
    if second:
        run_tuned(queue, second)


def _passes(queue: Queue, problem: Problem, parts: Axis) -> tuple[Problem, Problem | None, int]:
    """The first and any second pass, and the step from one part's results to the next's."""
    if parts.length == 1:
        return problem, None, 0
    first, second = problem.in_two_passes([parts], queue.empty)
    *kept, parts = first.kept
    return replace(first, kept=kept), second, parts.out_stride // problem.total.itemsize


def _is_aligned(problem: Problem) -> bool:
    return (problem.x.address + problem.start) % min(16, 4 * problem.x.itemsize) == 0


def runs_in_fours(problem: Problem, closest: Axis) -> bool:
    others = [axis for axis in problem.kept + problem.reduced if axis is not closest]
    is_dense = closest.stride == problem.x.itemsize and closest.length % 4 == 0
    return (
        is_dense
        and _is_aligned(problem)
        and not any(a.stride % (4 * closest.stride) for a in others)
    )


def _has_short_rows(problem: Problem) -> bool:
    length, itemsize = problem.length, problem.x.itemsize
    strides = [axis.stride for axis in problem.kept + problem.reduced]
    return strides == [length * itemsize, itemsize] and length < SHORT_ROW and _is_aligned(problem)


def _run_short_rows(queue: Queue, problem: Problem) -> None:
    x, origin, *_, out, out_origin, (out_step,) = kernel_arguments(problem)
    rows, length = problem.outputs, problem.length
    tile_rows = gpu_dense.TILE // length // 4 * 4
    queue.launch(
        gpu_dense.short_rows_kernel(problem.op, problem.total),
        ceil_div(rows, tile_rows), TUNED_THREADS,
        x, origin, out, out_origin, out_step, problem.divisor, rows, length, tile_rows,
        shared_bytes=gpu_dense.TILE * problem.x.itemsize,
    )  # fmt: skip


def kernel_arguments(problem: Problem) -> tuple[Any, ...]:
    """`x` with its reduced and kept axes, and then `out` with its steps along the kept ones."""
    (x, origin), (out, out_origin) = problem.x.flat(), problem.out.flat()
    size, out_size = problem.x.itemsize, problem.out.itemsize
    kept, reduced = ((axes or [SINGLE])[::-1] for axes in (problem.kept, problem.reduced))
    return (
        x, origin + problem.start // size,
        tuple(axis.length for axis in reduced), tuple(axis.stride // size for axis in reduced),
        tuple(axis.length for axis in kept), tuple(axis.stride // size for axis in kept),
        out, out_origin + problem.out_start // out_size,
        tuple(axis.out_stride // out_size for axis in kept),
    )  # fmt: skip
