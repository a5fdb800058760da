"""A GPU made of the emulator. It stands in for NVIDIA's driver, so everything above that is real.

Its memory is this process's. Work runs as it is queued, unless a graph is capturing it. A finding
fails the launch.
"""

import contextlib
import ctypes
import itertools
import weakref
from functools import cache
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

from companion.emulator import load
from companion.hardware import driver as our_driver
from companion.hardware import launch, numba_ptx, queue, replay
from companion.hardware.cuda import cuda
from tests.compiling import ptx_file

SMS, THREADS_PER_SM = 4, 2048  # few, so that small inputs fill the chip and take every path
_allocations = weakref.WeakValueDictionary()  # by address
_capturing = {}  # for each stream, its work so far
_variants = []  # a function's handle is its place here
is_skipping = False  # kernels, in a call that is made only for its plan


def _allocate(size):
    """Aligned as on a GPU, and full of NaNs."""
    room = bytearray(b"\xff" * (size + 256))
    skipped = -np.frombuffer(room, np.uint8).ctypes.data % 256
    memory = np.frombuffer(memoryview(room)[skipped : skipped + size], np.uint8)
    _allocations[memory.ctypes.data] = memory
    return memory


def _array_at(address, length, dtype):
    for start, memory in list(_allocations.items()):
        if start <= address and address + length * dtype.itemsize <= start + len(memory):
            return np.ndarray(length, dtype, memory, address - start)
    assert not length, f"{length} values at {address:#x} are in no one allocation"
    return np.zeros(0, dtype)


class DeviceArray:
    def __init__(self, shape, dtype=np.float64, stream=0):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self._values = np.ndarray(shape, dtype, _allocate(size))
        self.shape, self.dtype = self._values.shape, self._values.dtype
        self.__cuda_array_interface__ = self._values.__array_interface__

    @classmethod
    def of(cls, values):
        array = cls(values.shape, values.dtype)
        array._values[...] = values
        return array

    def copy_to_host(self):
        return self._values.copy()


def _enqueue(stream, work):
    _capturing[stream].append(work) if stream in _capturing else work()


class Driver:
    """Each function gives its result, if it has one. `install` adds the status."""

    def __init__(self):
        self.scratch, self.allowed_bytes = {}, {}

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        memory = _allocate(size)
        self.scratch[memory.ctypes.data] = memory
        _enqueue(stream, lambda: memory.fill(255))  # a graph keeps it alive
        return memory.ctypes.data

    def cuMemFreeAsync(self, address, stream):
        del self.scratch[address]

    def cuMemsetD8Async(self, address, value, size, stream):
        _enqueue(stream, lambda: _array_at(address, size, np.dtype("u1")).fill(value))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert stream not in _capturing
        ctypes.memmove(target, source, size)

    cuMemcpyDtoHAsync = cuMemcpyHtoDAsync

    def cuStreamBeginCapture(self, stream, mode):
        _capturing[stream] = []

    def cuStreamIsCapturing(self, stream):
        return stream in _capturing

    def cuStreamEndCapture(self, stream):
        return _capturing.pop(stream)

    def cuGraphInstantiate(self, graph, flags):
        return graph

    def cuGraphLaunch(self, graph, stream):
        for work in graph:
            _enqueue(stream, work)

    def cuFuncSetAttribute(self, function, attribute, size):
        assert size <= 163 << 10, "a GPU of compute capability 8.0 has no more"
        self.allowed_bytes[function] = size

    def cuLaunchKernelEx(self, config, function, pointers, extra):
        shared_bytes, stream = config.sharedMemBytes, int(config.hStream)
        blocks = config.gridDimX, config.gridDimY, config.gridDimZ
        threads = config.blockDimX, config.blockDimY, config.blockDimZ
        assert shared_bytes <= self.allowed_bytes.get(function, 48 << 10)
        kernel, kinds = _variants[function]
        values = _parameters(kinds, pointers)

        def work():
            options = {"shared_bytes": shared_bytes, "reachable": [*_allocations.values()]}
            run = kernel[blocks, threads](*values, **options)
            assert not run.findings, (run.findings, [x.lines for x in run.findings])

        if not is_skipping:
            _enqueue(stream, work)

    def cuPointerGetAttribute(self, attribute, address):
        return 0

    def cuDeviceGetAttribute(self, attribute, device):
        return 1


@cache
def _variant(kernel, kinds, device):
    signature = tuple(map(launch._numba_type, kinds))
    _variants.append((load(ptx_file(kernel, signature, numba_ptx.CAPABILITY)), kinds))
    return len(_variants) - 1


def _without_nesting(kinds):
    """A NamedTuple's fields take its place."""
    for kind in kinds:
        if isinstance(kind, tuple):
            _, fields = kind
            yield from _without_nesting(fields)
        else:
            yield kind


def _parameters(kinds, pointers):
    """Each address becomes an array again, so that a kernel is held to the span it was given."""
    places = (ctypes.c_int64.from_address(at).value for at in itertools.count(pointers, 8))

    def take(kind=int):
        value = np.frombuffer(ctypes.string_at(next(places), 8), kind)[0]
        return kind(value)

    values = []
    for kind in _without_nesting(kinds):
        if isinstance(kind, np.dtype):
            words = [take() for _ in range(7)]
            values += *words[:4], _array_at(words[4], words[2], kind), *words[5:]
        else:
            values += [take() for _ in range(kind)] if isinstance(kind, int) else [take(kind)]
    return values


def _launched(plan, launch, launched=replay.Plan.launched):
    """An address in a plain int would go on pointing into the first call's arrays."""
    plain = [word for place, word in enumerate(launch.words) if place not in launch.address_places]
    assert not (plan._is_whole and any(map(plan._relative, plain))), "use a Span, or Words"
    launched(plan, launch)


def install():
    fake, streams = Driver(), itertools.count(3)

    def with_status(name):
        function = getattr(fake, name, lambda *args: None)
        return lambda *args: (driver.CUresult.CUDA_SUCCESS, function(*args))

    names = {x: with_status(x) if x[:2] == "cu" and x[2].isupper() else y
             for x, y in vars(driver).items()}  # fmt: skip
    our_driver.api, queue.why_no_gpu = SimpleNamespace(**names), lambda: None
    launch._variant, replay.Plan.launched = _variant, _launched
    gpu = contextlib.nullcontext()
    gpu.id, gpu.MULTIPROCESSOR_COUNT, gpu.MAX_THREADS_PER_MULTIPROCESSOR = 0, SMS, THREADS_PER_SM
    gpu.compute_capability = numba_ptx.CAPABILITY
    numba_ptx.internals("dispatcher").get_current_device = lambda: gpu
    cuda.gpus, cuda.get_current_device = [gpu], lambda: gpu
    cuda.to_device, cuda.device_array, cuda.stream = DeviceArray.of, DeviceArray, streams.__next__
