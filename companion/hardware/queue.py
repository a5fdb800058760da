"""Launching kernels in order with the caller's own GPU work."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from companion.hardware import driver, journal
from companion.hardware.cuda import cuda, why_no_gpu
from companion.hardware.device import DeviceView
from companion.hardware.launch import COOPERATIVE, EARLY, Launch
from companion.hardware.limits import DEFAULT_STREAM
from companion.hardware.strides import dense_strides

FLAG = np.dtype(np.int32)


@cache
def _sm_count(device: int) -> int:
    return cuda.gpus[device].MULTIPROCESSOR_COUNT


@cache
def _chip_threads(device: int) -> int:
    """How many threads the GPU holds at once."""
    return _sm_count(device) * cuda.gpus[device].MAX_THREADS_PER_MULTIPROCESSOR


def capture(enqueue: Callable[[], object], stream: int) -> Callable[[int], None]:
    """Record what `enqueue` puts on the stream as a CUDA graph. Gives its replay on a stream."""
    relaxed = driver.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    driver.call("cuStreamBeginCapture", stream, relaxed)
    try:
        enqueue()
    finally:
        graph = driver.call("cuStreamEndCapture", stream)
    executable = driver.call("cuGraphInstantiate", graph, 0)

    def replay(on: int) -> None:
        driver.call("cuGraphLaunch", executable, on)

    weakref.finalize(replay, driver.api.cuGraphDestroy, graph)
    weakref.finalize(replay, driver.api.cuGraphExecDestroy, executable)
    return replay


class Queue:
    """One call's launches and scratch memory. Until it reads, a graph can capture it."""

    def __init__(self, device: int, stream: int, on_exit: ExitStack) -> None:
        self._device, self.stream, self._on_exit = device, stream, on_exit
        self._journal = journal.current()
        on_exit.callback(self._journal.opened(device, stream))

    @property
    def sm_count(self) -> int:
        return _sm_count(self._device)

    @property
    def chip_threads(self) -> int:
        return _chip_threads(self._device)

    def launch(
        self, kernel: Any, blocks: Any, threads: Any, *args: Any, shared_bytes: int = 0
    ) -> None:
        self._start(Launch(kernel, blocks, threads, args, shared_bytes, self._device, None))

    def launch_early(
        self, kernel: Any, blocks: int, threads: int, *args: Any, shared_bytes: int = 0
    ) -> None:
        """For a kernel that calls `overlap.await_earlier_kernels` before it touches memory."""
        self._start(Launch(kernel, blocks, threads, args, shared_bytes, self._device, EARLY))

    def launch_cooperative(
        self, kernel: Any, blocks: int, blocks_per_sm: int, threads: int, *args: Any
    ) -> None:
        """With no more blocks than the chip holds at once."""
        blocks = min(blocks, blocks_per_sm * self.sm_count)
        self._start(Launch(kernel, blocks, threads, args, 0, self._device, COOPERATIVE))

    def _start(self, launch: Launch) -> None:
        launch.start(self.stream)
        self._journal.launched(launch)

    def rehearse(self, work: Callable[["Queue"], None]) -> Callable[["Queue"], None]:
        """Do the work. Gives a way to do it again on the same memory, which packs no arguments."""
        with journal.keeping(launches := journal.Launches()):
            work(Queue(self._device, self.stream, self._on_exit))

        def again(queue: "Queue") -> None:
            for launch in launches.found:
                launch.start(queue.stream)

        return again if launches.is_whole else work

    def record(self, work: Callable[["Queue"], None]) -> Callable[["Queue"], None]:
        """The same work as a CUDA graph, which costs the host next to nothing. Nothing runs now."""
        stream = cuda.stream()  # the default stream cannot be recorded

        def enqueue() -> None:
            with ExitStack() as on_exit:
                work(Queue(self._device, int(stream), on_exit))

        replay = capture(enqueue, int(stream))
        return lambda queue: replay(queue.stream)

    def write(self, values: np.ndarray, address: int) -> None:
        """Copy a dense array to the GPU. It may be changed as soon as this returns."""
        if driver.is_capturing(self.stream):
            raise RuntimeError("a CUDA graph cannot record this call; bind the program first")
        driver.call("cuMemcpyHtoDAsync", address, values.ctypes.data, values.nbytes, self.stream)
        self._journal.spoil()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceView:
        """Dense scratch memory, which lasts until the call's last launch has finished."""
        size = max(1, math.prod(shape) * dtype.itemsize)
        address = driver.allocate(size, self._device, self.stream)
        self._on_exit.callback(driver.free, address, self._device, self.stream)
        self._journal.allocated(address, size)
        strides = dense_strides(shape, dtype.itemsize)
        return DeviceView(address, shape, strides, dtype, stream=self.stream)

    def zeroed(self, scratch: DeviceView) -> DeviceView:
        """Fill dense memory with zeros."""
        size = scratch.size * scratch.itemsize
        driver.zero(scratch.address, size, self.stream)
        self._journal.zeroed(scratch.address, size)
        return scratch

    def read(self, view: DeviceView) -> np.ndarray:
        """A copy on the host. It waits for the GPU."""
        span, origin = view.flat()
        memory = np.empty(span.length, view.dtype)
        driver.read(memory.ctypes.data, span.address, memory.nbytes, self.stream)
        self._journal.spoil()
        return np.ndarray(view.shape, view.dtype, memory, origin * view.itemsize, view.strides)

    def new_flag(self) -> DeviceView:
        return self.zeroed(self.empty((1,), FLAG))

    def read_flag(self, flag: DeviceView) -> int:
        """It waits for the GPU. Nothing of the caller's may have been written yet, because a plan
        that finds another value here starts the whole call again.
        """
        value = np.empty((), FLAG)
        driver.read(value.ctypes.data, flag.address, value.nbytes, self.stream)
        self._journal.read_flag(flag.address, int(value))
        return int(value)


def _run_after(later: int, earlier: int) -> None:
    event = cuda.event(timing=False)
    event.record(cuda.external_stream(earlier))
    event.wait(cuda.external_stream(later))


@cache
def require_gpu() -> None:
    if reason := why_no_gpu():
        raise RuntimeError(f"CUDA arrays need a usable GPU, but {reason}")


def _device_of(views: dict[str, DeviceView]) -> int:
    require_gpu()
    devices: dict[str, Any] = {
        name: driver.device_at(view.address) for name, view in views.items() if view.size
    }
    for name in (name for name, device in devices.items() if device is None):
        raise ValueError(f"{name} says it is on a GPU, but {views[name].address:#x} is not")
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} is on GPU {device}" for name, device in devices.items())
        raise ValueError(f"{places}; all must be on one device")
    return next(iter(devices.values())) if devices else cuda.get_current_device().id


@contextmanager
def _ordered(device: int, stream: int, *others: int) -> Iterator[Queue]:
    with ExitStack() as on_exit:
        driver.call("cuCtxPushCurrent", driver.context(device))
        on_exit.callback(driver.api.cuCtxPopCurrent)
        for other in others:
            _run_after(stream, other)
            on_exit.callback(_run_after, other, stream)
        yield Queue(device, stream, on_exit)


def queues_for(**views: DeviceView) -> Callable[[], AbstractContextManager[Queue]]:
    """Opens a queue on the first view's stream. Work on the others' is ordered around it."""
    streams = dict.fromkeys(view.stream for view in views.values()) or [DEFAULT_STREAM]
    return partial(_ordered, _device_of(views), *streams)


def queue_for(**views: DeviceView) -> AbstractContextManager[Queue]:
    return queues_for(**views)()
