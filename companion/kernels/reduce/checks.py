"""The arguments of `reduce` and `plan_reduction`, converted and checked."""

import itertools
import math
import operator
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.hardware.limits import MOST_BLOCKS, MOST_THREADS_A_BLOCK
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.combining import AMAX, AMIN, MEAN, PROD, SUM
from companion.kernels.reduce.plan import Outline, Plan, ceil_div, floor_power

OPS = {"sum": SUM, "prod": PROD, "mean": MEAN, "max": AMAX, "min": AMIN}
TYPES = [
    *map(np.dtype, ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]),
    BFLOAT16,
]


def as_integers(name: str, value: Any) -> tuple[int, ...]:
    """One integer, or one for each of several axes."""
    is_several = isinstance(value, arguments.SEQUENCES) or np.ndim(value) == 1
    values = tuple(itertools.islice(value, arguments.MOST_AXES + 1)) if is_several else (value,)
    if len(values) > arguments.MOST_AXES:
        raise ValueError(f"{name} is too long; an array has at most {arguments.MOST_AXES} axes")
    try:
        if not any(isinstance(each, bool) for each in values):
            return tuple(map(operator.index, values))
    except TypeError:
        pass
    raise TypeError(f"{name} is {value!r}; it must be an integer, or a tuple of integers")


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    given = as_integers("axis", axis)
    if not rank and axis in (0, -1):  # as NumPy allows
        return ()
    for each in given:
        if not -rank <= each < rank:
            raise np.exceptions.AxisError(each, rank)
    axes = tuple(sorted(each % rank for each in given))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis is {axis}; it must name each axis at most once")
    return axes


def as_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} is {value!r}; it must be an integer")
    if value < 1:
        raise ValueError(f"{name} is {value}; it must be at least 1")
    return int(value)


def result_shape(op: int, x: Array, axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    if op in (AMAX, AMIN) and not all(x.shape[axis] for axis in axes):
        raise ValueError(f"x has shape {x.shape}; an empty axis has no maximum or minimum")
    sides = [1 if axis in axes else side for axis, side in enumerate(x.shape)]
    return tuple(side for axis, side in enumerate(sides) if keepdims or axis not in axes)


def result_type(op: int, dtype: np.dtype) -> np.dtype:
    """The one that NumPy would give."""
    if dtype not in TYPES:
        arguments.refuse_type("x", dtype, f"one of {', '.join(map(str, TYPES))}")
    if op in (AMAX, AMIN) or dtype.kind not in "biu":
        return dtype
    return np.dtype("f8" if op == MEAN else "u8" if dtype.kind == "u" else "i8")


def check_out(x: Array, out: Array, shape: tuple[int, ...]) -> None:
    if isinstance(x, np.ndarray) != isinstance(out, np.ndarray):
        arguments.refuse_mixed_devices(x=x, out=out)
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}; it must have the result's shape, {shape}")


def as_plan(plan: Any, outline: Outline) -> Plan:
    """A caller's own plan, if it can be launched and computes every output."""
    if not isinstance(plan, Plan):
        raise TypeError(f"plan is a {type(plan).__name__}; it must be a companion.Plan")
    if plan.kind != outline.kind:
        raise ValueError(f"plan.kind is {plan.kind!r}; this reduction is {outline.kind!r}")
    block, grid = as_integers("plan.block", plan.block), as_integers("plan.grid", plan.grid)
    if len(block) != 2 or any(side != floor_power(side) for side in block):
        raise ValueError(f"plan.block is {block}; it must be two powers of two, x and y")
    if math.prod(block) > MOST_THREADS_A_BLOCK:
        raise ValueError(f"plan.block is {block}; a block holds {MOST_THREADS_A_BLOCK:,} threads")
    if len(grid) != 3 or min(grid) < 1:
        raise ValueError(f"plan.grid is {grid}; it must be three positive integers, x, y and z")

    rows, columns, layers = plan.rows_per_thread, outline.outputs, 1
    if rows is not None:
        rows = min(as_count("plan.rows_per_thread", rows), outline.length)
        if outline.kind != "higher_dim" or block[1] != 1:
            raise ValueError("plan.rows_per_thread needs kind 'higher_dim', and a block one high")
        if rows * grid[1] < outline.length:
            raise ValueError(
                f"plan.grid is {grid}; with {rows} rows a thread, y must be at least "
                f"{ceil_div(outline.length, rows)}"
            )
        columns, layers = outline.width, outline.outputs // outline.width
    side_by_side = block[1] if outline.along_x else block[0]
    if grid[0] * side_by_side < columns:
        raise ValueError(
            f"plan.grid is {grid}, which covers {grid[0] * side_by_side:,} of {columns:,} outputs; "
            f"x must be at least {ceil_div(columns, side_by_side):,}"
        )
    most = max(columns, MOST_BLOCKS[0]), outline.length
    if grid[0] > most[0] or grid[1] > most[1] or grid[2] != layers:
        raise ValueError(
            f"plan.grid is {grid}; x may be up to {most[0]:,}, y may be up to the {most[1]:,} "
            f"values of an output, and z must be {layers}"
        )
    return Plan(plan.kind, (block[0], block[1]), (grid[0], grid[1], grid[2]), rows)
