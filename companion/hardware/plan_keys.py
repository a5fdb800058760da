"""All that a GPU call's plan depends on, found from its arguments in a few microseconds."""

import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from types import NoneType
from typing import Any

import numpy as np

from companion.hardware.limits import DEFAULT_STREAM

MOST_ITEMS = 4096  # in a key. Lists that would make it longer are data
ALIGNMENT = 256  # no choice may depend on more of an address than its remainder by this


class Unplanned(Exception):
    """The call is on the CPU, or unusual, or wrong. The function itself will say which."""


@lru_cache(1024)
def extent(shape: tuple[int, ...], steps: tuple[int, ...], unit: int, size: int) -> range:
    """The bytes that an array spans, counted from its first value. A step is `unit` bytes."""
    if not all(shape):
        raise Unplanned
    reaches = [(side - 1) * step * unit for side, step in zip(shape, steps, strict=True)]
    return range(sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0) + size)


class Arguments:
    """A call's key, and what the key leaves out: its arrays, their addresses and their stream."""

    __slots__ = "addresses", "arrays", "extents", "key", "places"

    def __init__(self, args: tuple, options: dict[str, Any]) -> None:
        self.key: list[Any] = [*options]
        self.arrays: list[Any] = []
        self.addresses: list[int] = []
        self.extents: list[range] = []
        self.places: set[tuple[int, int]] = set()  # (device, stream)
        self.add_all((*args, *options.values()))
        if len(self.places) != 1:
            raise Unplanned
        if len(self.arrays) > 1:
            self._add_overlaps()

    def _add_overlaps(self) -> None:
        """Arrays whose spans meet must lie just as they did, even if they only interleave."""
        addresses, arrays, extents = self.addresses, self.arrays, self.extents
        end = last = 0
        for start, i in sorted([(at + extents[i].start, i) for i, at in enumerate(addresses)]):
            if start < end:
                self.key += last, i, addresses[i] - addresses[last], arrays[i] is arrays[last]
            end, last = max(end, addresses[i] + extents[i].stop), i

    def add_all(self, values: Iterable[Any]) -> None:
        for value in values:
            kind: Any = type(value)
            _adder(kind)(self, value)

    def add_setting(self, value: Any) -> None:
        self.key.append(repr(value))  # which tells 1 from True, and 0.0 from -0.0

    def add_items(self, items: Any) -> None:
        if len(self.key) + len(items) > MOST_ITEMS:
            raise Unplanned
        is_dict = type(items) is dict
        self.key.append((type(items), *items) if is_dict else (type(items), len(items)))
        self.add_all(items.values() if is_dict else items)

    def add_parts(self, value: Any) -> None:
        self.add_items(value.as_arguments())

    def add_tensor(self, tensor: Any) -> None:
        """PyTorch's own methods take a fifth of the time of its CUDA array interface."""
        if not tensor.is_cuda:
            raise Unplanned
        address, device, dtype = tensor.data_ptr(), tensor.get_device(), tensor.dtype
        layout = tensor.shape, tensor.stride(), dtype.itemsize, dtype.itemsize
        self.key.append((layout, address % ALIGNMENT, device, dtype, tensor.requires_grad))
        self.arrays.append(tensor)
        self.addresses.append(address)
        self.extents.append(extent(*layout))
        stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(device)
        self.places.add((device, stream or DEFAULT_STREAM))

    def add_other(self, array: Any) -> None:
        if not (hasattr(array, "__cuda_ndarray__") or hasattr(array, "__cuda_array_interface__")):
            raise Unplanned
        from companion.hardware.device import view_of
        from companion.hardware.driver import device_at

        view = view_of(array)
        if (device := device_at(view.address)) is None:
            raise Unplanned
        layout, address = (view.shape, view.strides, 1, view.itemsize), view.address
        self.key.append((layout, address % ALIGNMENT, device, view.dtype, view.writeable))
        self.arrays.append(array)
        self.addresses.append(address)
        self.extents.append(extent(*layout))
        self.places.add((device, view.stream))


@cache
def _adder(kind: Any) -> Callable[[Arguments, Any], None]:
    if kind in (int, float, bool, str, NoneType) or issubclass(kind, np.number | np.bool_):
        return Arguments.add_setting
    if kind in (tuple, list, dict):
        return Arguments.add_items
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return Arguments.add_tensor
    return Arguments.add_parts if hasattr(kind, "as_arguments") else Arguments.add_other
