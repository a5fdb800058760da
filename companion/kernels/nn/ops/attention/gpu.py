"""Attention on the GPU. A warp takes one part of one head's keys, and its block joins the parts."""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import convert, each, sync_warp, values_at
from companion.kernels.combining import AMAX
from companion.kernels.nn.formulas import ZERO, exp
from companion.kernels.nn.jobs import FLOAT16_BITS, IS_FLOAT16, Operand, row_start
from companion.kernels.nn.ops.attention.tiling import (
    MOST_HEAD_SIZE,
    MOST_PARTS,
    ON_DEVICE,
    THREADS,
    keys_seen,
    parts_for,
)
from companion.kernels.reduce.gpu_block import across_x_for_all

IN_FLIGHT = 16  # loads that a lane issues before it waits for the first
AXES = 3  # token, shared head, and which of its heads
NOTHING_YET = np.float32(-3e38)  # finite, so that an empty part weighs 0 and not NaN


@device_function
def _product(k: int, factors: Any, at: int, start: int, step: int, last: int, stored: Any) -> Any:
    """Past `last` it loads the last value again and drops it, because a branch would wait."""
    value = convert(values_at(start + min(k, last) * step, stored)[0], np.float32)
    product = factors[at + min(k, last)] * value
    return product if k <= last else ZERO


@device_function
def _typed_dot(factors: Any, at: int, start: int, step: int, count: int, stored: Any) -> Any:
    total = ZERO
    for j in range(0, count, IN_FLIGHT):
        place = factors, at + j, start + j * step, step, count - j - 1, stored
        for product in each(IN_FLIGHT, _product, place):
            total += product
    return total


@device_function
def _dot(factors: Any, at: int, start: int, step: int, count: int, kind: int) -> Any:
    """factors[at:], times `count` values of a cache that lie `step` bytes apart."""
    if kind == IS_FLOAT16:
        return _typed_dot(factors, at, start, step, count, FLOAT16_BITS)
    return _typed_dot(factors, at, start, step, count, np.float32)


@device_function
def _length(counts: Operand, row: int, extra: int, capacity: int) -> int:
    return keys_seen(values_at(row_start(counts, row, AXES), np.int64)[0], extra, capacity)


@device_function
def _sum_part(
    queries: Operand, keys: Operand, values: Operand, row: int, seen: int, stride: int, factor: Any,
    part: int, parts: int, weights: Any, sums: Any,
) -> tuple:  # fmt: skip
    """One warp's softmax, in one pass. Gives its largest score, and the total of its weights.

    Each lane scores one key of a span, and then sums its columns of that span's values.
    """
    width, kind, t = queries.width, keys.kind, cuda.threadIdx.x
    lane, step = t % WARP, 2 if kind == IS_FLOAT16 else 4
    query = values_at(row_start(queries, row, AXES), np.float32)
    own_keys, own_values = row_start(keys, row, AXES), row_start(values, row, AXES)
    largest, total = NOTHING_YET, ZERO
    for column in range(lane, width, WARP):
        sums[t // WARP, column] = 0
    for start in range(part * WARP, seen, parts * WARP):
        count, previous = min(WARP, seen - start), largest
        key = own_keys + (start + min(lane, count - 1)) * stride
        score = _dot(query, 0, key, step, width, kind) * factor
        weights[t] = score
        sync_warp()
        for s in range(WARP):
            largest = max(largest, weights[t - lane + s])
        sync_warp()
        weights[t] = exp(score - largest) if lane < count else ZERO
        sync_warp()
        shrink = exp(previous - largest)  # a larger score scales down what was summed so far
        total *= shrink
        for s in range(WARP):
            total += weights[t - lane + s]
        for column in range(lane, width, WARP):
            added = _dot(
                weights, t - lane, own_values + start * stride + column * step, stride, count, kind
            )
            sums[t // WARP, column] = sums[t // WARP, column] * shrink + added
        sync_warp()
    return largest, total


@device_function
def _join_parts(
    result: Operand, row: int, first: int, parts: int, softmaxes: Any, sums: Any
) -> None:
    target, largest = values_at(row_start(result, row, AXES), np.float32), NOTHING_YET
    for warp in range(first, first + parts):
        largest = max(largest, softmaxes[warp, 0])
    for column in range(cuda.threadIdx.x - first * WARP, result.width, parts * WARP):
        value, total = ZERO, ZERO
        for warp in range(first, first + parts):
            shrink = exp(softmaxes[warp, 0] - largest)
            value, total = value + shrink * sums[warp, column], total + shrink * softmaxes[warp, 1]
        target[column] = value / total


@device_function
def attend(
    result: Operand, queries: Operand, keys: Operand, values: Operand, counts: Operand, extra: int,
    capacity: int, stride: int, factor: Any, parts: int,
) -> None:  # fmt: skip
    weights = cuda.shared.array(THREADS, np.float32)
    sums = cuda.shared.array((MOST_PARTS, MOST_HEAD_SIZE), np.float32)
    softmaxes = cuda.shared.array((MOST_PARTS, 2), np.float32)
    rows, warp = result.rows, cuda.threadIdx.x // WARP
    if parts == ON_DEVICE:
        longest = ZERO
        for row in range(cuda.threadIdx.x, rows, THREADS):
            longest = max(longest, np.float32(_length(counts, row, extra, capacity)))
        parts = parts_for(int(across_x_for_all(AMAX, longest)))
    heads, part = MOST_PARTS // parts, warp % parts
    for first_row in range(cuda.blockIdx.x * heads, rows, cuda.gridDim.x * heads):
        row = first_row + warp // parts
        if row < rows:
            seen = _length(counts, row, extra, capacity)
            largest, total = _sum_part(
                queries, keys, values, row, seen, stride, factor, part, parts, weights, sums
            )
            if cuda.threadIdx.x % WARP == 0:
                softmaxes[warp, 0], softmaxes[warp, 1] = largest, total
        cuda.syncthreads()
        if row < rows:
            _join_parts(result, row, warp - part, parts, softmaxes, sums)
        cuda.syncthreads()
