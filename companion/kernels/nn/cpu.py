"""Choosing the CPU kernel for a call."""

from functools import cache

import numpy as np

from companion.hardware.jobs import JobKernel, Work
from companion.kernels.nn import cpu_attention, cpu_rows
from companion.kernels.nn.calls import ATTENTION, LOOP, MATVEC, ROWS, WIDTH, Call

VALUES_PER_THREAD = 1 << 16  # about 20 µs of work

_kernel = cache(JobKernel)


def work_for(call: Call, job: np.ndarray) -> Work:
    """Compile what the call needs. The kernel reads `job` afresh, so its addresses may change."""
    rows, width = int(job[ROWS]), int(job[WIDTH])
    if call.family == ATTENTION:
        kernel, tasks = _kernel(cpu_attention.attend), rows
    else:
        job[LOOP] = cpu_rows.loop_for(call.formula, call.arity).address
        piece = cpu_rows.piece_width.py_func(call.family, width)
        kernel, tasks = _kernel(cpu_rows.run_rows), rows * -(-width // piece)
    values = rows * width * (call.depth if call.family in (MATVEC, ATTENTION) else 1)
    return Work(kernel, job, tasks, values // VALUES_PER_THREAD)
