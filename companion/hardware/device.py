"""Arrays in GPU memory, whichever library made them."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from companion.hardware import journal
from companion.hardware.cuda import cuda
from companion.hardware.floats import BFLOAT16, bits_type
from companion.hardware.launch import Span
from companion.hardware.limits import DEFAULT_STREAM
from companion.hardware.strides import dense_strides


@dataclass(frozen=True)
class DeviceView:
    """Where an array's values are, in NumPy's terms, and the stream that last worked on them."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    writeable: bool = True
    stream: int = DEFAULT_STREAM
    owner: Any = field(default=None, repr=False, compare=False)  # keeps the memory alive

    __cuda_ndarray__ = True  # so that the public functions take one as an argument

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides, in values instead of bytes."""
        return tuple(stride // self.itemsize for stride in self.strides)

    def runs_in_fours(self, axis: int) -> bool:
        """Whether each line along `axis` is dense and starts on a 16-byte access of four values."""
        others = [
            step
            for other, (step, side) in enumerate(zip(self.steps, self.shape, strict=True))
            if other != axis and side > 1
        ]
        is_aligned = self.address % min(16, 4 * self.itemsize) == 0
        return is_aligned and self.steps[axis] == 1 and not any(step % 4 for step in others)

    @property
    def T(self) -> "DeviceView":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def reshape(self, length: int) -> "DeviceView":
        """A dense array, as one row of that length."""
        return replace(self, shape=(length,), strides=(self.itemsize,))

    def __getitem__(self, slices: tuple[slice, ...]) -> "DeviceView":
        """A view, given one slice for each axis."""
        picks = [range(length)[part] for length, part in zip(self.shape, slices, strict=True)]
        axes = list(zip(picks, self.strides, strict=True))
        return replace(
            self,
            address=self.address + sum(pick.start * stride for pick, stride in axes),
            shape=tuple(len(pick) for pick in picks),
            strides=tuple(pick.step * stride for pick, stride in axes),
        )

    def flat(self) -> tuple[Span, int]:
        """What a kernel takes: all the memory that the view spans, and its first value's index.

        Every layout arrives as one numba type, so a new layout costs no new compile.
        """
        origin, length = 0, min(self.size, 1)
        for side, step in zip(self.shape, self.steps, strict=True) if length else ():
            origin -= (side - 1) * min(step, 0)
            length += (side - 1) * abs(step)
        return Span(self.address - origin * self.itemsize, length, bits_type(self.dtype)), origin

    def footprint(self) -> np.ndarray:
        """A NumPy array at the same addresses, to test for overlap. Reading it would crash."""
        interface = {
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.itemsize}",
            "data": (self.address, True),
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def _is_from(array: Any, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(array, getattr(sys.modules[library], kind))


def _view_through_dlpack(array: Any) -> DeviceView:
    from cuda.core.utils import StridedMemoryView

    view = StridedMemoryView.from_dlpack(array, stream_ptr=DEFAULT_STREAM)
    dtype = np.dtype(view.dtype)
    steps = view.strides or dense_strides(view.shape, 1)
    strides = tuple(step * dtype.itemsize for step in steps)
    return DeviceView(view.ptr, view.shape, strides, dtype, not view.readonly, owner=view)


def view_of(array: Any) -> DeviceView:
    """Describe a CUDA array, with no copy and no wait."""
    if isinstance(array, DeviceView):
        return array
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        return _view_through_dlpack(array)
    stream = interface.get("stream")
    if _is_from(array, "torch", "Tensor"):  # PyTorch leaves its stream out of the interface
        stream = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    # The interface has no name for bfloat16. Libraries call it two raw bytes.
    dtype = BFLOAT16 if interface["typestr"].endswith("V2") else np.dtype(interface["typestr"])
    shape, (address, readonly) = tuple(interface["shape"]), interface["data"]
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    return DeviceView(address, shape, strides, dtype, not readonly, stream or DEFAULT_STREAM, array)


def address_of(array: Any) -> int:
    return array.data_ptr() if hasattr(array, "data_ptr") else view_of(array).address


def maker_like(array: Any, shape: tuple[int, ...], dtype: np.dtype) -> Callable[[Any], Any]:
    """`empty_like` for later arrays of the same kind as this one."""
    if _is_from(array, "torch", "Tensor"):  # which then needs no view
        kind = getattr(sys.modules["torch"], dtype.name)
        sides = shape or [()]  # PyTorch reads loose sides faster than a tuple of them
        if kind == array.dtype:
            return lambda tensor: tensor.new_empty(*sides)
        return lambda tensor: tensor.new_empty(*sides, dtype=kind)
    return lambda other: _new(view_of(other), shape, dtype)


def _new(view: DeviceView, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if _is_from(view.owner, "torch", "Tensor"):
        return maker_like(view.owner, shape, dtype)(view.owner)
    if _is_from(view.owner, "cupy", "ndarray"):
        with view.owner.device:
            return sys.modules["cupy"].empty(shape, dtype)
    stream = 0 if view.stream == DEFAULT_STREAM else cuda.external_stream(view.stream)
    return cuda.device_array(shape, dtype, stream=getattr(view.owner, "stream", stream))


def empty_like(view: DeviceView, shape: tuple[int, ...], dtype: np.dtype | None = None) -> Any:
    """A new array from the library that made `view`, on its device and stream."""
    array = _new(view, shape, view.dtype if dtype is None else dtype)
    journal.current().made(array, view)
    return array
