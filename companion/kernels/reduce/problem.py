"""A reduction as two lists of strided axes, which is all that a kernel needs of any view."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from companion.hardware.floats import BITS_TYPES
from companion.kernels.arguments import Array
from companion.kernels.combining import AMAX, AMIN, MEAN, SUM


class Axis(NamedTuple):
    length: int
    stride: int  # in bytes, as are all offsets here
    out_stride: int = 0


SINGLE = Axis(1, 0)


def total_type(op: int, dtype: np.dtype) -> np.dtype:
    """The type of a running total. No 16-bit type is one, so float32 from 16 bits means bits."""
    if dtype in BITS_TYPES:
        return np.dtype(np.float32)
    if dtype.kind == "f" or op == MEAN:
        return dtype if dtype.kind == "f" else np.dtype(np.float64)
    if op in (AMAX, AMIN):
        return dtype if dtype == np.uint64 else np.promote_types(dtype, np.int32)
    return np.dtype(np.int64)  # an unsigned sum or product wraps to the same bits


@dataclass(frozen=True)
class Problem:
    op: int  # never MEAN, which is a SUM with a divisor
    total: np.dtype
    x: Array
    out: Array
    kept: list[Axis]  # outermost first
    reduced: list[Axis]
    divisor: int = 1
    start: int = 0  # from the first value of `x`
    out_start: int = 0

    @classmethod
    def of(cls, op: int, x: Array, axes: tuple[int, ...], out: Array) -> "Problem":
        """`out` may have kept the reduced axes or not."""
        rank = len(x.shape)
        shown = [axis for axis in range(rank) if len(out.shape) == rank or axis not in axes]
        out_strides = dict(zip(shown, out.strides, strict=True))
        sides = list(enumerate(zip(x.shape, x.strides, strict=True)))
        kept = merge(Axis(*side, out_strides[axis]) for axis, side in sides if axis not in axes)
        reduced = merge(Axis(*side) for axis, side in sides if axis in axes)
        if not size_of(reduced):
            reduced = [Axis(0, 0)]
        divisor = size_of(reduced) if op == MEAN else 1
        total = total_type(op, x.dtype)
        return cls(SUM if op == MEAN else op, total, x, out, kept, reduced, divisor)

    @property
    def outputs(self) -> int:
        return size_of(self.kept)

    @property
    def length(self) -> int:
        return size_of(self.reduced)

    @property
    def innermost(self) -> tuple[Axis, Axis]:
        """The last kept axis, and the last reduced one."""
        return (self.kept or [SINGLE])[-1], (self.reduced or [SINGLE])[-1]

    def in_memory_order(self) -> "Problem":
        """The same results, with every axis running forwards and the closest one last."""
        start, out_start, groups = self.start, self.out_start, []
        for axes in self.kept, self.reduced:
            forwards = []
            for length, stride, out_stride in axes:
                if stride < 0:
                    start += (length - 1) * stride
                    out_start += (length - 1) * out_stride
                    stride, out_stride = -stride, -out_stride
                forwards.append(Axis(length, stride, out_stride))
            groups.append(merge(sorted(forwards, key=distance, reverse=True)))
        return replace(self, kept=groups[0], reduced=groups[1], start=start, out_start=out_start)

    def in_two_passes(self, parts: list[Axis], empty: "Empty") -> tuple["Problem", "Problem"]:
        """One problem that keeps `parts` as well, in scratch memory, and one that reduces them.

        The first has `parts` at the end of its kept axes; the caller says what is left to reduce.
        """
        axes = [*self.kept, *parts]
        strides, size = {}, 1
        for place in sorted(range(len(axes)), key=lambda place: distance(axes[place])):
            strides[place], size = size * self.total.itemsize, size * axes[place].length
        scratch = empty((size,), self.total)
        into = [axis._replace(out_stride=strides[place]) for place, axis in enumerate(axes)]
        out_of = [axis._replace(stride=strides[place]) for place, axis in enumerate(axes)]
        count = len(self.kept)
        return (
            replace(self, out=scratch, kept=into, divisor=1, out_start=0),
            replace(self, x=scratch, kept=out_of[:count], reduced=out_of[count:], start=0),
        )


Empty = Callable[[tuple[int, ...], np.dtype], Array]


def distance(axis: Axis) -> float:
    """Between neighbours in memory. A broadcast axis counts as the outermost."""
    return abs(axis.stride) or math.inf


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def merge(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that visit the same places in the same order."""
    merged: list[Axis] = []
    for length, stride, out_stride in axes:
        if merged and merged[-1][1:] == (length * stride, length * out_stride):
            merged[-1] = Axis(merged[-1].length * length, stride, out_stride)
        elif length != 1:
            merged.append(Axis(length, stride, out_stride))
    return merged


def offsets_of(axes: Iterable[Axis]) -> np.ndarray:
    """Where each position along those axes is, in order."""
    offsets = np.zeros(1, np.int64)
    for length, stride, _ in axes:
        offsets = np.add.outer(offsets, np.arange(length) * stride).ravel()
    return offsets
