"""Each row, divided by the root of the mean of its squares.

A row is read twice, the second time from cache. Fused, the formula goes on to take a weight and a
residual; x is its first value, and the row's scale its first scalar.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.jobs import address_of, on_stack, prefetch_at, values_at
from companion.hardware.limits import MOST_BLOCKS
from companion.hardware.registers import filled, load_at
from companion.hardware.vector import CACHE_LINE_BYTES, fma, sum_lanes
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import ROOM, apply, loop_for
from companion.kernels.nn.formulas import ZERO, Formula
from companion.kernels.nn.jobs import OUTER_AXES, Address, Operand, Values, nth, row_start
from companion.kernels.nn.launches import block_for, runs_in_fours

CHUNK, AHEAD = 128, 2048  # values between bursts of prefetches, and their lead in bytes
LANES = 8
IN_FLIGHT = 4  # loads of each GPU thread
PREFETCHED_BYTES = 32 << 10


def reference(x: np.ndarray, eps: float) -> np.ndarray:
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)


@inlined
def _add_squares(address: int, totals: Any) -> Any:
    values = load_at(address, np.float32, LANES)
    return fma(values, values, totals)


@inlined
def sum_of_squares(x: int, count: int) -> Any:
    """The row's quarters are four streams from memory, and four chains of sums."""
    a = b = c = d = filled(ZERO, LANES)
    whole = count - count % (4 * LANES)  # which is also the bytes of a quarter
    for at in range(x, x + whole, 4 * LANES):
        a, b = _add_squares(at, a), _add_squares(at + whole, b)
        c, d = _add_squares(at + 2 * whole, c), _add_squares(at + 3 * whole, d)
    total = sum_lanes((a + b) + (c + d))
    for j in range(whole, count):
        total += values_at(x, np.float32)[j] * values_at(x, np.float32)[j]
    return total


def on_cpu(first: int, last: int, result: Operand, eps: Any, formula: int, values: Values) -> None:
    """A task is a row."""
    room, x, width = address_of(on_stack(ROOM, np.float32)), nth(values, 0), result.width
    for row in range(first, last):
        mean = sum_of_squares(row_start(x, row), width) / np.float32(width)
        scalars = np.float32(1) / np.sqrt(mean + eps), ZERO, ZERO
        target, next_x = row_start(result, row), row_start(x, row + 1)
        residual = row_start(nth(values, values.length - 1), row)
        for column in range(0, width, CHUNK):
            count = min(CHUNK, width - column)
            # x is in cache now, so memory would be idle. Fetch the next row, any residual, and the
            # lines about to be stored to, which the processor must read before it can write.
            for line in range(4 * column, 4 * (column + count), CACHE_LINE_BYTES):
                prefetch_at(next_x + line)
                prefetch_at(residual + line + AHEAD)
                prefetch_at(target + line + AHEAD)
            apply(formula, scalars, values, row, column, count, result, target, room, 0)


@cache
def on_gpu(formula: Formula, arity: int, in_fours: bool) -> Any:
    from companion.hardware import ptx
    from companion.hardware.cuda import cuda, device_function
    from companion.hardware.words import as_floats, load_words
    from companion.kernels.combining import SUM
    from companion.kernels.nn.gpu_formula import applier
    from companion.kernels.reduce.gpu_block import across_x_for_all

    # The cache is needed for the weight and for other rows' x, so the rest is let go at once.
    apply_at = applier(formula, arity, in_fours, kept=0b10)
    share, axes = (4, 1) if in_fours else (1, OUTER_AXES)

    @device_function
    def squares(k: int, x: int, first: int, width: int) -> Any:
        column = first + k * share * cuda.blockDim.x
        if not in_fours:
            value = ptx.values_at(x, np.float32)[min(column, width - 1)]
            return value * value if column < width else ZERO
        a, b, c, d = as_floats(load_words(x + 4 * column, column < width))
        return (a * a + b * b) + (c * c + d * d)

    @device_function
    def normalise_rows(result: Operand, eps: Any, values: Values) -> None:
        """A block takes a row. Its loops are `while`, as `range` would divide to count turns."""
        row, first = np.int64(cuda.blockIdx.x), share * cuda.threadIdx.x
        while row < result.rows:
            x, column, total = row_start(nth(values, 0), row, axes), first, ZERO
            while column < result.width:
                for part in ptx.each(IN_FLIGHT, squares, (x, column, result.width)):
                    total += part
                column += IN_FLIGHT * share * cuda.blockDim.x
            mean = across_x_for_all(SUM, total) / np.float32(result.width)
            scalars, column = (np.float32(1) / np.float32(math.sqrt(mean + eps)), ZERO, ZERO), first
            while column < result.width:
                apply_at(result, values, scalars, row, column)
                column += share * cuda.blockDim.x
            row += cuda.gridDim.x

    return normalise_rows


@cache
def prefetcher() -> Any:
    from companion.hardware.cuda import cuda, device_function
    from companion.hardware.overlap import prefetch

    @device_function
    def prefetch_weight(result: Operand, values: Values) -> None:
        """It is needed only after the sum, when there would be nothing to hide the wait."""
        weight = nth(values, 1)
        if cuda.blockIdx.x == cuda.threadIdx.x == 0:
            prefetch(weight.address, min((result.width - 1) * weight.step, PREFETCHED_BYTES))

    return prefetch_weight


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    loop = loop_for(call.formula, len(call.operands))
    return [OnCpu(on_cpu, layout.rows, 4 * layout.rows * layout.width, {"formula": loop.address})]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    in_fours = runs_in_fours(call, layout)
    function = on_gpu(call.formula, len(call.operands), in_fours)
    threads = block_for(layout.width // 4 if in_fours else layout.width)
    return OnGpu(function, min(layout.rows, MOST_BLOCKS[0]), threads)


_WALKS = [(formulas.norm, 1), (formulas.norm_mul, 2), (formulas.norm_mul_add, 3)]
KERNEL = Kernel(
    {"eps": float, "formula": Address, "values": Values},
    _cpu_passes,
    _gpu_launch,
    walks=_WALKS,
    walked_on_gpu=lambda: [
        on_gpu(*each, in_fours) for each in _WALKS for in_fours in (False, True)
    ],
    prefetcher=lambda call: prefetcher() if call.operands[1:] else None,
)


def call(
    result: View, x: View, *others: View, eps: float, formula: Formula = formulas.norm
) -> Call:
    """x has dense float32 rows."""
    return Call(KERNEL, result, (x, *others), {"eps": eps}, formula)


OPS = [Op("rms_norm", reference, call)]
