"""Launching kernels in order with the caller's own GPU work."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from companion.hardware.cuda import CAN_COMPILE, cuda, why_no_gpu
from companion.hardware.device import DEFAULT_STREAM, DeviceView
from companion.hardware.launch import launch
from companion.hardware.strides import dense_strides

if CAN_COMPILE:
    from cuda.bindings import driver

RETAINED_BYTES = 1 << 30  # freed scratch memory that is kept, because mapping it again is slow


def call_driver(name: str, *args: Any) -> Any:
    """Call a function of the CUDA driver, and raise if it fails."""
    status, *results = getattr(driver, name)(*args)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU has no memory left for this call's scratch space")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed with {status.name}")
    return results[0] if results else None


@cache
def _has_pools(device: int) -> bool:
    """Stream-ordered ones. Windows's TCC driver and some virtual GPUs have none."""
    supported = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
    return bool(call_driver("cuDeviceGetAttribute", supported, call_driver("cuDeviceGet", device)))


@cache
def _scratch_pool(device: int) -> Any:
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = device
    pool = call_driver("cuMemPoolCreate", properties)
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call_driver("cuMemPoolSetAttribute", pool, threshold, driver.cuuint64_t(RETAINED_BYTES))
    return pool


@cache
def _sm_count(device: int) -> int:
    return cuda.gpus[device].MULTIPROCESSOR_COUNT


@cache
def _chip_threads(device: int) -> int:
    """How many threads the GPU holds at once."""
    return _sm_count(device) * cuda.gpus[device].MAX_THREADS_PER_MULTIPROCESSOR


def capture(enqueue: Callable[[], object], stream: int) -> Callable[[int], None]:
    """Record what `enqueue` puts on the stream as a CUDA graph. Gives its replay on a stream."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    call_driver("cuStreamBeginCapture", stream, relaxed)
    try:
        enqueue()
    finally:
        graph = call_driver("cuStreamEndCapture", stream)
    executable = call_driver("cuGraphInstantiate", graph, 0)

    def replay(on: int) -> None:
        call_driver("cuGraphLaunch", executable, on)

    weakref.finalize(replay, driver.cuGraphDestroy, graph)
    weakref.finalize(replay, driver.cuGraphExecDestroy, executable)
    return replay


class Queue:
    """One call's launches and scratch memory. Until it reads, a graph can capture it."""

    def __init__(self, device: int, stream: int, on_exit: ExitStack) -> None:
        self._device, self.stream, self._on_exit = device, stream, on_exit

    @property
    def chip_threads(self) -> int:
        return _chip_threads(self._device)

    def launch(
        self, kernel: Any, blocks: Any, threads: Any, *args: Any, shared_bytes: int = 0
    ) -> None:
        launch(kernel, blocks, threads, args, shared_bytes, self.stream, self._device, False)

    def launch_cooperative(
        self, kernel: Any, blocks: int, blocks_per_sm: int, threads: int, *args: Any
    ) -> None:
        """With no more blocks than the chip holds at once."""
        most = blocks_per_sm * _sm_count(self._device)
        launch(kernel, min(blocks, most), threads, args, 0, self.stream, self._device, True)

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
        if int(call_driver("cuStreamIsCapturing", self.stream)):
            raise RuntimeError("a CUDA graph cannot record this call; bind the program first")
        call_driver("cuMemcpyHtoDAsync", address, values.ctypes.data, values.nbytes, self.stream)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceView:
        """Dense scratch memory, which lasts until the call's last launch has finished."""
        address = self._allocate(max(1, math.prod(shape) * dtype.itemsize))
        return DeviceView(int(address), shape, dense_strides(shape, dtype.itemsize), dtype)

    def _allocate(self, size: int) -> Any:
        if _has_pools(self._device):
            pool = _scratch_pool(self._device)
            address = call_driver("cuMemAllocFromPoolAsync", size, pool, self.stream)
            self._on_exit.callback(call_driver, "cuMemFreeAsync", address, self.stream)
            return address
        if int(call_driver("cuStreamIsCapturing", self.stream)):
            raise RuntimeError(
                "a CUDA graph cannot record this call: it needs scratch memory, and this GPU's "
                "driver has no stream-ordered memory pools"
            )
        address = call_driver("cuMemAlloc", size)
        self._on_exit.callback(call_driver, "cuMemFree", address)
        self._on_exit.callback(call_driver, "cuStreamSynchronize", self.stream)  # which runs first
        return address

    def zeroed(self, scratch: DeviceView) -> DeviceView:
        """Fill dense memory with zeros."""
        size = scratch.size * scratch.itemsize
        call_driver("cuMemsetD8Async", scratch.address, 0, size, self.stream)
        return scratch

    def read(self, view: DeviceView) -> np.ndarray:
        """A copy on the host. This alone waits for the GPU, so a graph cannot capture it."""
        span, origin = view.flat()
        memory = np.empty(span.length, view.dtype)
        copy = memory.ctypes.data, span.address, memory.nbytes, self.stream
        call_driver("cuMemcpyDtoHAsync", *copy)
        call_driver("cuStreamSynchronize", self.stream)
        return np.ndarray(view.shape, view.dtype, memory, origin * view.itemsize, view.strides)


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
    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    devices = {}
    for name, view in views.items():
        if view.size:
            status, devices[name] = driver.cuPointerGetAttribute(ordinal, view.address)
            if status != driver.CUresult.CUDA_SUCCESS:
                raise ValueError(f"{name} says it is on a GPU, but {view.address:#x} is not")
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} is on GPU {device}" for name, device in devices.items())
        raise ValueError(f"{places}; all must be on one device")
    return next(iter(devices.values())) if devices else cuda.get_current_device().id


@cache
def _context(device: int) -> Any:
    with cuda.gpus[device]:
        return call_driver("cuCtxGetCurrent")


@contextmanager
def _ordered(device: int, stream: int, *others: int) -> Iterator[Queue]:
    with ExitStack() as on_exit:
        call_driver("cuCtxPushCurrent", _context(device))
        on_exit.callback(driver.cuCtxPopCurrent)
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
