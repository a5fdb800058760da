"""The GPU side of every op but attention, as device functions of a job, for a grid of any size.

`in_fours` is for evenly spaced float32 rows that 16-byte accesses divide. It is a constant, because
the general case takes twice the registers.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import convert, each, load4, store4, stream4, values_at
from companion.kernels.combining import SUM
from companion.kernels.nn.calls import (
    BF16,
    BRAIN,
    DEPTH,
    DEPTH_STRIDE,
    F16,
    F32,
    GATHERED,
    HALF,
    I64,
    INDEXED,
    KIND,
    OUTER_AXES,
    ROWS,
    SCALARS,
    SINGLE,
    STEP,
    WIDTH,
)
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.rows import field, float_at, row_start
from companion.kernels.reduce.gpu_block import across_x_for_all, whole_warp

IN_FLIGHT = 6  # loads of a matrix that a lane issues before it waits for the first


@device_function
def read(address: int, kind: int) -> Any:
    if kind == SINGLE:
        return values_at(address, F32)[0]
    if kind == HALF:
        return convert(values_at(address, F16)[0], F32)
    if kind == BRAIN:
        return convert(values_at(address, BF16)[0], F32)
    return convert(values_at(address, I64)[0], F32)


@device_function
def write(job: Any, start: int, column: int, value: Any) -> None:
    address = start + column * field(job, 0, STEP)
    if field(job, 0, KIND) == HALF:
        values_at(address, F16)[0] = convert(np.float32(value), F16)
    else:
        values_at(address, F32)[0] = value


@device_function
def scalars_of(job: Any) -> tuple:
    return float_at(job, SCALARS), float_at(job, SCALARS + 1), float_at(job, SCALARS + 2)


@device_function
def _start(k: int, job: Any, row: int, axes: int, shift: int) -> int:
    return row_start(k + 1, job, row, axes) + shift


@device_function
def _one(k: int, job: Any, starts: tuple, column: int) -> Any:
    return read(starts[k] + column * field(job, k + 1, STEP), field(job, k + 1, KIND))


@device_function
def _four(k: int, starts: tuple, column: int, is_norm: bool) -> tuple:
    """A norm needs the cache for its weights and other rows' x, so it lets the rest go at once."""
    values = values_at(starts[k], F32)
    return stream4(values, column) if is_norm and k != 1 else load4(values, column)


@device_function
def _lane(k: int, fours: tuple, lane: int) -> Any:
    return fours[k][lane]


def _applier(formula: Formula, arity: int, in_fours: bool, is_norm: bool = False) -> Any:
    @device_function
    def apply_to_one(job: Any, target: int, starts: tuple, column: int, scalars: tuple) -> None:
        write(job, target, column, formula(each(arity, _one, (job, starts, column)), scalars))

    @device_function
    def apply_to_four(job: Any, target: int, starts: tuple, column: int, scalars: tuple) -> None:
        # Every load is issued before any is needed.
        fours = each(arity, _four, (starts, column, is_norm))
        results = (
            np.float32(formula(each(arity, _lane, (fours, 0)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 1)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 2)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 3)), scalars)),
        )
        store4(values_at(target, F32), column, results)

    return apply_to_four if in_fours else apply_to_one


