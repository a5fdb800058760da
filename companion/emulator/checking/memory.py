"""One address space for every kind of memory, in which an address tells where it came from.

Each array lies alone in a huge stretch of addresses, so a stray index lands in no other array, and
the nearest one is the array that the pointer came from. A generic address needs no conversion.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from companion.emulator import limits

GENERIC, GLOBAL, SHARED, LOCAL, CONST, PARAM = range(6)
SPACES = {"global": GLOBAL, "shared": SHARED, "local": LOCAL, "const": CONST, "param": PARAM}
# The columns of the table that the compiled code searches.
_COLUMNS = 10
LOW, HIGH, START, SPACE, HOST, STRIDE, MARKS, SHADOW, GRANULE_BITS, IS_WRITEABLE = range(_COLUMNS)

UNWRITTEN = 255  # the mark of a byte that nothing has stored to. As data, it makes a NaN or −1
_ALLOCATION_BITS = 48  # room for any 32-bit index, times any element
_WINDOW_BITS, _FIRST_WINDOW, _WINDOWS = 20, 1 << 30, 1024  # PTX keeps these addresses in 32 bits


@dataclass(eq=False)
class Region:
    """An argument or a variable: the addresses from `low` up to `high`."""

    name: str
    space: int
    start: int  # of its allocation, from which alignment is counted
    low: int
    high: int
    pointer: int  # that the kernel is given
    is_writeable: bool = True
    host: int = 0  # where `start` is in this process
    shadow: int = -1  # its allocation's number for the race checker, if anything can write to it
    array: np.ndarray | None = None  # in global memory
    # Anywhere else: the bytes and then their marks, with a row for each block or thread.
    storage: np.ndarray = field(default_factory=lambda: np.empty((2, 0, 0), np.uint8))

    @property
    def stride(self) -> int:
        """From one block's or thread's copy to the next."""
        _, owners, size = self.storage.shape
        return size if owners > 1 else 0

    @property
    def _numbers(self) -> np.ndarray | None:
        """Its array, if a kernel would index that as NumPy does."""
        return self.array if self.array is not None and not self.array.dtype.names else None

    def index_at(self, address: int, itemsize: int) -> tuple[int, int]:
        """In values from the pointer; and how many values there are from the pointer on."""
        if self._numbers is not None:
            itemsize = self._numbers.itemsize
        return (address - self.pointer) // itemsize, (self.high - self.pointer) // itemsize

    def element_at(self, address: int, itemsize: int) -> str:
        (index, length), array = self.index_at(address, itemsize), self._numbers
        if array is not None and array.ndim > 1 and array.flags.c_contiguous:
            indices = ", ".join(map(str, np.unravel_index(index, array.shape)))
            return f"`{self.name}[{indices}]`"
        return f"`{self.name}`" if (index, length) == (0, 1) else f"`{self.name}[{index}]`"


class Allocation(NamedTuple):
    start: int
    end: int
    arrays: list[int]  # the places of those that lie in it


def bounds(array: np.ndarray) -> tuple[int, int]:
    """In this process."""
    return byte_bounds(array) if array.size else (array.ctypes.data, array.ctypes.data)


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def allocations(arrays: Sequence[np.ndarray]) -> list[Allocation]:
    """For each array, the memory of the one that it is a view of, and of any that overlap that."""
    merged: list[Allocation] = []
    extents = sorted((bounds(_owner(array)), place) for place, array in enumerate(arrays))
    for (start, end), place in extents:
        if merged and start < merged[-1].end:
            last = merged.pop()
            merged.append(Allocation(last.start, max(end, last.end), [*last.arrays, place]))
        else:
            merged.append(Allocation(start, end, [place]))
    found = {place: allocation for allocation in merged for place in allocation.arrays}
    return [found[place] for place in range(len(arrays))]


class Memory:
    def __init__(self, smallest_store: dict[int, int]) -> None:
        """Bytes that every store to a space covers together are tracked together."""
        self._smallest_store = smallest_store
        self.regions: list[Region] = []
        self._windows = 0
        self._table: np.ndarray | None = None

    def _add(self, region: Region) -> Region:
        self.regions.append(region)
        self._table = None
        return region

    def add_arrays(
        self, arrays: Sequence[tuple[str, np.ndarray]], in_place: Sequence[np.ndarray] = ()
    ) -> list[Region]:
        """Arrays that share memory share a shadow. Those `in_place` keep their own addresses."""
        named = [*arrays, *((f"reachable[{i}]", array) for i, array in enumerate(in_place))]
        homes, first = allocations([array for _, array in named]), len(self.regions)
        for place, ((name, array), home) in enumerate(zip(named, homes, strict=True)):
            start = (first + place + 1) << _ALLOCATION_BITS if place < len(arrays) else home.start
            (low, high), shift = bounds(array), start - home.start
            pointer = array.ctypes.data + shift
            region = Region(name, GLOBAL, start, low + shift, high + shift, pointer, array=array)
            region.is_writeable, region.host = array.flags.writeable, home.start
            if any(named[sharer][1].flags.writeable for sharer in home.arrays):
                region.shadow = first + home.arrays[0]
            self._add(region)
        return self.regions[first:]

    def add_variable(self, name: str, content: np.ndarray) -> Region:
        """One in global memory. PTX gives its bytes, and not the type of its elements."""
        (region,) = self.add_arrays([(name, content.view([("byte", "u1")]))])
        return region

    def add_window(self, name: str, space: int, size: int) -> Region:
        """A variable that is not in global memory. It needs `fill` before it is used."""
        most = limits.MOST_SHARED_BYTES if space == SHARED else limits.MOST_LOCAL_BYTES
        if size > most:
            raise ValueError(f"{name} takes {size:,} bytes; a GPU allows at most {most:,}")
        if self._windows == _WINDOWS:
            raise ValueError(f"the kernel has over {_WINDOWS:,} variables in memory, the limit")
        start = _FIRST_WINDOW + (self._windows << _WINDOW_BITS)
        self._windows += 1
        region = Region(name, space, start, start, start + size, start, space != CONST)
        if space == SHARED:
            region.shadow = len(self.regions)
        return self._add(region)

    def fill(self, region: Region, owners: int, content: bytes | None = None) -> None:
        """Give each block or thread a fresh copy. A copy has its bytes, and a mark for each."""
        size = -(-(region.high - region.low) // 16) * 16
        region.storage = np.full((2, owners, size), UNWRITTEN, np.uint8)
        region.host, self._table = region.storage.ctypes.data, None
        if content is not None:
            region.storage[0, :, : len(content)] = np.frombuffer(content, np.uint8)
            region.storage[1] = 0

    def _row(self, region: Region) -> list[int]:
        granule_bits = self._smallest_store.get(region.space, 1).bit_length() - 1
        return [
            region.low, region.high, region.start, region.space, region.host, region.stride,
            region.storage[0].size, region.shadow, granule_bits, region.is_writeable,
        ]  # fmt: skip

    @property
    def table(self) -> np.ndarray:
        """A row for each region, after one for no region."""
        if self._table is None:
            nowhere = [0] * _COLUMNS
            self._table = np.array([nowhere, *map(self._row, self.regions)], np.int64)
        return self._table

    def nearest(self, address: int) -> Region | None:
        """The region that a pointer must have come from, to arrive at that address."""

        def gap(region: Region) -> int:
            return max(region.low - address, address - region.high + 1, 0)

        def is_in_reach(region: Region) -> bool:
            is_alone = region.start >= 1 << _ALLOCATION_BITS
            return 2 * gap(region) < 1 << (_ALLOCATION_BITS if is_alone else _WINDOW_BITS)

        return min(filter(is_in_reach, self.regions), key=gap, default=None)

    def element_at(self, address: int, itemsize: int) -> str:
        """For an address that is inside a region."""
        region = self.nearest(address)
        assert region
        return region.element_at(address, itemsize)

    def are_in(self, addresses: np.ndarray, space: int) -> np.ndarray:
        """A pointer just past the end of an array is still in its space."""
        rows = self.table[self.table[:, SPACE] == space]
        addresses = addresses[:, None]
        return ((rows[:, LOW] <= addresses) & (addresses <= rows[:, HIGH])).any(axis=1)

    def text_at(self, address: int, lane: int) -> str:
        """A C string, for `printf` and `assert`."""
        region = self.nearest(address)
        if region is None or not region.low <= address < region.high or region.space == SHARED:
            return "(bad string)"
        place = region.host + address - region.start + lane * region.stride
        text = ctypes.string_at(place, min(region.high - address, limits.MOST_PRINTED))
        return text.split(b"\0")[0].decode(errors="replace")
