"""One launch each, on the block reduction of `reduce`. A row of threads stays with its output.

So both suit many rows or channels. A few very long ones leave most of the GPU idle.
"""

import math
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.device import DeviceView
from companion.hardware.ptx import convert
from companion.hardware.queue import Queue
from companion.kernels.combining import AMAX, SUM
from companion.kernels.reduce.gpu import kernel_arguments
from companion.kernels.reduce.gpu_block import across_x_for_all
from companion.kernels.reduce.gpu_planned import FOUR_LOADS, offset_of, read, reduce_share
from companion.kernels.reduce.plan import BATCH, TUNED_THREADS, Outline, tuned
from companion.kernels.reduce.problem import Problem


@device_function
def my_share(op: int, none: Any, row: tuple, length: int) -> Any:
    first, step = np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x)
    return reduce_share(op, none, FOUR_LOADS, row, first, length, step)


@device_function
def my_share_about(centre: Any, exponential: bool, row: tuple, length: int) -> tuple:
    """This thread's part of the sum of x - centre, and of the sum of its exp or its square."""
    gaps = terms = zero = convert(np.int64(0), centre)
    for first in range(cuda.threadIdx.x, length, BATCH * cuda.blockDim.x):
        batch_gaps = batch_terms = zero
        for k in range(first, min(length, first + BATCH * cuda.blockDim.x), cuda.blockDim.x):
            gap = read(SUM, zero, FOUR_LOADS, row, k, length) - centre
            batch_gaps += gap
            batch_terms += math.exp(gap) if exponential else gap * gap
        gaps, terms = gaps + batch_gaps, terms + batch_terms
    return gaps, terms


@device_function
def finite_or_zero(value: Any) -> Any:
    return value if math.isfinite(value) else convert(np.int64(0), value)


@kernel(TUNED_THREADS)
def softmax_rows(
    x: Any, origin: int, lengths: tuple, steps: tuple, kept: tuple, kept_steps: tuple,
    out: Any, out_origin: int, out_steps: tuple, length: int, outputs: int, out_step: int,
) -> None:  # fmt: skip
    output = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    row = x, origin + offset_of(output, kept, kept_steps), lengths, steps
    length *= output < outputs  # a spare thread still joins the barriers
    lowest = convert(np.float32(-np.inf), x)
    largest = across_x_for_all(AMAX, my_share(AMAX, lowest, row, length))
    total = across_x_for_all(SUM, my_share_about(largest, True, row, length)[1])
    start = out_origin + offset_of(output, kept, out_steps)
    for k in range(cuda.threadIdx.x, length, cuda.blockDim.x):
        out[start + k * out_step] = math.exp(x[row[1] + k * steps[0]] - largest) / total


@kernel(TUNED_THREADS)
def channel_statistics(
    x: Any, origin: int, lengths: tuple, steps: tuple, kept: tuple, kept_steps: tuple,
    means: Any, out_origin: int, out_steps: tuple, length: int, outputs: int, variances: Any,
) -> None:  # fmt: skip
    """The two passes of `cpu.mean_and_variance`, which says why each has a centre."""
    channel = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    zero, count = convert(np.int64(0), x), convert(np.int64(length), x)
    row = x, origin + offset_of(channel, kept, kept_steps), lengths, steps
    length *= channel < outputs
    centre = finite_or_zero(read(SUM, zero, FOUR_LOADS, row, 0, length))
    gaps, _ = my_share_about(centre, False, row, length)
    centre = finite_or_zero(centre + across_x_for_all(SUM, gaps) / count)
    gaps, squares = my_share_about(centre, False, row, length)
    gap = across_x_for_all(SUM, gaps) / count
    square = across_x_for_all(SUM, squares) / count
    if cuda.threadIdx.x == 0 and channel < outputs:
        has_overflowed = math.isinf(square) and math.isfinite(gap)
        at = out_origin + offset_of(channel, kept, out_steps)
        means[at], variances[at] = centre + gap, square if has_overflowed else square - gap * gap


def _launch(queue: Queue, function: Any, problem: Problem, last: Any) -> None:
    length, outputs = problem.length, problem.outputs
    plan = tuned(Outline("last_dim", outputs, length, True, length), queue.chip_threads)
    queue.launch(
        function, plan.grid[0], plan.block, *kernel_arguments(problem), length, outputs, last
    )


def softmax(queue: Queue, problem: Problem, out_step: int) -> None:
    _launch(queue, softmax_rows, problem, out_step)


def mean_and_variance(queue: Queue, problem: Problem, variances: DeviceView) -> None:
    _launch(queue, channel_statistics, problem, variances.flat()[0])
