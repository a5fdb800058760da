"""The CPU's super kernel: one team of threads works through a list of jobs, with one fork and join.

Each job is cut into shares. A thread waits until all earlier jobs are done, and only then claims
the next share. So a thread that waits holds nothing: if the system sets it aside, or never starts
it, the others go on without it. A barrier that every thread had to reach would stall them all.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from companion.hardware.cpu import compiled, threaded
from companion.hardware.jobs import Work, call_at
from companion.hardware.threads import run_on_threads
from companion.hardware.vector import CACHE_LINE_BYTES

KERNEL, JOB, FIRST, LAST, EARLIER = range(5)  # of a share; EARLIER counts earlier jobs' shares
SPINS = 20_000  # some microseconds of waiting, after which a thread offers its core to others
_INT64 = ir.IntType(64)

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_give_way, ctypes.c_void_p).value


def shares_of(works: Sequence[Work], threads: int) -> np.ndarray:
    shares: list[tuple[int, ...]] = []
    for kernel, job, tasks, most_threads in works:
        count, earlier = max(1, min(threads, tasks, most_threads)), len(shares)
        shares += [
            (kernel.address, job.ctypes.data, i * tasks // count, (i + 1) * tasks // count, earlier)
            for i in range(count)
        ]
    return np.array(shares, np.int64)


def in_one_call(works: Sequence[Work], may_share: bool) -> Callable[[], None]:
    """The jobs must stay alive."""
    most_threads = max(min(each.tasks, each.most_threads) for each in works) if may_share else 1
    shares = cache(lambda threads: shares_of(works, threads))

    def share_out(threads: int) -> None:
        _work_together(
            shares(threads), np.zeros(3 * CACHE_LINE_BYTES, np.uint8), threads, _GIVE_WAY
        )

    def run() -> None:
        if most_threads < 2 or not run_on_threads(most_threads, share_out):
            _work_alone(shares(1))

    return run


@intrinsic
def _read(_: Any, address: Any) -> Any:
    """A counter, and with it all that was written before it was last raised."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(args[0], _INT64.as_pointer()), "acquire", 8)

    return types.int64(types.intp), emit


@intrinsic
def _raise(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        counter = builder.inttoptr(args[0], _INT64.as_pointer())
        builder.atomic_rmw("add", counter, _INT64(1), "acq_rel")

    return types.void(types.intp), emit


@intrinsic
def _raise_from(_: Any, address: Any, seen: Any) -> Any:
    """Only one thread can take a counter from `seen` to the next number. True if this one did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter, following = (
            builder.inttoptr(args[0], _INT64.as_pointer()),
            builder.add(args[1], _INT64(1)),
        )
        return builder.extract_value(builder.cmpxchg(counter, args[1], following, "monotonic"), 1)

    return types.boolean(types.intp, types.int64), emit


@compiled
def _work_alone(shares: np.ndarray) -> None:
    for i in range(len(shares)):
        call_at(shares[i, KERNEL], shares[i, JOB], shares[i, FIRST], shares[i, LAST])


@compiled
def _take_shares(shares: np.ndarray, counters: np.ndarray, give_way: int) -> None:
    claimed = np.intp(counters.ctypes.data) + CACHE_LINE_BYTES  # on a line with nothing else
    done, spins = claimed + 8, 0
    while True:
        i = _read(claimed)
        if i == len(shares):
            return
        while _read(done) < shares[i, EARLIER]:
            spins += 1
            if spins > SPINS:
                call_at(give_way, 0, 0, 0)
        if _raise_from(claimed, i):
            call_at(shares[i, KERNEL], shares[i, JOB], shares[i, FIRST], shares[i, LAST])
            _raise(done)
            spins = 0


@threaded
def _work_together(shares: np.ndarray, counters: np.ndarray, threads: int, give_way: int) -> None:
    for _ in numba.prange(threads):
        _take_shares(shares, counters, give_way)