@cache
def elementwise(formula: Formula, arity: int, in_fours: bool, family: int) -> Any:
    apply = _applier(formula, arity, in_fours)
    share, axes = (4, 1) if in_fours else (1, OUTER_AXES)
    is_indexed = family in (INDEXED, GATHERED)

    @device_function
    def apply_everywhere(job: Any) -> None:
        width, at = job[WIDTH], share * np.int64(cuda.grid(1))
        while at < job[ROWS] * width:
            row = np.int64(np.uint64(at) // np.uint64(width)) if job[ROWS] > 1 else 0
            shift, is_inside = 0, True
            if is_indexed:
                place = values_at(row_start(arity + 1, job, row, axes), I64)[0]
                shift, is_inside = place * job[DEPTH_STRIDE], 0 <= place < job[DEPTH]
            if is_inside:
                target = row_start(0, job, row, axes) + (shift if family == INDEXED else 0)
                starts = each(arity, _start, (job, row, axes, shift if family == GATHERED else 0))
                apply(job, target, starts, at - row * width, scalars_of(job))
            at += share * cuda.gridsize(1)

    return apply_everywhere


@cache
def normalised(formula: Formula, arity: int, in_fours: bool) -> Any:
    """A block takes a row. Its second reading of x comes from cache."""
    apply = _applier(formula, arity, in_fours, is_norm=True)
    share, axes = (4, 1) if in_fours else (1, OUTER_AXES)

    @device_function
    def normalise_rows(job: Any) -> None:
        width, row, step = job[WIDTH], np.int64(cuda.blockIdx.x), share * cuda.blockDim.x
        while row < job[ROWS]:
            starts, total = each(arity, _start, (job, row, axes, 0)), F32
            x, first = values_at(starts[0], F32), share * cuda.threadIdx.x
            for column in range(first, width, step):
                a, b, c, d = load4(x, column) if in_fours else (x[column], F32, F32, F32)
                total += (a * a + b * b) + (c * c + d * d)
            mean = across_x_for_all(SUM, total) / np.float32(width) + float_at(job, SCALARS)
            scalars = np.float32(1) / np.float32(math.sqrt(mean)), F32, F32
            for column in range(first, width, step):
                apply(job, row_start(0, job, row, axes), starts, column, scalars)
            row += cuda.gridDim.x

    return normalise_rows


@device_function
def _four_products(k: int, x: Any, column: Any, first: int, depth: int) -> Any:
    """Past the end it loads the last four again and drops them, because a branch would wait."""
    at = first + 4 * WARP * k
    a, b = load4(x, min(at, depth - 4)), load4(column, min(at, depth - 4))
    low = a[0] * convert(b[0], F32) + a[1] * convert(b[1], F32)
    high = a[2] * convert(b[2], F32) + a[3] * convert(b[3], F32)
    return low + high if at < depth else F32


@device_function
def _dot_in_fours(x: Any, column: Any, depth: int) -> Any:
    total = F32
    for first in range(4 * (cuda.threadIdx.x % WARP), depth, 4 * WARP * IN_FLIGHT):
        for part in each(IN_FLIGHT, _four_products, (x, column, first, depth)):
            total += part
    return total


@device_function
def _term(k: int, job: Any, starts: tuple, column: int, products: int, in_fours: bool) -> Any:
    """The formula's value `k`. If that is a product, only lane 0 gets it."""
    if k >= products:
        return _one(k, job, starts, column)
    x, depth, kind = values_at(starts[-1], F32), job[DEPTH], field(job, k + 1, KIND)
    address, total = starts[k] + column * field(job, k + 1, STEP), F32
    if in_fours and kind == BRAIN:
        total = _dot_in_fours(x, values_at(address, BF16), depth)
    elif in_fours:
        total = _dot_in_fours(x, values_at(address, F32), depth)
    else:
        for i in range(cuda.threadIdx.x % WARP, depth, WARP):
            total += x[i] * read(address + i * (2 if kind == BRAIN else 4), kind)
    return whole_warp(SUM, total)


@cache
def matvec(formula: Formula, arity: int, in_fours: bool, products: int) -> Any:
    """A warp takes a column, so its loads of the matrix are coalesced."""
    operands = arity + 1

    @device_function
    def multiply_columns(job: Any) -> None:
        starts, column = each(operands, _start, (job, 0, 1, 0)), np.int64(cuda.grid(1)) // WARP
        while column < job[WIDTH]:
            values = each(arity, _term, (job, starts, column, products, in_fours))
            if cuda.threadIdx.x % WARP == 0:
                write(job, row_start(0, job, 0, 1), column, formula(values, scalars_of(job)))
            column += cuda.gridsize(1) // WARP

    return multiply_columns
