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
    if isinstance(kind, int):
        return numba.types.UniTuple(numba.int64, kind)
    return numba.from_dtype(np.dtype(kind))


@cache
def _variant(kernel: Any, kinds: tuple, device: int) -> Any:
    """`device` is the current one. Each has its own copy of the code."""
    return kernel.compile(tuple(map(_numba_type, kinds))).library.get_cufunc().kernel


def launch(
    kernel: Any, blocks: Any, threads: Any, args: tuple, shared_bytes: int, stream: int,
    device: int, is_cooperative: bool,
) -> None:  # fmt: skip
    """Each argument is a Span, a tuple of ints, an int, a bool or a NumPy scalar."""
    kinds: list[Any] = []
    values: list[Any] = []
    for arg in args:
        if isinstance(arg, Span):  # numba's array: two unused pointers, size, itemsize, data, axes
            kinds.append(arg.dtype)
            itemsize = arg.dtype.itemsize
            values += 0, 0, arg.length, itemsize, arg.address, arg.length, itemsize
        elif isinstance(arg, tuple):
            kinds.append(len(arg))
            values += arg
        else:
            kinds.append(type(arg))
            values.append(arg)
    config = core.LaunchConfig(
        grid=blocks, block=threads, shmem_size=shared_bytes, is_cooperative=is_cooperative
    )
    variant = _variant(kernel, tuple(kinds), device)
    core.launch(core.Stream.from_handle(stream), config, variant, *values)
