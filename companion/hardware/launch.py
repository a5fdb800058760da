"""Launching a numba kernel on raw device memory, without numba's slow search for a variant."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np

from companion.hardware.cuda import CAN_COMPILE

if CAN_COMPILE:
    from cuda import core


@dataclass(frozen=True, slots=True)
class Span:
    """Device memory that a kernel sees as a flat array."""

    address: int
    length: int
    dtype: np.dtype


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
    return kernel.compile(tuple(map(_numba_type, kinds))).library.get_cufunc().kernel


def _flatten(args: tuple, values: list[Any]) -> tuple:
    """Append the kernel's parameters to `values`, in numba's order, and give the kinds of `args`.

    A kind stands for a numba type, which would be too slow to build at every launch. It is a Span's
    dtype, a plain tuple's length, a scalar's class, or a NamedTuple's class and its fields' kinds.
    """
    kinds: list[Any] = []
    for arg in args:
        kind: Any = type(arg)
        if kind is int:  # the commonest, so it skips the other tests
            values.append(arg)
        elif kind is Span:  # numba's array: two unused pointers, size, itemsize, data, axes
            kind = arg.dtype
            itemsize = kind.itemsize
            values += 0, 0, arg.length, itemsize, arg.address, arg.length, itemsize
        elif not isinstance(arg, tuple):
            values.append(arg)
        elif hasattr(arg, "_fields"):
            kind = kind, _flatten(arg, values)
        else:
            kind = len(arg)
            values += arg
        kinds.append(kind)
    return tuple(kinds)


def launch(
    kernel: Any, blocks: Any, threads: Any, args: tuple, shared_bytes: int, stream: int,
    device: int, is_cooperative: bool,
) -> None:  # fmt: skip
    """Each argument is a Span, a tuple of ints, an int, a bool, a NumPy scalar, or a NamedTuple
    of any of these.
    """
    values: list[Any] = []
    kinds = _flatten(args, values)
    config = core.LaunchConfig(
        grid=blocks, block=threads, shmem_size=shared_bytes, is_cooperative=is_cooperative
    )
    variant = _variant(kernel, kinds, device)
    core.launch(core.Stream.from_handle(stream), config, variant, *values)
