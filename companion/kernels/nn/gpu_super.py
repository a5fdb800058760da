"""The super kernel on the GPU: one cooperative launch, which walks a table of jobs.

A cooperative launch has all its blocks on the chip at once, so they can wait for each other. That
grid barrier does what the end of a launch did: the next op sees all that the last one wrote.
"""

from collections.abc import Callable

import numpy as np

from companion.hardware.cuda import cuda, kernel
from companion.hardware.ptx import one_of, values_at
from companion.hardware.queue import Queue
from companion.kernels.nn.calls import (
    COUNT,
    ELEMENTWISE,
    I64,
    LOOP,
    MATVEC,
    MOST_OPERANDS,
    NORM,
    VIEW_FIELDS,
    VIEWS,
    Call,
)
from companion.kernels.nn.formulas import rotate
from companion.kernels.nn.gpu import THREADS, device_op, launch_shape, runs_in_fours
from companion.kernels.nn.repertoire import REPERTOIRE, Op

BLOCKS_PER_SM = 2  # more would leave too few registers, and lengthen each barrier
LONGEST_JOB = VIEWS + VIEW_FIELDS * MOST_OPERANDS  # under THREADS, so a thread fetches one field
# Each op for any layout; and again with 16-byte accesses, unless it is about rows or rotations.
VARIANTS = [(op, False) for op in REPERTOIRE]
VARIANTS += [
    (op, True)
    for op in REPERTOIRE
    if op.family in (ELEMENTWISE, NORM, MATVEC) and op.formula is not rotate
]

run_op = one_of([device_op(*variant) for variant in VARIANTS])


@kernel(THREADS, BLOCKS_PER_SM)
def walk_table(address: int, length: int) -> None:
    job = cuda.shared.array(LONGEST_JOB, np.int64)
    table, t, grid = values_at(address, I64), cuda.threadIdx.x, cuda.cg.this_grid()
    at, fetched = 0, table[min(t, length - 1)]
    while at < length:
        if t < LONGEST_JOB:
            job[t] = fetched
        if at > 0:
            grid.sync()  # every block has finished the op before
        cuda.syncthreads()
        at += VIEWS + VIEW_FIELDS * job[COUNT]
        fetched = table[min(at + t, length - 1)]  # the next job arrives while this one runs
        run_op(job[LOOP], job)
        cuda.syncthreads()  # only now may `job` be replaced


def prepare(calls: list[Call], jobs: list[np.ndarray]) -> Callable[[Queue, int], None]:
    """The jobs must still hold offsets. The launch takes the address of their copy on the GPU."""
    blocks, length = 1, sum(map(len, jobs))
    for call, job in zip(calls, jobs, strict=True):
        in_fours = (Op.of(call), True) in VARIANTS and runs_in_fours(call, job)
        job[LOOP] = VARIANTS.index((Op.of(call), in_fours))
        blocks = max(blocks, launch_shape(call, job, in_fours)[0])
    return lambda queue, address: queue.launch_cooperative(
        walk_table, blocks, BLOCKS_PER_SM, THREADS, address, length
    )
