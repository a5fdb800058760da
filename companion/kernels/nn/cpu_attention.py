"""Attention on the CPU. A task is one head of one token."""

from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.jobs import address_of, on_stack, values_at
from companion.kernels.nn.calls import (
    DEPTH_STRIDE,
    F32,
    I64,
    KIND,
    MOST_HEAD_SIZE,
    ROWS,
    SCALARS,
    SINGLE,
    STEP,
    TILING,
    WIDTH,
)
from companion.kernels.nn.cpu_rows import dot, stage
from companion.kernels.nn.formulas import exp
from companion.kernels.nn.rows import field, float_at, row_start
from companion.kernels.nn.tiling import ON_DEVICE, keys_seen, parts_for

SPAN = 256  # the most keys whose scores are held at once


@inlined
def _dense(job: Any, view: int, address: int, room: Any) -> int:
    if field(job, view, KIND) == SINGLE:
        return address
    stage(address, field(job, view, KIND), field(job, view, STEP), job[WIDTH], room)
    return address_of(room)


@inlined
def _length(job: Any, row: int) -> int:
    return keys_seen(job, values_at(row_start(4, job, row), I64)[0])


def attend(job: Any, first: int, last: int) -> None:
    """A softmax in one pass: a larger score scales down what was summed so far.

    The parts that a GPU would give to its warps are taken in turn.
    """
    width, stride, factor = job[WIDTH], job[DEPTH_STRIDE], float_at(job, SCALARS)
    scores, room = on_stack(SPAN, F32), on_stack(MOST_HEAD_SIZE, F32)
    parts, longest = job[TILING], 0
    if parts == ON_DEVICE:
        for row in range(job[ROWS]):
            longest = max(longest, _length(job, row))
        parts = parts_for(longest)
    for row in range(first, last):
        result, query = values_at(row_start(0, job, row), F32), row_start(1, job, row)
        keys, values = row_start(2, job, row), row_start(3, job, row)
        seen = _length(job, row)
        span = max(1, min(SPAN, (seen + parts - 1) // parts))
        largest, total = np.float32(-np.inf), F32
        for j in range(width):
            result[j] = 0
        for start in range(0, seen, span):
            count, previous = min(span, seen - start), largest
            for s in range(count):
                scores[s] = factor * dot(
                    query, _dense(job, 2, keys + (start + s) * stride, room), width
                )
                largest = max(largest, scores[s])
            for s in range(count):
                scores[s] = exp(scores[s] - largest)
            shrink = exp(previous - largest)
            total *= shrink
            for j in range(width):
                result[j] *= shrink
            for s in range(count):
                value = values_at(_dense(job, 3, values + (start + s) * stride, room), F32)
                total += scores[s]
                for j in range(width):
                    result[j] += scores[s] * value[j]
        for j in range(width):
            result[j] /= total
