"""Launching a kernel in numba's CUDA simulator, and watching its barriers."""

import threading
from collections import defaultdict
from typing import Any

from companion.hardware.cuda import cuda


class BarrierError(Exception):
    """Threads of one block passed different numbers of barriers. The simulator itself allows it."""


def launch(kernel: Any, blocks: Any, threads: Any, *args: Any) -> None:
    """Only in a process where CUDA is simulated."""
    body = cuda.jit(getattr(kernel, "py_func", kernel), device=True)
    passed: dict[tuple, dict[int, int]] = defaultdict(dict)  # barriers, by block and thread

    def counting_barriers(*args: Any) -> None:
        thread: Any = threading.current_thread()
        counts, wait = passed[tuple(thread.blockIdx)], thread.syncthreads
        counts[thread.thread_id] = 0

        def count_and_wait() -> None:
            counts[thread.thread_id] += 1
            wait()

        thread.syncthreads = count_and_wait
        body(*args)

    cuda.jit(counting_barriers)[blocks, threads](*args)
    for block, counts in passed.items():
        if late := [thread for thread, count in counts.items() if count < max(counts.values())]:
            raise BarrierError(
                f"thread {min(late)} of block {block[0]} skips a barrier at which others wait"
            )
