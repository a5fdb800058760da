"""A row in pieces, each of which a row of threads holds in its registers.

A thread asks for all its values before it uses one, so their waits overlap. When rows are few and
long, the blocks along the grid's y take turns at a row's pieces, so that the whole GPU has work.
"""

from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import each, load4
from companion.kernels.reduce.gpu_planned import offset_of
from companion.kernels.reduce.plan import TUNED_THREADS, ceil_div, ceil_power

HELD = 16  # values, by each thread
MOST_PARTS = TUNED_THREADS  # of a row, so that a block can read their results with one load each


class Rows(NamedTuple):
    """The first six fields of `reduce.gpu.kernel_arguments`, and then the problem's sizes."""

    data: Any
    origin: int
    lengths: tuple
    steps: tuple
    kept: tuple
    kept_steps: tuple
    length: int
    number: int


@device_function
def my_row() -> int:
    return np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y


@device_function
def start_of_row(rows: Rows, row: int) -> int:
    return rows.origin + offset_of(row, rows.kept, rows.kept_steps)


@device_function
def my_pieces(rows: Rows) -> Any:
    """Where each starts. A spare row of threads has none, but must still join the barriers."""
    size = np.int64(HELD * cuda.blockDim.x)
    return range(
        cuda.blockIdx.y * size, rows.length * (my_row() < rows.number), cuda.gridDim.y * size
    )


@device_function
def place_of(i: int, piece: int, width: int) -> int:
    """Of this thread's i-th access of `width` values. Neighbouring threads are side by side."""
    return piece + (i * cuda.blockDim.x + cuda.threadIdx.x) * width


@device_function
def _load(i: int, held: Any, rows: Rows, start: int, piece: int, width: int, filler: Any) -> None:
    """Past the end, it loads again and ignores the value: a branch would stall the next load."""
    place = place_of(i, piece, width)
    at = start + offset_of(min(place, rows.length - width), rows.lengths, rows.steps)
    if width == 4:
        four = load4(rows.data, at)
        for k in range(4):
            held[4 * i + k] = four[k] if place < rows.length else filler
    else:
        one = rows.data[np.uint64(at)]
        held[i] = one if place < rows.length else filler


@device_function
def load_piece(held: Any, rows: Rows, piece: int, in_fours: bool, filler: Any) -> None:
    start = start_of_row(rows, my_row())
    if in_fours:
        each(4, _load, (held, rows, start, piece, 4, filler))
    else:
        each(HELD, _load, (held, rows, start, piece, 1, filler))


def shape_for(length: int, rows: int, chip_threads: int, most_across: int) -> tuple[tuple, tuple]:
    """A grid and a block. A row that `most_across` threads can hold is one piece."""
    across = max(ceil_power(ceil_div(length, HELD)), min(WARP, ceil_power(ceil_div(length, 4))))
    if across <= most_across:
        down = max(1, TUNED_THREADS // across)
        return (ceil_div(rows, down), 1), (across, down)
    pieces = ceil_div(length, HELD * TUNED_THREADS)
    parts = min(pieces, MOST_PARTS, ceil_div(4 * chip_threads, rows * TUNED_THREADS))
    return (rows, parts), (TUNED_THREADS, 1)
