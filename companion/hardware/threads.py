"""How many CPU threads a kernel may use, and locks that survive an interrupt and a fork."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

Result = TypeVar("Result")

# Numba's portable thread pool aborts the process when two threads enter it at once, and its OpenMP
# pool aborts in a forked child. Whoever holds this lock has the pool; a child never gets it.
_pool = threading.RLock()
_generation = 0  # how many forks lie behind this process. To ask for its id would be a system call


def _enter_child() -> None:
    global _generation
    _generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_enter_child)
    # A fork waits for another thread's compile, or the child could never compile or load a kernel.
    # The last hook to be registered runs first, so these are taken in numba's own order.
    for _lock in ffi.lib._lock._lock, global_compiler_lock._lock:
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def _holding(
    lock: "threading.RLock", waits: bool, work: Callable[..., Result], *args: Any
) -> Result | None:
    """Under Python 3.14, an interrupt can leave the lock of a `with` held. This leaves it no gap.

    Only an `RLock` knows who holds it, and so whether the interrupt came before it was acquired.
    """
    try:
        return work(*args) if lock.acquire(waits) else None
    finally:
        try:  # noqa: SIM105, because `suppress` would be a call, at which an interrupt can come
            lock.release()
        except RuntimeError:
            pass


class Turns:
    """`turns.take(work)` lets in one thread at a time.

    Each process has a lock of its own, because a thread that holds one at a fork is not in the
    child to release it. So what it guards must be set up afresh in each turn.
    """

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = defaultdict(threading.RLock)

    def take(self, work: Callable[..., Any], *args: Any) -> Any:
        return _holding(self._locks[_generation], True, work, *args)


def _use_pool(at_most: int, threaded: Callable[[int], object]) -> bool:
    if (count := min(at_most, numba.get_num_threads())) > 1:
        threaded(count)
    return count > 1


def run_on_threads(at_most: int, threaded: Callable[[int], object]) -> bool:
    """Call `threaded(count)` with up to that many threads. False if only one is to be had."""
    if numba.config.NUMBA_NUM_THREADS == 1 or _generation:
        return False
    return bool(_holding(_pool, False, _use_pool, at_most, threaded))
