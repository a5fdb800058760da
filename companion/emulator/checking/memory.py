"""One address space for every kind of memory, in which an address tells where it came from.

Each array lies alone in a huge stretch of addresses, so a stray index lands in no other array, and
the nearest one is the array that the pointer came from. A generic address needs no conversion.
"""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from companion.emulator import limits

GENERIC, GLOBAL, SHARED, LOCAL, CONST, PARAM = range(6)
SPACES = {"global": GLOBAL, "shared": SHARED, "local": LOCAL, "const": CONST, "param": PARAM}
# The columns of the table that the compiled code searches.
LOW, HIGH, START, SPACE, HOST, STRIDE, MARKS, SHADOW, GRANULE_BITS, IS_WRITEABLE = range(10)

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
    is_writeable: bool = True
    array: np.ndarray | None = None  # for an argument
    pointer: int = 0  # that the kernel is given
    storage: np.ndarray = field(default_factory=lambda: np.empty((2, 0, 0), np.uint8))
    host: int = 0  # where `start` is in this process
    shadow: int = -1  # its allocation's number for the race checker, if anything can write to it

    def index_at(self, address: int, itemsize: int) -> tuple[int, int]:
        """In values from the pointer; and how many values there are from the pointer on."""
        if self.array is not None and self.array.dtype.names is None:
            itemsize = self.array.itemsize
        return (address - self.pointer) // itemsize, (self.high - self.pointer) // itemsize

    def element_at(self, address: int, itemsize: int) -> str:
        index, length = self.index_at(address, itemsize)
        is_matrix = self.array is not None and self.array.ndim > 1 and self.array.flags.c_contiguous
        if is_matrix and 0 <= index < length and self.array.dtype.names is None:
            return (
                f"`{self.name}[{', '.join(map(str, np.unravel_index(index, self.array.shape)))}]`"
            )
        return f"`{self.name}`" if (index, length) == (0, 1) else f"`{self.name}[{index}]`"


class Allocation(NamedTuple):
    start: int
    end: int
    arrays: list[int]  # the places of those that lie in it


def allocations(arrays: Sequence[np.ndarray]) -> list[Allocation]:
    """For each array, the memory of the one that it is a view of, and of any that overlap that."""

    def bounds(array: np.ndarray) -> tuple[int, int]:
        while isinstance(array.base, np.ndarray):
            array = array.base
        return byte_bounds(array) if array.size else (array.ctypes.data,) * 2

    merged: list[Allocation] = []
    for (start, end), place in sorted((bounds(array), place) for place, array in enumerate(arrays)):
        if merged and start < merged[-1].end:
            merged[-1] = Allocation(
                merged[-1].start, max(end, merged[-1].end), [*merged[-1].arrays, place]
            )
        else:
            merged.append(Allocation(start, end, [place]))
    found = {place: allocation for allocation in merged for place in allocation.arrays}
    return [found[place] for place in range(len(arrays))]


class Memory:
    def __init__(self, smallest_store: dict[int, int]) -> None:
        """Bytes that every store to a space covers together are tracked together."""
        self._granule_bits = {
            space: size.bit_length() - 1 for space, size in smallest_store.items()
        }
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
        first, regions = len(self.regions), []
        for (name, array), (origin, _, sharing) in zip(
            named, allocations([x for _, x in named]), strict=True
        ):
            is_moved = len(regions) < len(arrays)
            start = (len(self.regions) + 1) << _ALLOCATION_BITS if is_moved else origin
            low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
            low, high, pointer = (x - origin + start for x in (low, high, array.ctypes.data))
            is_written = any(named[i][1].flags.writeable for i in sharing)
            region = Region(name, GLOBAL, start, low, high, array.flags.writeable, array, pointer)
            region.host = origin
            region.shadow = first + sharing[0] if is_written else -1
            regions.append(self._add(region))
        return regions

    def add_window(self, name: str, space: int, size: int) -> Region:
        """A variable that is not in global memory. It needs `fill` before it is used."""
        if size > (
            most := limits.MOST_SHARED_BYTES if space == SHARED else limits.MOST_LOCAL_BYTES
        ):
            raise ValueError(f"{name} takes {size:,} bytes; a GPU allows at most {most:,}")
        if self._windows == _WINDOWS:
            raise ValueError(f"the kernel has over {_WINDOWS:,} variables in memory, the limit")
        start = _FIRST_WINDOW + (self._windows << _WINDOW_BITS)
        self._windows += 1
        region = Region(name, space, start, start, start + size, space != CONST, pointer=start)
        region.shadow = len(self.regions) if space == SHARED else -1
        return self._add(region)

    def fill(self, region: Region, owners: int, content: bytes | None = None) -> None:
        """Give each block or thread a fresh copy. A copy has its bytes, and a mark for each."""
        size = -(-(region.high - region.low) // 16) * 16
        region.storage = np.full((2, owners, size), UNWRITTEN, np.uint8)
        region.host, self._table = region.storage.ctypes.data, None
        if content is not None:
            region.storage[0, :, : len(content)] = np.frombuffer(content, np.uint8)
            region.storage[1] = 0

    @property
    def table(self) -> np.ndarray:
        """A row for each region, in the order of their addresses, after one for no region."""
        if self._table is None:
            rows = [(-(2**63), -(2**63), *[0] * 8)]
            for x in sorted(self.regions, key=lambda region: (region.low, region.high)):
                _, owners, size = x.storage.shape
                bits = self._granule_bits.get(x.space, 0)
                layout = x.host, size * (owners > 1), owners * size
                rows.append(
                    (x.low, x.high, x.start, x.space, *layout, x.shadow, bits, x.is_writeable)
                )
            self._table = np.array(rows, np.int64)
        return self._table

    def nearest(self, address: int) -> Region | None:
        """The region that a pointer must have come from, to arrive at that address."""

        def distance(region: Region) -> float:
            gap = max(region.low - address, address - region.high + 1, 0)
            is_moved = region.start >= 1 << _ALLOCATION_BITS
            reach = _ALLOCATION_BITS - 1 if is_moved else _WINDOW_BITS - 1
            return gap if gap < 1 << reach else math.inf

        region = min(self.regions, key=distance, default=None)
        return region if region and distance(region) < math.inf else None

    def text_at(self, address: int, lane: int) -> str:
        """A C string, for `printf` and `assert`."""
        region = self.nearest(address)
        if region is None or not region.low <= address < region.high or region.space == SHARED:
            return "(bad string)"
        _, owners, size = region.storage.shape
        place = region.host + address - region.start + lane * size * (owners > 1)
        text = ctypes.string_at(place, min(region.high - address, limits.MOST_PRINTED))
        return text.split(b"\0")[0].decode(errors="replace")
