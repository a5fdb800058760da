"""Memory and launches for a program on the CPU."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from companion.hardware.vector import CACHE_LINE_BYTES
from companion.kernels.nn import cpu
from companion.kernels.nn.calls import Call, View


class Cpu:
    name, alignment = "cpu", 1

    def __init__(self) -> None:
        self._scratch = np.empty(0, np.uint8)

    def prepare(self, call: Call, job: np.ndarray) -> Callable[[Any], None]:
        passes = cpu.Passes(call, job)
        return lambda queue: passes.run()

    def prepare_super(self, calls: list[Call], jobs: list[np.ndarray]) -> Callable[..., None]:
        return cpu.SuperKernel(calls, jobs).run

    def hold(self, size: int) -> np.ndarray:
        """Starting on a cache line, so that no vector straddles two."""
        memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
        return memory[-self.address_of(memory) % CACHE_LINE_BYTES :]

    def write(self, queue: Any, values: np.ndarray, array: np.ndarray) -> None:
        array[...] = values

    def read(self, queue: Any, array: np.ndarray) -> np.ndarray:
        return array

    def queues(self, arrays: dict[str, np.ndarray]) -> Any:
        return lambda: nullcontext(np)  # for its `empty`

    def put(self, values: np.ndarray) -> np.ndarray:
        return values

    def new_result(self, inputs: Iterable[np.ndarray], shape: tuple, dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def scratch(self, queue: Any, size: int) -> int:
        """Kept between calls, because new memory costs a page fault for each page."""
        if self._scratch.size < size:
            self._scratch = self.hold(size)
        return self.address_of(self._scratch)

    def address_of(self, array: np.ndarray) -> int:
        return array.ctypes.data

    def array_at(self, queue: Any, address: int, view: View) -> np.ndarray:
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        layout = {
            "shape": view.shape,
            "strides": view.strides,
            "typestr": f"|V{view.dtype.itemsize}",
        }
        interface = layout | {"data": (address, False), "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(view.dtype)
