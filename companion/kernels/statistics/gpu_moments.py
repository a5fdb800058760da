"""Each channel's mean and variance on the GPU, from sums of gaps and of their squares, in float64.

A gap is measured from the channel's first value, so a constant channel is exact. That value may lie
far from the mean, which costs up to log2(n) of the 53 bits. float32 has that many to spare, and is
read once. float64 is read again, with its gaps measured from the first pass's mean.

A block reads one channel. So if the channels are innermost in memory, its loads are not coalesced.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.device import DeviceView
from companion.hardware.ptx import convert
from companion.hardware.queue import Queue
from companion.kernels.combining import SUM
from companion.kernels.reduce.gpu import kernel_arguments, runs_in_fours
from companion.kernels.reduce.gpu_block import across_x
from companion.kernels.reduce.gpu_planned import offset_of
from companion.kernels.reduce.plan import TUNED_THREADS, ceil_div, ceil_power
from companion.kernels.reduce.problem import Problem
from companion.kernels.statistics.gpu_pieces import (
    HELD,
    Rows,
    load_piece,
    my_pieces,
    my_row,
    shape_for,
    start_of_row,
)

FLOAT64 = np.dtype(np.float64)


class Results(NamedTuple):
    means: Any
    variances: Any
    origin: int
    kept_steps: tuple
    have_means: bool  # from a first pass


@device_function
def centre_of(channel: int, rows: Rows, results: Results) -> Any:
    at = results.origin + offset_of(channel, rows.kept, results.kept_steps)
    centre = results.means[at] if results.have_means else rows.data[start_of_row(rows, channel)]
    return centre if math.isfinite(centre) else convert(np.int64(0), centre)


@device_function
def both_totals(gaps: float, squares: float) -> tuple:
    gaps = across_x(SUM, gaps)
    cuda.syncthreads()  # before its shared slots are used again
    return gaps, across_x(SUM, squares)


@cache
def parts_kernel(in_fours: bool) -> Any:
    @kernel(TUNED_THREADS)
    def sum_parts(rows: Rows, results: Results, parts: Any) -> None:
        held, channel = cuda.local.array(HELD, rows.data.dtype), my_row()
        centre, gaps, squares = centre_of(min(channel, rows.number - 1), rows, results), 0.0, 0.0
        for piece in my_pieces(rows):
            load_piece(held, rows, piece, in_fours, centre)  # so a filler's gap is 0
            piece_gaps = piece_squares = 0.0
            for i in range(HELD):
                gap = np.float64(held[i]) - np.float64(centre)
                piece_gaps, piece_squares = piece_gaps + gap, piece_squares + gap * gap
            gaps, squares = gaps + piece_gaps, squares + piece_squares
        gaps, squares = both_totals(gaps, squares)
        if cuda.threadIdx.x == 0 and channel < rows.number:
            at = 2 * (channel * cuda.gridDim.y + cuda.blockIdx.y)
            parts[at], parts[at + 1] = gaps, squares

    return sum_parts


@kernel(TUNED_THREADS)
def merge_parts(rows: Rows, results: Results, parts: Any, count: int) -> None:
    channel, gaps, squares = my_row(), 0.0, 0.0
    if cuda.threadIdx.x < count and channel < rows.number:
        at = 2 * (channel * count + cuda.threadIdx.x)
        gaps, squares = parts[at], parts[at + 1]
    gaps, squares = both_totals(gaps, squares)
    if cuda.threadIdx.x == 0 and channel < rows.number:
        gap, square = gaps / rows.length, squares / rows.length
        has_overflowed = math.isinf(square) and math.isfinite(gap)
        at = results.origin + offset_of(channel, rows.kept, results.kept_steps)
        results.means[at] = centre_of(channel, rows, results) + gap
        results.variances[at] = square if has_overflowed else square - gap * gap


def mean_and_variance(queue: Queue, problem: Problem, variances: DeviceView) -> None:
    problem = problem.in_memory_order()
    *source, means, origin, kept_steps = kernel_arguments(problem)
    rows = Rows._make([*source, problem.length, problem.outputs])
    sum_parts = parts_kernel(runs_in_fours(problem, problem.innermost[1]))
    grid, block = shape_for(rows.length, rows.number, queue.chip_threads, TUNED_THREADS)
    parts, _ = queue.empty((rows.number, count := grid[1], 2), FLOAT64).flat()
    across = ceil_power(count)
    down = TUNED_THREADS // across
    for have_means in (False, True)[: 1 + (problem.x.dtype == FLOAT64)]:
        args = rows, Results(means, variances.flat()[0], origin, kept_steps, have_means), parts
        queue.launch(sum_parts, grid, block, *args)
        queue.launch(merge_parts, ceil_div(rows.number, down), (across, down), *args, count)
