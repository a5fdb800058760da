"""How many CPU threads a kernel may use."""

import os
import threading
from collections.abc import Callable

import numba

# Numba's portable thread pool aborts the process when two threads enter it at once, and its OpenMP
# pool aborts in a forked child. Whoever holds this lock has the pool; a child never gets it.
_pool = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def run_on_threads(at_most: int, threaded: Callable[[int], object]) -> bool:
    """Call `threaded(count)` with up to that many threads. False if only one is to be had."""
    count = 1 if numba.config.NUMBA_NUM_THREADS == 1 else min(at_most, numba.get_num_threads())
    if count < 2 or not _pool.acquire(blocking=False):
        return False
    try:
        threaded(count)
    finally:
        _pool.release()
    return True
