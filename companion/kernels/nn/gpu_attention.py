"""Attention on the GPU. A block takes one head of one token, and has a thread for each column."""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.ptx import values_at
from companion.kernels.combining import AMAX
from companion.kernels.nn.calls import (
    DEPTH,
    DEPTH_STRIDE,
    F32,
    I64,
    KIND,
    MOST_HEAD_SIZE,
    ROWS,
    SCALARS,
    STEP,
    WIDTH,
)
from companion.kernels.nn.formulas import exp
from companion.kernels.nn.gpu_rows import read, write
from companion.kernels.nn.rows import field, float_at, row_start
from companion.kernels.reduce.gpu_block import across_x_for_all


@device_function
def attend(job: Any) -> None:
    """Each thread scores one key of a span, and then sums its column of that span's values."""
    weights = cuda.shared.array(MOST_HEAD_SIZE, np.float32)
    width, stride, t, span = job[WIDTH], job[DEPTH_STRIDE], cuda.threadIdx.x, cuda.blockDim.x
    kind, step = field(job, 2, KIND), field(job, 2, STEP)
    for row in range(cuda.blockIdx.x, job[ROWS], cuda.gridDim.x):
        query, keys = values_at(row_start(1, job, row), F32), row_start(2, job, row)
        column = row_start(3, job, row) + min(t, width - 1) * step
        seen = min(values_at(row_start(4, job, row), I64)[0], job[DEPTH] - 1) + 1
        largest, total, result = np.float32(-np.inf), F32, F32
        for start in range(0, seen, span):
            score = np.float32(-np.inf)
            if start + t < seen:
                score = F32
                for j in range(width):
                    score += query[j] * read(keys + (start + t) * stride + j * step, kind)
                score *= float_at(job, SCALARS)
            previous, largest = largest, across_x_for_all(AMAX, max(largest, score))
            weights[t] = exp(score - largest)
            cuda.syncthreads()
            shrink = exp(previous - largest)  # a larger score scales down what was summed so far
            total, result = total * shrink, result * shrink
            for s in range(min(span, seen - start)):
                total += weights[s]
                result += weights[s] * read(column + (start + s) * stride, kind)
        if t < width:
            write(job, row_start(0, job, row), t, result / total)
