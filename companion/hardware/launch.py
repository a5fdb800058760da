"""A numba kernel's launch on raw device memory: packed arguments, and one call of the driver."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np

from companion.hardware import driver

USUAL_SHARED_BYTES = 48 << 10  # a kernel that needs more must ask for it first
# Ways to launch, by the driver's names. `overlap.py` explains EARLY.
COOPERATIVE, EARLY = "COOPERATIVE", "PROGRAMMATIC_STREAM_SERIALIZATION"


@dataclass(frozen=True, slots=True)
class Span:
    """Device memory that a kernel sees as a flat array."""

    address: int
    length: int
    dtype: np.dtype


@dataclass(frozen=True, slots=True)
class Words:
    """Integers that a kernel sees as a tuple. Those at `address_places` are addresses."""

    values: Sequence[int]
    address_places: Sequence[int]


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, np.dtype):
        return numba.from_dtype(kind)[::1]
    if isinstance(kind, tuple):
        named_tuple, fields = kind
        return numba.types.BaseTuple.from_types([*map(_numba_type, fields)], named_tuple)
    if isinstance(kind, int):
        return numba.types.UniTuple(numba.int64, kind)
    return numba.from_dtype(np.dtype(kind))


@cache
def _variant(kernel: Any, kinds: tuple, device: int) -> Any:
    """`device` is the current one. Each has its own copy of the code."""
    loaded = kernel.compile(tuple(map(_numba_type, kinds))).library.get_cufunc()
    return driver.call("cuKernelGetFunction", loaded.handle)


_ALLOWED_BYTES: dict[int, int] = {}  # for each function that has asked


def _allow_shared(function: Any, size: int) -> None:
    """The allowance only grows, because a remembered launch may still need the old one."""
    if size > _ALLOWED_BYTES.get(int(function), USUAL_SHARED_BYTES // 2):  # static arrays count too
        most = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.call("cuFuncSetAttribute", function, most, size)
        _ALLOWED_BYTES[int(function)] = size


def _three(sides: Any) -> tuple[int, ...]:
    return (*map(int, sides), 1, 1)[:3] if isinstance(sides, tuple) else (int(sides), 1, 1)


@cache
def _attribute(name: str) -> Any:
    attribute = driver.api.CUlaunchAttribute()
    attribute.id = getattr(driver.api.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
    attribute.value.cooperative = 1  # `value` is a union, in which each of these flags comes first
    return attribute


class Launch:
    """Each argument is a Span, Words, a tuple of ints, an int, a bool, a NumPy scalar, or a
    NamedTuple of any of these. An address is never a plain int, so that a plan can replace it.

    `words` has eight bytes for each parameter, of which the driver reads as many as it needs.
    """

    def __init__(
        self, kernel: Any, blocks: Any, threads: Any, args: tuple, shared_bytes: int, device: int,
        way: str | None,
    ) -> None:  # fmt: skip
        self.words, self.address_places = array("q"), list[int]()
        self._function = _variant(kernel, self._pack(args), device)
        _allow_shared(self._function, shared_bytes)
        start, count = self.words.buffer_info()
        self._pointers = array("q", range(start, start + 8 * count, 8))
        self._parameters, self._stream = self._pointers.buffer_info()[0], 0
        self._config = config = driver.api.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = _three(blocks)
        config.blockDimX, config.blockDimY, config.blockDimZ = _three(threads)
        config.sharedMemBytes = shared_bytes
        if way:
            config.attrs, config.numAttrs = [_attribute(way)], 1

    def _pack(self, args: tuple) -> tuple:
        """Append the kernel's parameters in numba's order, and give the kinds of `args`.

        A kind stands for a numba type, which would be too slow to build at every launch. It is a
        Span's dtype, a tuple's length, a scalar's class, or a NamedTuple's class and fields' kinds.
        """
        words, kinds = self.words, []
        for arg in args:
            kind: Any = type(arg)
            if kind is int or kind is bool:
                words.append(arg)
            elif kind is Span:  # numba's array: two unused pointers, size, itemsize, data, axes
                kind, itemsize = arg.dtype, arg.dtype.itemsize
                self.address_places.append(len(words) + 4)
                words.extend((0, 0, arg.length, itemsize, arg.address, arg.length, itemsize))
            elif kind is Words:
                kind = len(arg.values)
                self.address_places += [len(words) + place for place in arg.address_places]
                words.extend(arg.values)
            elif not isinstance(arg, tuple):
                words.frombytes(np.asarray(arg).tobytes().ljust(8, b"\0"))
            elif hasattr(arg, "_fields"):
                kind = kind, self._pack(arg)
            else:
                kind = len(arg)
                words.extend(arg)
            kinds.append(kind)
        return tuple(kinds)

    def start(self, stream: int) -> None:
        """The driver copies the words, so they may change as soon as this returns."""
        if stream != self._stream:
            self._stream = -1  # an interrupt must not leave the two apart
            self._config.hStream = self._stream = stream
        driver.call("cuLaunchKernelEx", self._config, self._function, self._parameters, 0)
