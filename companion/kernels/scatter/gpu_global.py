"""Scatter on the GPU, with atomics on the target itself, in global memory.

Each thread takes up to PER_THREAD updates, so the cost follows the updates, however wide the rows
are. An update whose cell is outside its row of `width` cells is skipped. A total that cannot be
kept in the target goes through `gpu_staged` instead.
"""

from typing import Any

from companion.hardware.atomics import atomic_add4
from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import each, load4
from companion.kernels.scatter.gpu_cells import combine_atomically
from companion.kernels.scatter.gpu_layout import (
    PER_THREAD,
    THREADS,
    Position,
    Shape,
    Strided,
    has_place,
    load_part,
    nth_place,
    offset,
    places_of,
    position,
)


@kernel(THREADS)
def reset_directly(
    shape: Shape, target: Strided, width: int, index: Strided, identity: Any
) -> None:
    """Without include_self, a cell that will be hit starts from the reduction's identity.

    Threads that share a cell store the same value, so they need no atomic. This is a launch of its
    own because every reset must come before any update.
    """
    thread = position(shape)
    for place in places_of(thread):
        cell = index.data[offset(index, thread.outer, place, thread.lane)]
        if 0 <= cell < width:
            target.data[offset(target, thread.outer, cell, thread.lane)] = identity


@kernel(THREADS)
def update_directly(
    shape: Shape, target: Strided, width: int, index: Strided, src: Strided, reduction: int,
    counts: Strided,
) -> None:  # fmt: skip
    """An update costs two loads and an atomic, and one more atomic unless `counts` is empty."""
    cells = cuda.local.array(PER_THREAD, index.data.dtype)
    values = cuda.local.array(PER_THREAD, src.data.dtype)
    thread = position(shape)
    each(PER_THREAD, load_part, (cells, index, thread))
    each(PER_THREAD, load_part, (values, src, thread))
    each(PER_THREAD, update_part, (cells, values, target, width, thread, reduction, counts))


@device_function
def update_part(
    part: int, cells: Any, values: Any, target: Strided, width: int, thread: Position,
    reduction: int, counts: Strided,
) -> None:  # fmt: skip
    if has_place(thread, part) and 0 <= cells[part] < width:
        in_target = offset(target, thread.outer, cells[part], thread.lane)
        combine_atomically(reduction, target.data, in_target, values[part])
        if len(counts.data):
            cuda.atomic.add(counts.data, offset(counts, thread.outer, cells[part], thread.lane), 1)


@kernel(THREADS)
def add_rows(shape: Shape, target: Strided, width: int, index: Strided, src: Strided) -> None:
    """A float32 sum whose lanes share their index, as the features of a graph's edge do.

    A thread takes four lanes, and `shape.lanes` counts such fours. They share one load of the
    index, one of `src` and, from compute capability 9.0, one atomic. So the lanes of `src` and
    `target` must be dense, and start on 16 bytes.
    """
    thread = position(shape)
    first_lane = 4 * thread.lane
    for part in range(PER_THREAD):
        place = nth_place(thread, part)
        if has_place(thread, part):
            cell = index.data[offset(index, thread.outer, place, 0)]
            values = load4(src.data, offset(src, thread.outer, place, first_lane))
            if 0 <= cell < width:
                atomic_add4(target.data, offset(target, thread.outer, cell, first_lane), values)
