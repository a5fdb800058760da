"""Memory and launches for a program on the GPU."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda
from companion.hardware.device import DeviceView, empty_like, view_of
from companion.hardware.plans import planned
from companion.hardware.queue import Queue, queue_for, queues_for, require_gpu
from companion.hardware.strides import dense_strides
from companion.kernels.gemm import gpu as products
from companion.kernels.nn import gpu, gpu_super
from companion.kernels.nn.calls import View


def _typed(memory: DeviceView, shape: tuple[int, ...], dtype: np.dtype) -> DeviceView:
    return replace(memory, shape=shape, strides=dense_strides(shape, dtype.itemsize), dtype=dtype)


@planned
def _multiply_rounded(a: DeviceView, b: DeviceView, c: DeviceView) -> DeviceView:
    """It reads a rounded copy of `a`, so `c` may overlap that."""
    with queue_for(c=c) as queue:
        products.Gpu(queue).multiply_16_bit(a, b, c)
    return c


class Gpu:
    name, alignment = "gpu", 16
    prepare, prepare_super = staticmethod(gpu.prepare), staticmethod(gpu_super.prepare)
    multiply_rounded = staticmethod(_multiply_rounded)

    def __init__(self) -> None:
        require_gpu()

    def hold(self, size: int) -> DeviceView:
        return view_of(cuda.device_array(max(size, 1), np.uint8))

    def write(self, queue: Queue, values: np.ndarray, array: DeviceView) -> None:
        queue.write(values, array.address)

    def read(self, queue: Queue, array: DeviceView) -> np.ndarray:
        return queue.read(array)

    def queues(self, arrays: dict[str, DeviceView]) -> Any:
        return queues_for(**arrays)

    def put(self, values: np.ndarray) -> DeviceView:
        memory = view_of(cuda.to_device(np.ascontiguousarray(values).reshape(-1).view(np.uint8)))
        return _typed(memory, values.shape, values.dtype)

    def new_result(self, inputs: Iterable[DeviceView], shape: tuple, dtype: np.dtype) -> Any:
        first = next(iter(inputs), None)
        return empty_like(first, shape, dtype) if first else cuda.device_array(shape, dtype)

    def scratch(self, queue: Queue, size: int) -> int:
        """Taken from the pool for each call, so that calls on different streams share none."""
        return queue.empty((size,), np.dtype(np.uint8)).address if size else 0

    def address_of(self, array: DeviceView) -> int:
        return array.address

    def array_at(self, queue: Queue, address: int, view: View) -> DeviceView:
        return DeviceView(address, view.shape, view.strides, view.dtype, stream=queue.stream)
