"""Attention on the CPU. A task is one head of one token."""

from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import address_of, on_stack, values_at
from companion.hardware.octet import LANES, load_eight, spread, store_eight
from companion.hardware.vector import fma
from companion.kernels.nn.calls import (
    DEPTH_STRIDE,
    F16,
    F32,
    HALF,
    I64,
    KIND,
    ROWS,
    SCALARS,
    TILING,
    WIDTH,
)
from companion.kernels.nn.cpu_rows import multiply
from companion.kernels.nn.formulas import exp
from companion.kernels.nn.rows import field, float_at, row_start
from companion.kernels.nn.tiling import ON_DEVICE, keys_seen, parts_for

SPAN = 256  # the most keys whose scores are held at once


@inlined
def _length(job: Any, row: int) -> int:
    return keys_seen(job, values_at(row_start(4, job, row), I64)[0])


@inlined
def _add_weighted(
    result: Any,
    width: int,
    weights: Any,
    count: int,
    values: int,
    stride: int,
    stored: Any,
    size: int,
) -> None:
    """result += weights @ values. Four vectors of it stay in registers for all the rows."""
    zero, whole, step = spread(F32), width - width % (4 * LANES), LANES * size
    for j in range(0, whole, 4 * LANES):
        a = b = c = d = zero
        for s in range(count):
            weight, at = spread(weights[s]), values + s * stride + j * size
            a = fma(weight, load_eight(at, size, stored, zero), a)
            b = fma(weight, load_eight(at + step, size, stored, zero), b)
            c = fma(weight, load_eight(at + 2 * step, size, stored, zero), c)
            d = fma(weight, load_eight(at + 3 * step, size, stored, zero), d)
        for k, part in enumerate((a, b, c, d)):
            at = address_of(result) + 4 * (j + k * LANES)
            store_eight(at, load_eight(at, 4, F32, zero) + part)
    for s in range(count if whole < width else 0):
        for j in range(whole, width):
            result[j] += weights[s] * convert(values_at(values + s * stride, stored)[j], F32)


@inlined
def _attend_head(job: Any, row: int, parts: int, scores: Any, stored: Any, size: int) -> None:
    """A softmax in one pass: a larger score scales down what was summed so far."""
    width, stride, factor = job[WIDTH], job[DEPTH_STRIDE], float_at(job, SCALARS)
    result, query = values_at(row_start(0, job, row), F32), row_start(1, job, row)
    keys, values, seen = row_start(2, job, row), row_start(3, job, row), _length(job, row)
    span, largest, total = max(1, min(SPAN, (seen + parts - 1) // parts)), np.float32(-np.inf), F32
    for j in range(width):
        result[j] = 0
    for start in range(0, seen, span):
        count, previous = min(span, seen - start), largest
        multiply(query, width, keys + start * stride, stride, stored, size, count, scores)
        for s in range(count):
            largest = max(largest, scores[s])
        for s in range(count):
            scores[s] = exp((scores[s] - largest) * factor)
        shrink = exp((previous - largest) * factor)
        total *= shrink
        for s in range(count):
            total += scores[s]
        for j in range(width):
            result[j] *= shrink
        _add_weighted(result, width, scores, count, values + start * stride, stride, stored, size)
    for j in range(width):
        result[j] /= total


def attend(job: Any, first: int, last: int) -> None:
    """The parts that a GPU would give to its warps are taken in turn."""
    scores, parts, longest = on_stack(SPAN, F32), job[TILING], 0
    if parts == ON_DEVICE:
        for row in range(job[ROWS]):
            longest = max(longest, _length(job, row))
        parts = parts_for(longest)
    for row in range(first, last):
        if field(job, 2, KIND) == HALF:
            _attend_head(job, row, parts, scores, F16, 2)
        else:
            _attend_head(job, row, parts, scores, F32, 4)
