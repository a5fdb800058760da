"""How many CPU threads a kernel may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numba

# Numba's portable thread pool aborts the process when two threads enter it at once, and its OpenMP
# pool aborts in a forked child. Whoever holds this lock has the pool; a child never gets it.
_pool = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


@contextmanager
def team(at_most: int) -> Iterator[int]:
    """Reserve up to `at_most` threads. Gives 1 if the pool is taken: run the serial kernel."""
    if not _pool.acquire(blocking=False):
        yield 1
        return
    try:
        yield min(at_most, numba.get_num_threads())
    finally:
        _pool.release()
