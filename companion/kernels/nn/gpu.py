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
from companion.kernels.nn.calls import ATTENTION, MATVEC, NORM, ROWS, TILING, WIDTH, Call
from companion.kernels.nn.repertoire import Op
from companion.kernels.nn.tiling import MOST_PARTS
from companion.kernels.reduce.plan import ceil_div, ceil_power

THREADS = 256
MOST_ATTENTION_BLOCKS = 2048  # each may read every length, to choose the tiling


@cache
def kernel_for(op: Any) -> Any:
    @kernel(THREADS, blocks_per_sm=2)
    def run_job(job: tuple) -> None:
        op(as_pointer(job))

    return run_job


def runs_in_fours(call: Call, job: np.ndarray) -> bool:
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
    return bool(
        is_dense and is_matrix and not job[WIDTH] % 4 and not any(offset % 16 for offset in offsets)
    )


def device_op(op: Op, in_fours: bool) -> Any:
    how = op.formula, op.arity, in_fours
    if op.family == ATTENTION:
        return gpu_attention.attend
    if op.family == NORM:
        return gpu_rows.normalised(*how)
    if op.family == MATVEC:
        return gpu_rows.matvec(*how, op.products)
    return gpu_rows.elementwise(*how, op.family)


def launch_shape(call: Call, job: np.ndarray, in_fours: bool) -> tuple[int, int]:
    """Blocks, and the threads of each. Every op strides, so fewer blocks would also be right."""
    rows, width = int(job[ROWS]), int(job[WIDTH])
    shares = width // 4 if in_fours else width
    if call.family == ATTENTION:  # left to the device, the tiling might need a block for each head
        blocks = ceil_div(rows * (int(job[TILING]) or MOST_PARTS), MOST_PARTS)
        return min(blocks, MOST_ATTENTION_BLOCKS), gpu_attention.THREADS
    if call.family == NORM:
        return min(rows, MOST_BLOCKS[0]), min(max(ceil_power(shares), WARP), THREADS)
    wanted = width * WARP if call.family == MATVEC else rows * shares
    threads = min(max(ceil_power(wanted), WARP), THREADS)
    return min(ceil_div(wanted, threads), MOST_BLOCKS[0]), threads


def prepare(call: Call, job: np.ndarray) -> Callable[[Queue], None]:
    """`job` must still hold offsets. The launch reads it afresh, once they are addresses."""
    in_fours = call.family != ATTENTION and runs_in_fours(call, job)
    function, shape = (
        kernel_for(device_op(Op.of(call), in_fours)),
        launch_shape(call, job, in_fours),
    )

    def launch(queue: Queue) -> None:
        grid = launch_shape(call, job, in_fours) if call.tiling is None else shape
        queue.launch(function, *grid, tuple(job.tolist()))

    return launch
