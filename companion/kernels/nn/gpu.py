"""Turning a call into a launch on the GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware import cuda
from companion.hardware.ptx import as_pointer
from companion.hardware.queue import Queue
from companion.kernels.nn import jobs
from companion.kernels.nn.calls import Call, Kernel, Layout
from companion.kernels.nn.launches import THREADS

BLOCKS_PER_SM = 2  # more would leave too few registers


@cache
def of_a_job(kernel: Kernel, function: Any) -> Any:
    unpack = jobs.unpacker(kernel, function)

    @cuda.device_function
    def run_job(job: Any) -> None:
        function(*unpack(job))

    return run_job


@cache
def alone(kernel: Kernel, function: Any) -> Any:
    run_job = of_a_job(kernel, function)

    @cuda.kernel(THREADS, BLOCKS_PER_SM)
    def run_alone(job: tuple) -> None:
        run_job(as_pointer(job))

    return run_alone


def prepare(call: Call, job: np.ndarray) -> Callable[[Queue], None]:
    """The launch reads `job` afresh, so its addresses may change."""
    function, blocks, threads = call.kernel.on_gpu(call, Layout.of(call))
    launched = alone(call.kernel, function)
    return lambda queue: queue.launch(launched, blocks, threads, tuple(job.tolist()))
