"""Attention on CUDA arrays: a copy of any view that the kernels cannot read, and one job."""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, kernel
from companion.hardware.device import DeviceView
from companion.hardware.ptx import ALIGNMENT
from companion.hardware.queue import Queue
from companion.kernels.attention.problem import call_for, can_be_read, job_for
from companion.kernels.nn.gpu import prepare
from companion.kernels.nn.jobs import places_of
from companion.kernels.nn.ops.attention import KERNEL, has_many_queries, is_split
from companion.kernels.nn.ops.attention.tiling import SPLIT_BYTES

COPY_THREADS, MOST_COPY_BLOCKS = 256, 4096


@kernel(COPY_THREADS)
def gather(target: Any, source: Any, origin: int, sides: tuple, steps: tuple) -> None:
    """A dense copy of any view. Its axes come innermost first."""
    for at in range(cuda.grid(1), len(target), cuda.gridsize(1)):
        place, rest = origin, at
        for axis in range(len(sides)):
            place, rest = place + rest % sides[axis] * steps[axis], rest // sides[axis]
        target[at] = source[place]


def _dense(queue: Queue, x: DeviceView) -> DeviceView:
    copy, blocks = queue.empty(x.shape, x.dtype), min(-(-x.size // COPY_THREADS), MOST_COPY_BLOCKS)
    queue.launch(gather, blocks, COPY_THREADS, copy.flat()[0], *x.flat(), x.T.shape, x.T.steps)
    return copy


def _would_gain_by_a_copy(x: DeviceView) -> bool:
    """Whether only its place keeps it from the tensor cores, whose loads are of 16 bytes."""
    strides = (stride for side, stride in zip(x.shape[:-1], x.strides, strict=False) if side > 1)
    is_aligned = not any(n % ALIGNMENT for n in (x.address, *strides))
    return not is_aligned and x.shape[-1] * x.itemsize % ALIGNMENT == 0


def attend(
    queue: Queue, out: DeviceView, q: DeviceView, k: DeviceView, v: DeviceView, causal: bool,
    factor: float,
) -> None:  # fmt: skip
    if not k.size:
        queue.zeroed(out)
        return
    is_long = has_many_queries(q.shape[-2], 1)
    q, k, v = (
        _dense(queue, x) if not can_be_read(x) or (is_long and _would_gain_by_a_copy(x)) else x
        for x in (q, k, v)
    )
    if k.shape[-2] > 1 and k.strides[-2] != v.strides[-2]:  # the kernels step through both as one
        k, v = (x if x.steps[-2] == x.shape[-1] else _dense(queue, x) for x in (k, v))
    arrays = out, q, k, v
    call = call_for(arrays, [x.address % ALIGNMENT for x in arrays], causal, factor, count_bytes=1)
    call = call._replace(settings={**call.settings, "is_listed": False})
    job = job_for(call, [*(x.address for x in arrays), 0])
    if is_split(call):
        scratch = queue.zeroed(queue.empty((SPLIT_BYTES,), np.dtype(np.uint8)))
        job[places_of(KERNEL)["scratch"]] = scratch.address
    prepare(call, job)(queue)
