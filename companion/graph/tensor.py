"""A value in a graph, with its operators and its views."""

import math
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from companion.graph.marks import UNMARKED, Marks
from companion.hardware.strides import dense_strides, is_dense
from companion.kernels.formats import is_quantised, name_of
from companion.kernels.reduce.checks import as_integers


@dataclass(eq=False, repr=False, slots=True)
class Tensor:
    graph: Any  # the Graph that made it. That is built on this file, which cannot import it
    number: int  # in the order of creation, which is the order of running
    op: str
    operands: tuple["Tensor", ...]
    settings: dict[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]
    offset: int = 0
    base: "Tensor | None" = None  # whose memory this is, if not its own
    marks: Marks = UNMARKED
    version: int = 0  # how many times `set_rows` had written that memory

    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__

    def __repr__(self) -> str:
        return f"Tensor({self.op}, {self.shape}, {name_of(self.dtype)})"

    @property
    def owner(self) -> "Tensor":
        return self.base or self

    @property
    def is_dense(self) -> bool:
        return is_dense(self.shape, self.strides, self.dtype.itemsize)

    def __add__(self, other: Any) -> "Tensor":
        return self.graph.add(self, other)

    def __radd__(self, other: Any) -> "Tensor":
        return self.graph.add(other, self)

    def __sub__(self, other: Any) -> "Tensor":
        return self.graph.sub(self, other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.sub(other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return self.graph.mul(self, other)

    def __rmul__(self, other: Any) -> "Tensor":
        return self.graph.mul(other, self)

    def __neg__(self) -> "Tensor":
        return self.graph.scale(self, -1)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.graph.matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Tensor":
        return self.graph.matmul(other, self)

    def reshape(self, *shape: Any) -> "Tensor":
        """A view, of a copy if this tensor is not dense. One side may be -1."""
        sides = as_integers("shape", shape[0] if len(shape) == 1 else shape)
        source = self if self.is_dense else self.graph.copy(self)
        sides = np.broadcast_to(False, math.prod(self.shape)).reshape(sides).shape
        return self.graph._view(source, sides, dense_strides(sides, self.dtype.itemsize), 0)

    def transpose(self, *axes: Any) -> "Tensor":
        return self._view_as(lambda array: array.transpose(*axes))

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def __getitem__(self, index: Any) -> "Tensor":
        parts = index if isinstance(index, tuple) else (index,)
        for part in parts:
            if isinstance(part, bool) or not isinstance(
                part, int | np.integer | slice | EllipsisType | None
            ):
                raise TypeError(
                    f"an index is a {type(part).__name__}; it must be an integer or a slice"
                )
        is_band = len(parts) == 1 and isinstance(parts[0], slice) and parts[0].step in (None, 1)
        if is_quantised(self.dtype) and not (is_band and self.strides[1] == 0):
            return self.graph.copy(self)[index]  # only a run of whole rows can stay in blocks
        return self._view_as(lambda array: array[parts if ... in parts else (*parts, ...)])

    def _view_as(self, take_view: Any) -> "Tensor":
        """NumPy works the view out, on a stand-in whose values are never read."""
        start = np.empty(1, f"V{self.dtype.itemsize}")
        view = take_view(np.lib.stride_tricks.as_strided(start, self.shape, self.strides))
        return self.graph._view(
            self, view.shape, view.strides, view.ctypes.data - start.ctypes.data
        )
