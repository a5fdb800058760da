"""Turning a call into a launch on the GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware import cuda
from companion.hardware.launch import Words
from companion.hardware.overlap import await_earlier_kernels, can_overlap, let_next_kernel_start
from companion.hardware.ptx import as_pointer
from companion.hardware.queue import Queue
from companion.kernels.nn import jobs
from companion.kernels.nn.calls import Call, Kernel, Layout, OwnLaunch
from companion.kernels.nn.launches import THREADS

BLOCKS_PER_SM = 2  # more would leave too few registers


@cache
def of_a_job(kernel: Kernel, function: Any) -> Any:
    unpack = jobs.unpacker(kernel, function)

    @cuda.device_function
    def run_job(job: Any) -> None:
        function(*unpack(job))

    return run_job


@cuda.device_function
def _nothing(job: Any) -> None:
    pass


@cache
def alone(
    kernel: Kernel, function: Any, threads: int = THREADS, blocks_per_sm: int = BLOCKS_PER_SM,
    overlaps: bool = False, prefetcher: Any = None,
) -> Any:  # fmt: skip
    """A token is hundreds of short ops. One that `overlaps` starts while the one before runs."""
    run_job = of_a_job(kernel, function)
    prefetch = of_a_job(kernel, prefetcher) if overlaps and prefetcher else _nothing

    @cuda.kernel(threads, blocks_per_sm)
    def run_alone(job: tuple) -> None:
        if overlaps:
            prefetch(as_pointer(job))
            await_earlier_kernels()
            let_next_kernel_start()
        run_job(as_pointer(job))

    return run_alone


def plan(call: Call) -> tuple[OwnLaunch, tuple[int, int]]:
    """The call's launch, and the bounds to compile it for. Most share one pair, and one compile."""
    layout = Layout.of(call)
    if own := call.kernel.alone_on_gpu(call, layout):
        return own, (own.threads, own.blocks_per_sm)
    return OwnLaunch(*call.kernel.on_gpu(call, layout), BLOCKS_PER_SM, 0), (THREADS, BLOCKS_PER_SM)


def prepare(call: Call, job: np.ndarray) -> Callable[[Queue], None]:
    """The launch reads `job` afresh, so its addresses may change."""
    (function, blocks, threads, _, shared_bytes), bounds = plan(call)
    launched = alone(call.kernel, function, *bounds, can_overlap(), call.kernel.prefetcher(call))
    places = jobs.address_places(call.kernel, len(job))
    launch = Queue.launch_early if can_overlap() else Queue.launch
    return lambda queue: launch(
        queue, launched, blocks, threads, Words(job.tolist(), places), shared_bytes=shared_bytes
    )
