"""Attention on the GPU. A warp takes one part of one head's keys, and its block joins the parts."""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import convert, each, sync_warp, values_at
from companion.kernels.combining import AMAX
from companion.kernels.nn.calls import (
    DEPTH_STRIDE,
    F16,
    F32,
    HALF,
    I64,
    KIND,
    MOST_HEAD_SIZE,
    ROWS,
    SCALARS,
    TILING,
    WIDTH,
)
from companion.kernels.nn.formulas import exp
from companion.kernels.nn.rows import field, float_at, row_start
from companion.kernels.nn.tiling import MOST_PARTS, ON_DEVICE, keys_seen, parts_for
from companion.kernels.reduce.gpu_block import across_x_for_all

THREADS = MOST_PARTS * WARP
IN_FLIGHT = 16  # loads that a lane issues before it waits for the first
AXES = 3  # token, shared head, and which of its heads
NOTHING_YET = np.float32(-3e38)  # finite, so that an empty part weighs 0 and not NaN


@device_function
def _product(k: int, factors: Any, at: int, start: int, step: int, last: int, stored: Any) -> Any:
    """Past `last` it loads the last value again and drops it, because a branch would wait."""
    value = convert(values_at(start + min(k, last) * step, stored)[0], F32)
    product = factors[at + min(k, last)] * value
    return product if k <= last else F32


@device_function
def _typed_dot(factors: Any, at: int, start: int, step: int, count: int, stored: Any) -> Any:
    total = F32
    for j in range(0, count, IN_FLIGHT):
        place = factors, at + j, start + j * step, step, count - j - 1, stored
        for product in each(IN_FLIGHT, _product, place):
            total += product
    return total


@device_function
def _dot(factors: Any, at: int, start: int, step: int, count: int, kind: int) -> Any:
    """factors[at:], times `count` values of a cache that lie `step` bytes apart."""
    if kind == HALF:
        return _typed_dot(factors, at, start, step, count, F16)
    return _typed_dot(factors, at, start, step, count, F32)


@device_function
def _length(job: Any, row: int) -> int:
    return keys_seen(job, values_at(row_start(4, job, row, AXES), I64)[0])


@device_function
def _sum_part(job: Any, row: int, part: int, parts: int, weights: Any, sums: Any) -> tuple:
    """One warp's softmax, in one pass. Gives its largest score, and the total of its weights.

    Each lane scores one key of a span, and then sums its columns of that span's values.
    """
    width, stride, kind, t = job[WIDTH], job[DEPTH_STRIDE], field(job, 2, KIND), cuda.threadIdx.x
    lane, step, seen = t % WARP, 2 if kind == HALF else 4, _length(job, row)
    query = values_at(row_start(1, job, row, AXES), F32)
    keys, values = row_start(2, job, row, AXES), row_start(3, job, row, AXES)
    largest, total = NOTHING_YET, F32
    for column in range(lane, width, WARP):
        sums[t // WARP, column] = 0
    for start in range(part * WARP, seen, parts * WARP):
        count, previous = min(WARP, seen - start), largest
        key = keys + (start + min(lane, count - 1)) * stride
        score = _dot(query, 0, key, step, width, kind) * float_at(job, SCALARS)
        weights[t] = score
        sync_warp()
        for s in range(WARP):
            largest = max(largest, weights[t - lane + s])
        sync_warp()
        weights[t] = exp(score - largest) if lane < count else F32
        sync_warp()
        shrink = exp(previous - largest)  # a larger score scales down what was summed so far
        total *= shrink
        for s in range(WARP):
            total += weights[t - lane + s]
        for column in range(lane, width, WARP):
            added = _dot(
                weights, t - lane, values + start * stride + column * step, stride, count, kind
            )
            sums[t // WARP, column] = sums[t // WARP, column] * shrink + added
        sync_warp()
    return largest, total


@device_function
def _join_parts(job: Any, row: int, first: int, parts: int, softmaxes: Any, sums: Any) -> None:
    result, largest = values_at(row_start(0, job, row, AXES), F32), NOTHING_YET
    for warp in range(first, first + parts):
        largest = max(largest, softmaxes[warp, 0])
    for column in range(cuda.threadIdx.x - first * WARP, job[WIDTH], parts * WARP):
        value, total = F32, F32
        for warp in range(first, first + parts):
            shrink = exp(softmaxes[warp, 0] - largest)
            value, total = value + shrink * sums[warp, column], total + shrink * softmaxes[warp, 1]
        result[column] = value / total


@device_function
def attend(job: Any) -> None:
    weights = cuda.shared.array(THREADS, np.float32)
    sums = cuda.shared.array((MOST_PARTS, MOST_HEAD_SIZE), np.float32)
    softmaxes = cuda.shared.array((MOST_PARTS, 2), np.float32)
    parts, warp = job[TILING], cuda.threadIdx.x // WARP
    if parts == ON_DEVICE:
        longest = F32
        for row in range(cuda.threadIdx.x, job[ROWS], THREADS):
            longest = max(longest, np.float32(_length(job, row)))
        parts = parts_for(int(across_x_for_all(AMAX, longest)))
    heads, part = MOST_PARTS // parts, warp % parts
    for first_row in range(cuda.blockIdx.x * heads, job[ROWS], cuda.gridDim.x * heads):
        row = first_row + warp // parts
        if row < job[ROWS]:
            largest, total = _sum_part(job, row, part, parts, weights, sums)
            if cuda.threadIdx.x % WARP == 0:
                softmaxes[warp, 0], softmaxes[warp, 1] = largest, total
        cuda.syncthreads()
        if row < job[ROWS]:
            _join_parts(job, row, warp - part, parts, softmaxes, sums)
        cuda.syncthreads()
