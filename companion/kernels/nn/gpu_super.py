"""The super kernel on the GPU: one cooperative launch, which walks a table of jobs.

A cooperative launch has all its blocks on the chip at once, so they can wait for each other. That
grid barrier does what the end of a launch did: the next op sees all that the last one wrote.

A bound program's own launches cost the host only about 5 µs each, and a tiny op with its barrier
takes about 2. So there is little to gain, and on large arrays it loses. A CUDA graph is faster than
either: it pays no grid barrier, and is not held to two blocks on each SM.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, kernel
from companion.hardware.ptx import one_of, values_at
from companion.hardware.queue import Queue
from companion.kernels.nn.calls import Call, Layout
from companion.kernels.nn.gpu import BLOCKS_PER_SM, of_a_job
from companion.kernels.nn.jobs import CODE, LENGTH, LONGEST_JOB
from companion.kernels.nn.launches import THREADS
from companion.kernels.nn.ops import KERNELS

ALWAYS = tuple(of_a_job(each, function) for each in KERNELS for function in each.walked_on_gpu())


@cache
def walker(functions: tuple) -> Any:
    run_op = one_of(functions)

    def walk_table(address: int, length: int) -> None:
        job = cuda.shared.array(LONGEST_JOB, np.int64)  # under THREADS: a thread fetches one word
        table, t, grid = values_at(address, np.int64), cuda.threadIdx.x, cuda.cg.this_grid()
        at, fetched = 0, table[min(t, length - 1)]
        while at < length:
            if t < LONGEST_JOB:
                job[t] = fetched
            if at > 0:
                grid.sync()  # every block has finished the op before
            cuda.syncthreads()
            at += job[LENGTH]
            fetched = table[min(at + t, length - 1)]  # the next job arrives while this one runs
            run_op(job[CODE], job)
            cuda.syncthreads()  # only now may `job` be replaced

    return kernel(THREADS, BLOCKS_PER_SM)(walk_table)


def prepare(calls: list[Call], jobs: list[np.ndarray]) -> Callable[[Queue, int], None]:
    """The launch takes the address of a copy of the jobs on the GPU.

    Code for a quantised format is added only for the tables that use it.
    """
    plans = [call.kernel.on_gpu(call, Layout.of(call)) for call in calls]
    needed = [of_a_job(call.kernel, plan.function) for call, plan in zip(calls, plans, strict=True)]
    functions = (*ALWAYS, *sorted(set(needed) - set(ALWAYS), key=lambda each: each.__qualname__))
    for job, function in zip(jobs, needed, strict=True):
        job[CODE] = functions.index(function)
    blocks, length = max(plan.blocks for plan in plans), sum(map(len, jobs))
    return lambda queue, address: queue.launch_cooperative(
        walker(functions), blocks, BLOCKS_PER_SM, THREADS, address, length
    )
