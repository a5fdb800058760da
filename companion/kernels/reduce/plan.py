"""What a reduction looks like to a GPU, and the launch that computes it."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from companion.hardware.limits import WARP

TUNED_THREADS = 256
FEWEST_VALUES, MOST_VALUES = 16, 256  # for one thread
BATCH = 512  # a thread with more values than this starts a fresh total, to keep rounding small


@dataclass(frozen=True)
class Plan:
    """A launch. Along the last axis runs x; blocks along the grid's y share the same outputs."""

    kind: str
    block: tuple[int, int]
    grid: tuple[int, int, int]
    # Only for the HigherDim kernel, in which a thread takes this many rows of one column.
    rows_per_thread: int | None = None

    @property
    def second_pass(self) -> bool:
        """Blocks cannot wait for each other, so another launch combines their partial results."""
        return self.grid[1] > 1


class Outline(NamedTuple):
    """All that a launch depends on."""

    kind: str
    outputs: int
    length: int  # the values that make one output
    along_x: bool  # whether the last axis is reduced, so that a row of threads shares an output
    width: int  # of the last axis, once its like neighbours are merged into it


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def floor_power(count: int) -> int:
    """The largest power of two that is not above `count`, and at least 1."""
    return 1 << max(count, 1).bit_length() - 1


def ceil_power(count: int) -> int:
    return floor_power(2 * count - 1)


def outline_of(shape: tuple[int, ...], axes: tuple[int, ...]) -> Outline:
    """Upstream's classification. It keeps axes of length 1; we plan an empty axis as one."""
    groups = itertools.groupby(enumerate(shape), key=lambda entry: entry[0] in axes)
    merged = [(reduced, math.prod(side or 1 for _, side in group)) for reduced, group in groups]
    pattern = [reduced for reduced, _ in merged]
    length = math.prod(side for reduced, side in merged if reduced)
    outputs = math.prod(side for reduced, side in merged if not reduced)
    if length == 1:
        return Outline("copy", outputs, 1, True, 1)
    kind = "any"
    if pattern == [True]:
        kind = "all"
    elif pattern == [False, True]:
        kind = "last_dim"
    elif pattern == [False, True, False] or (
        pattern == [True, False] and (length > 256 or outputs > 512)
    ):
        kind = "higher_dim"
    return Outline(kind, outputs, length, *merged[-1])


def second_pass_of(plan: Plan, outline: Outline) -> tuple[Plan, Outline]:
    """One thread for each output, which walks down its column of partial results."""
    parts, outputs = plan.grid[1], outline.outputs
    threads = WARP if outline.along_x else plan.block[0]
    width = outline.width if plan.rows_per_thread else outputs
    grid = ceil_div(width, threads), 1, outputs // width
    columns = Outline("higher_dim", outputs, parts, False, width)
    return Plan("higher_dim", (threads, 1), grid, rows_per_thread=parts), columns


def tuned(outline: Outline, chip_threads: int) -> Plan:
    """Share an output among few enough threads that each has several loads in flight."""
    kind, outputs, length, along_x, width = outline
    most_sharing = TUNED_THREADS if along_x else TUNED_THREADS // min(ceil_power(width), 2 * WARP)
    sharing = min(floor_power(length // FEWEST_VALUES), most_sharing)
    side_by_side = min(TUNED_THREADS // sharing, ceil_power(outputs))
    blocks, values = ceil_div(outputs, side_by_side), ceil_div(length, sharing)
    # Half of the chip's threads can keep memory busy, and every further part costs a store.
    to_fill_chip = chip_threads // 2 // (sharing * side_by_side * blocks)
    parts = max(min(values // FEWEST_VALUES, to_fill_chip), ceil_div(values, MOST_VALUES))
    block = (sharing, side_by_side) if along_x else (side_by_side, sharing)
    return Plan(kind, block, (blocks, parts, 1))
