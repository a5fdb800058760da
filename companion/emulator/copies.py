"""Copies of a call's arguments, in which views keep their layout, and overlaps are kept too."""

import copy
import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.checking.memory import allocations


def _mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Through lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, kind, change) for item in value)
    if type(value) is dict:
        return {key: _mapped(item, kind, change) for key, item in value.items()}
    return value


def arrays_in(value: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    _mapped(value, np.ndarray, found.append)
    return found


class _View(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    buffer: int
    offset: int
    strides: tuple[int, ...]
    is_writeable: bool


class Copies:
    """It can be pickled, as the views themselves could not."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        arrays = [x for x in arrays_in(tuple(arguments)) if x.size and not x.dtype.hasobject]
        homes = dict(zip(map(id, arrays), allocations(arrays), strict=True))
        self._buffers = {start: np.empty(end - start, np.uint8) for start, end, _ in homes.values()}
        for start, buffer in self._buffers.items():
            ctypes.memmove(buffer.ctypes.data, start, len(buffer))

        def described(array: np.ndarray) -> Any:
            if id(array) not in homes:
                return array
            start = homes[id(array)].start
            offset, is_writeable = array.ctypes.data - start, array.flags.writeable
            return _View(array.shape, array.dtype, start, offset, array.strides, is_writeable)

        self._described = copy.deepcopy(_mapped(tuple(arguments), np.ndarray, described))

    @property
    def arguments(self) -> tuple:
        def view(of: _View) -> np.ndarray:
            array = np.ndarray(of.shape, of.dtype, self._buffers[of.buffer], of.offset, of.strides)
            array.flags.writeable = of.is_writeable
            return array

        return _mapped(self._described, _View, view)

    def write_back(self, originals: Sequence[Any]) -> None:
        pairs = zip(arrays_in(tuple(originals)), arrays_in(self.arguments), strict=True)
        for original, changed in pairs:
            if original.flags.writeable:
                original[...] = changed
