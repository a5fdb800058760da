"""Choosing the GPU kernel and the launch for a call."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import kernel
from companion.hardware.limits import MOST_BLOCKS, WARP
from companion.hardware.ptx import as_pointer
from companion.hardware.queue import Queue
from companion.kernels.nn import calls, gpu_attention, gpu_rows
from companion.kernels.nn.calls import ATTENTION, MATVEC, NORM, ROWS, WIDTH, Call
from companion.kernels.reduce.plan import ceil_div, ceil_power

THREADS = 256


@cache
def kernel_for(op: Any) -> Any:
    @kernel(THREADS)
    def run_job(job: tuple) -> None:
        op(as_pointer(job))

    return run_job


def _runs_in_fours(call: Call, job: np.ndarray) -> bool:
    """Buffers are aligned, so this depends on offsets and strides alone."""
    views = job[calls.VIEWS :].reshape(-1, calls.VIEW_FIELDS)
    if call.family == MATVEC:
        matrices, vector = views[1 : 1 + call.products], views[-1]
        offsets = [*matrices[:, [calls.ADDRESS, calls.STEP]].flat, vector[calls.ADDRESS]]
        return not call.depth % 4 and not any(offset % 16 for offset in offsets)
    views = views[: 1 + call.arity]
    is_dense = (views[:, [calls.KIND, calls.STEP]] == (calls.SINGLE, 4)).all()
    offsets = [*views[:, calls.ADDRESS], *views[:, calls.STRIDES :].flat, call.depth_stride]
    is_matrix = job[ROWS] == job[calls.SIDES]
    return (
        is_dense and is_matrix and not job[WIDTH] % 4 and not any(offset % 16 for offset in offsets)
    )


def prepare(call: Call, job: np.ndarray) -> Callable[[Queue], None]:
    """`job` must still hold offsets. The launch reads it afresh, once they are addresses."""
    rows, width, in_fours = int(job[ROWS]), int(job[WIDTH]), bool(_runs_in_fours(call, job))
    how, shares = (call.formula, call.arity, in_fours), width // 4 if in_fours else width
    if call.family == ATTENTION:
        op, blocks, threads = gpu_attention.attend, rows, max(ceil_power(width), WARP)
    elif call.family == NORM:
        op, blocks = gpu_rows.normalised(*how), rows
        threads = min(max(ceil_power(shares), WARP), THREADS)
    else:
        is_matvec = call.family == MATVEC
        op = (
            gpu_rows.matvec(*how, call.products)
            if is_matvec
            else gpu_rows.elementwise(*how, call.family)
        )
        wanted = width * WARP if is_matvec else rows * shares
        threads = min(max(ceil_power(wanted), WARP), THREADS)
        blocks = ceil_div(wanted, threads)
    function, blocks = kernel_for(op), min(blocks, MOST_BLOCKS[0])
    return lambda queue: queue.launch(function, blocks, threads, tuple(job.tolist()))
