"""Which threads a launch has, and which of them run at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from companion.emulator import limits
from companion.hardware.limits import MOST_BLOCKS, MOST_THREADS_A_BLOCK, WARP

Sides = tuple[int, int, int]
_LONGEST_BLOCK = 1024, 1024, 64
LANE = np.arange(WARP, dtype=np.uint32)
LANE_BITS = np.uint32(1) << LANE


def as_masks(flags: np.ndarray) -> np.ndarray:
    """A mask for each 32 flags along the last axis."""
    return np.packbits(flags, axis=-1, bitorder="little").view("<u4")


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def as_sides(name: str, given: Any, longest: Sides) -> Sides:
    sides = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sides) <= 3 or not all(_is_whole(side) and side > 0 for side in sides):
        raise ValueError(f"{name} is {given!r:.80}; it must be one to three positive integers")
    for axis, side, most in zip("xyz", sides, longest, strict=False):
        if side > most:
            raise ValueError(f"{name} is {given!r:.80}; a GPU takes at most {most:,} along {axis}")
    x, y, z = (*sides, 1, 1)[:3]
    return int(x), int(y), int(z)


def as_block(given: Any, name: str = "block") -> Sides:
    block = as_sides(name, given, _LONGEST_BLOCK)
    if math.prod(block) > MOST_THREADS_A_BLOCK:
        raise ValueError(f"{name} is {given}; a block holds at most {MOST_THREADS_A_BLOCK} threads")
    return block


def coordinates(number: Any, sides: Sides) -> tuple[Any, Any, Any]:
    """x runs fastest."""
    return number % sides[0], number // sides[0] % sides[1], number // (sides[0] * sides[1])


def _written(number: int, sides: Sides) -> str:
    x, y, z = coordinates(number, sides)
    if sides[2] > 1:
        return f"({x}, {y}, {z})"
    return f"({x}, {y})" if sides[1] > 1 else str(x)


class Geometry:
    """A launch. Each block is padded to whole warps, and the threads that run are numbered on."""

    def __init__(self, grid: Any, block: Any, blocks: Any = None) -> None:
        self.grid, self.block = as_sides("grid", grid, MOST_BLOCKS), as_block(block)
        self.threads = math.prod(self.block)
        self.padded = -(-self.threads // WARP) * WARP
        blocks = blocks.tolist() if isinstance(blocks, np.ndarray) else blocks
        if blocks is not None and not isinstance(blocks, range | list | tuple):
            raise TypeError(f"blocks is {blocks!r:.80}; it must be a list of the grid's blocks")
        if blocks is not None and not blocks:  # which would pass for a clean run
            raise ValueError("blocks is empty; it must list at least one of the grid's blocks")
        most = limits.MOST_THREADS // self.padded
        chosen = range(math.prod(self.grid)) if blocks is None else blocks
        if len(chosen[: most + 1]) > most:
            raise ValueError(
                f"the launch has over {limits.MOST_THREADS:,} threads, which is the limit. "
                "Run some of its blocks, as in blocks=[0, -1]"
            )
        # The blocks that run, each by its number in the grid.
        self.blocks: Sequence[int] = range(math.prod(self.grid))
        if blocks is not None:
            self.blocks = [*dict.fromkeys(map(self._number_of, blocks))]

    def _number_of(self, block: Any) -> int:
        """From its coordinates, or from its number. Either may count from the end."""
        place, sides = [block], [math.prod(self.grid)]
        if isinstance(block, tuple | list | np.ndarray):
            place, sides = list(block), list(self.grid)
        pairs = list(zip(place, sides, strict=False))
        if not 1 <= len(place) <= 3 or not all(_is_whole(i) and -n <= i < n for i, n in pairs):
            raise ValueError(f"blocks holds {block!r:.80}, which is not in a grid of {self.grid}")
        return sum(int(i) % n * math.prod(sides[:axis]) for axis, (i, n) in enumerate(pairs))

    def batches(self, threads: int) -> Iterator["Batch"]:
        """Whole blocks, of about that many threads at a time."""
        step = max(threads // self.padded, 1)
        for first in range(0, len(self.blocks), step):
            yield Batch(self, first, np.array(self.blocks[first : first + step], np.int64))

    def name(self, thread: int) -> str:
        slot, own = divmod(thread, self.padded)
        block = _written(self.blocks[slot], self.grid)
        return f"thread {_written(own, self.block)} of block {block}"


@dataclass(frozen=True)
class Batch:
    """Blocks that are on the chip together. A lane is a thread's place in its batch."""

    geometry: Geometry
    first_block: int  # how many ran before these
    blocks: np.ndarray

    @cached_property
    def size(self) -> int:
        return len(self.blocks) * self.geometry.padded

    @cached_property
    def first_thread(self) -> int:
        return self.first_block * self.geometry.padded

    @cached_property
    def exists(self) -> np.ndarray:
        return np.arange(self.size) % self.geometry.padded < self.geometry.threads

    def name(self, lane: int) -> str:
        return self.geometry.name(self.first_thread + int(lane))


class Lanes:
    """Threads of a batch that are at the same instruction, in ascending order."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers, self.count = numbers, len(numbers)
        self.index: slice | np.ndarray = numbers
        if self.count and (first := int(numbers[0])) + self.count - 1 == numbers[-1]:
            self.index = slice(first, first + self.count)  # which copies nothing

    @classmethod
    def of_all(cls, parts: Sequence[np.ndarray]) -> "Lanes":
        return cls(np.sort(np.concatenate(parts), kind="stable"))  # which merges sorted runs

    @cached_property
    def warps(self) -> np.ndarray:
        if isinstance(self.index, slice):
            return np.arange(self.index.start // WARP, (self.index.stop - 1) // WARP + 1)
        warps = self.numbers // WARP
        return warps[np.diff(warps, prepend=-1) != 0]

    def where(self, flags: np.ndarray) -> "Lanes | None":
        count = np.count_nonzero(flags)
        if count == len(flags):
            return self
        return Lanes(self.numbers[flags]) if count else None

    def split(self, flags: np.ndarray) -> tuple["Lanes | None", "Lanes | None"]:
        """Those whose flags are set, and the others."""
        count = np.count_nonzero(flags)
        if count == len(flags):
            return self, None
        if count == 0:
            return None, self
        return Lanes(self.numbers[flags]), Lanes(self.numbers[~flags])

    def by_value(self, values: np.ndarray) -> list[tuple[int, "Lanes"]]:
        values = self.each(values)
        return [(x, Lanes(self.numbers[values == x])) for x in np.unique(values).tolist()]

    def each(self, value: np.ndarray) -> np.ndarray:
        """A constant has one entry. This gives it one for each lane."""
        return value if len(value) == self.count else value.repeat(self.count)
