"""How a GPU scatter sees its arrays, and which of their values each thread takes.

Every array has three axes, [outer, place, lane]. The scatter runs along `place`; `outer` and `lane`
stand for the axes before and after it. A place in the target is called a cell.

In global memory, a block is lanes × places, so a warp touches neighbouring addresses whether the
scatter is along the last axis or along the first.
"""

from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import cuda, device_function

THREADS = 256
PER_THREAD = 4  # places. They are blockDim.y apart, so that a warp's accesses still coalesce


class Strided(NamedTuple):
    """An array of three axes. Its steps are not part of its type, so new ones cost no compile."""

    data: Any  # all the memory that it spans, as a flat array
    origin: int  # where [0, 0, 0] is in `data`: past the start, if a step is negative
    outer_step: int  # in values, not bytes
    place_step: int
    lane_step: int


class Shape(NamedTuple):
    """What one launch covers. Its grid is rounded up to whole blocks."""

    outer: int
    places: int
    lanes: int


class Position(NamedTuple):
    """Where one thread works."""

    outer: int
    first_place: int
    lane: int
    places_left: int  # from `first_place` to the row's end. Not positive outside the shape


@device_function
def offset(array: Strided, outer: int, place: int, lane: int) -> int:
    """Where [outer, place, lane] is in `array.data`."""
    return (
        array.origin + outer * array.outer_step + place * array.place_step + lane * array.lane_step
    )


@device_function
def position(shape: Shape) -> Position:
    """Places take the grid's x, the only side that may exceed 65,535 blocks."""
    lane = np.int64(cuda.blockIdx.z) * cuda.blockDim.x + cuda.threadIdx.x
    first_place = np.int64(cuda.blockIdx.x) * cuda.blockDim.y * PER_THREAD + cuda.threadIdx.y
    places_left = shape.places - first_place if lane < shape.lanes else 0
    outer: Any = np.int64(cuda.blockIdx.y)
    return Position(outer, first_place, lane, places_left)


@device_function
def places_of(thread: Position) -> range:
    end = thread.first_place + min(thread.places_left, PER_THREAD * cuda.blockDim.y)
    return range(thread.first_place, end, cuda.blockDim.y)


# The rest take one of a thread's PER_THREAD places, by its number, `part`. Unrolled by `each`, they
# keep `values` in registers, and all of a thread's loads are in flight together.


@device_function
def has_place(thread: Position, part: int) -> bool:
    return part * cuda.blockDim.y < thread.places_left


@device_function
def nth_place(thread: Position, part: int) -> int:
    return thread.first_place + part * cuda.blockDim.y


@device_function
def load_part(part: int, values: Any, array: Strided, thread: Position) -> None:
    if has_place(thread, part):
        values[part] = array.data[offset(array, thread.outer, nth_place(thread, part), thread.lane)]


@device_function
def store_part(part: int, values: Any, array: Strided, thread: Position) -> None:
    if has_place(thread, part):
        array.data[offset(array, thread.outer, nth_place(thread, part), thread.lane)] = values[part]
