"""Numba's CUDA simulator, with a scheduler of our own that knows about warps.

Numba lets a block's threads run freely and polls them. Here one runs at a time, in order, until it
must wait. That allows warp shuffles, is faster, and makes a race go the same way on every run: a
warp gets as far as it can before the next one starts.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import SIMULATED, cuda, simulator_internals
from companion.hardware.limits import ALL_LANES, WARP


class BarrierError(Exception):
    """Some threads wait at a barrier or a shuffle that others never reach."""


class Bare(NamedTuple):
    """An array that reaches the kernel as it is, without numba's slow wrapper."""

    array: np.ndarray


def launch(kernel: Any, blocks: Any, threads: Any, *args: Any, shared_bytes: int = 0) -> None:
    """Only in a process where CUDA is simulated."""
    cuda.jit(getattr(kernel, "py_func", kernel))[blocks, threads, 0, shared_bytes](*args)


class _Turns:
    """Mixed into numba's thread, which holds the indices. It starts on its first turn."""

    abort: bool
    ident: int | None
    start: Callable[[], None]
    _target: Callable[[], Any]
    at_barrier = False
    offer: tuple[int, Any, int] | None = None  # at a shuffle: its mask, value and distance
    received: Any = None
    exception: Exception | None

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._go, self._paused = threading.Lock(), threading.Lock()
        self._go.acquire()
        self._paused.acquire()

    def run(self) -> None:
        try:
            if self._target() is not None:
                raise TypeError("a kernel cannot return a value; it stores its results in an array")
        except Exception as error:
            error.add_note(f"in {_name(self)}")
            self.exception = error
        finally:
            self._paused.release()

    def take_turn(self) -> None:
        self.at_barrier, self.offer = False, None
        if self.ident is None:
            self.start()
        else:
            self._go.release()
        self._paused.acquire()
        if self.exception:
            raise self.exception

    def _wait(self) -> None:
        self._paused.release()
        self._go.acquire()
        if self.abort:
            raise RuntimeError("another thread of this block failed")

    def syncthreads(self) -> None:
        self.at_barrier = True
        self._wait()

    def shuffle_down(self, mask: int, value: Any, distance: int) -> Any:
        self.offer = mask, value, distance
        self._wait()
        return self.received


def _run_warp(warp: list[Any]) -> None:
    """Until each lane has finished, or is at a barrier."""
    ready = warp
    while ready:
        for thread in ready:
            thread.take_turn()
        ready = [thread for thread in warp if thread.offer]
        for thread in ready:
            mask, value, distance = thread.offer
            for lane, other in enumerate(warp):
                if mask >> lane & 1 and not other.offer:
                    raise _skipped("shuffle", other)
            lane = thread.thread_id % WARP + distance
            source = warp[lane].offer if 0 <= lane < len(warp) else None
            thread.received = source[1] if source else value


def _name(thread: Any) -> str:
    return f"thread {thread.thread_id} of block {thread.blockIdx.x}"


def _skipped(what: str, thread: Any) -> BarrierError:
    return BarrierError(f"{_name(thread)} skips a {what} at which others wait")


def _run_block(kind: type, manager: Any, block: tuple, *args: Any) -> None:
    args = tuple(arg.array if isinstance(arg, Bare) else arg for arg in args)
    places = [place[::-1] for place in np.ndindex(*list(manager._block_dim)[::-1])]  # x is fastest
    threads = [kind(partial(manager._f, *args), manager, block, place, False) for place in places]
    try:
        while True:
            for first in range(0, len(threads), WARP):
                _run_warp(threads[first : first + WARP])
            finished = [thread for thread in threads if not thread.at_barrier]
            if len(finished) == len(threads):
                return
            if finished:
                raise _skipped("barrier", finished[0])
    except Exception:
        for thread in filter(threading.Thread.is_alive, threads):  # let each one that waits end
            thread.abort = True
            thread._go.release()
            thread.join()
        raise


def shuffle_down(mask: int, value: Any, distance: int) -> Any:
    if not isinstance(distance, int | np.integer):
        raise TypeError(f"a shuffle's distance must be an integer, not {distance}; halve with //")
    thread: Any = threading.current_thread()
    return thread.shuffle_down(mask, value, distance)


def _install(numba_simulator: Any) -> None:
    kind = type("SimulatedThread", (_Turns, numba_simulator.BlockThread), {})
    swap, swaps, swapped = numba_simulator.swapped_cuda_module, ExitStack(), set()

    def swap_until_kernel_ends(function: Any, stand_in: Any) -> Any:
        """Numba would restore a module's `cuda` as the first thread leaves a device function."""
        if id(function.__globals__) not in swapped:
            swapped.add(id(function.__globals__))
            swaps.callback(swapped.clear)
            swaps.enter_context(swap(function, stand_in))
        return nullcontext() if isinstance(threading.current_thread(), kind) else swaps

    numba_simulator.swapped_cuda_module = swap_until_kernel_ends
    numba_simulator.BlockManager.run = lambda *args: _run_block(kind, *args)
    numba_simulator.FakeCUDAModule.shfl_down_sync = staticmethod(shuffle_down)
    numba_simulator.FakeCUDAModule.syncwarp = staticmethod(partial(shuffle_down, ALL_LANES, 0, 0))


if SIMULATED:
    _install(simulator_internals())
