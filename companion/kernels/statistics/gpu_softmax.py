"""Softmax on the GPU. A row of up to 16,384 values is read once and written once.

A longer one takes two launches. The first finds each part's maximum, and its sum of exponentials
about that maximum. The second merges those, reads the row again, and writes it.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.limits import MOST_THREADS_A_BLOCK
from companion.hardware.ptx import convert, each, store4
from companion.hardware.queue import Queue
from companion.kernels.combining import AMAX, SUM
from companion.kernels.reduce.gpu import kernel_arguments, runs_in_fours
from companion.kernels.reduce.gpu_block import across_x_for_all
from companion.kernels.reduce.gpu_planned import offset_of
from companion.kernels.reduce.plan import TUNED_THREADS
from companion.kernels.reduce.problem import Problem
from companion.kernels.statistics.gpu_pieces import (
    HELD,
    Rows,
    load_piece,
    my_pieces,
    my_row,
    place_of,
    shape_for,
)


class Target(NamedTuple):
    data: Any
    origin: int
    kept_steps: tuple
    step: int


@device_function
def lowest(like: Any) -> Any:
    return convert(np.float32(-np.inf), like)


@device_function
def shift_for(largest: Any) -> Any:
    """If all so far is masked, its exponentials must be 0, and -inf - -inf would be NaN."""
    return convert(np.int64(0), largest) if largest == -np.inf else largest


@device_function
def largest_of(held: Any, largest: Any) -> Any:
    for i in range(HELD):
        largest = max(largest, held[i])
    return largest


@device_function
def _exponentiate(i: int, held: Any, shift: Any) -> None:
    held[i] = math.exp(held[i] - shift)


@device_function
def exponentiate(held: Any, largest: Any) -> Any:
    """In place. Gives the sum."""
    each(HELD, _exponentiate, (held, shift_for(largest)))
    total = held[0]
    for i in range(1, HELD):
        total += held[i]
    return total


@device_function
def merged(largest: Any, total: Any) -> tuple:
    """The block's maximum, and its sum about that, from each thread's own."""
    overall = across_x_for_all(AMAX, largest)
    return overall, across_x_for_all(SUM, total * math.exp(largest - shift_for(overall)))


@device_function
def _store(
    i: int, held: Any, rows: Rows, out: Target, where: tuple, width: int, scale: Any
) -> None:
    start, piece = where
    place = place_of(i, piece, width)
    if place >= rows.length:
        return
    if width == 4:
        w, x, y, z = held[4 * i], held[4 * i + 1], held[4 * i + 2], held[4 * i + 3]
        store4(out.data, start + place, (w * scale, x * scale, y * scale, z * scale))
    else:
        out.data[np.uint64(start + place * out.step)] = held[i] * scale


@device_function
def store_piece(held: Any, rows: Rows, out: Target, piece: int, in_fours: bool, total: Any) -> None:
    where = out.origin + offset_of(my_row(), rows.kept, out.kept_steps), np.int64(piece)
    scale = convert(np.int64(1), total) / total
    if in_fours:
        each(4, _store, (held, rows, out, where, 4, scale))
    else:
        each(HELD, _store, (held, rows, out, where, 1, scale))


@cache
def short_rows_kernel(in_fours: bool) -> Any:
    @kernel(MOST_THREADS_A_BLOCK)
    def softmax_in_registers(rows: Rows, out: Target) -> None:
        held, is_spare = cuda.local.array(HELD, rows.data.dtype), my_row() >= rows.number
        none = lowest(rows.data)
        for i in range(HELD):
            held[i] = none
        if not is_spare:
            load_piece(held, rows, 0, in_fours, none)
        largest = across_x_for_all(AMAX, largest_of(held, none))
        total = across_x_for_all(SUM, exponentiate(held, largest))
        if not is_spare:
            store_piece(held, rows, out, 0, in_fours, total)

    return softmax_in_registers


@cache
def long_rows_kernels(in_fours: bool) -> tuple[Any, Any]:
    @kernel(TUNED_THREADS)
    def summarise_parts(rows: Rows, parts: Any) -> None:
        held, none = cuda.local.array(HELD, rows.data.dtype), lowest(rows.data)
        largest, total = none, convert(np.int64(0), none)
        for piece in my_pieces(rows):
            load_piece(held, rows, piece, in_fours, none)
            before, largest = largest, largest_of(held, largest)
            total = total * math.exp(before - shift_for(largest)) + exponentiate(held, largest)
        largest, total = merged(largest, total)
        if cuda.threadIdx.x == 0:
            at = 2 * (my_row() * cuda.gridDim.y + cuda.blockIdx.y)
            parts[at], parts[at + 1] = largest, total

    @kernel(TUNED_THREADS)
    def write_parts(rows: Rows, parts: Any, out: Target) -> None:
        held, none = cuda.local.array(HELD, rows.data.dtype), lowest(rows.data)
        largest, total = none, convert(np.int64(0), none)
        if cuda.threadIdx.x < cuda.gridDim.y:
            at = 2 * (my_row() * cuda.gridDim.y + cuda.threadIdx.x)
            largest, total = parts[at], parts[at + 1]
        largest, total = merged(largest, total)
        for piece in my_pieces(rows):
            load_piece(held, rows, piece, in_fours, none)
            exponentiate(held, largest)
            store_piece(held, rows, out, piece, in_fours, total)

    return summarise_parts, write_parts


def softmax(queue: Queue, problem: Problem, out_step: int) -> None:
    *source, data, origin, kept_steps = kernel_arguments(problem)
    rows = Rows._make([*source, problem.length, problem.outputs])
    out = Target(data, origin, kept_steps, out_step)
    in_fours = out_step == 1 and runs_in_fours(problem, problem.innermost[1])
    grid, block = shape_for(rows.length, rows.number, queue.chip_threads, MOST_THREADS_A_BLOCK)
    if rows.length <= HELD * block[0]:
        queue.launch(short_rows_kernel(in_fours), grid, block, rows, out)
        return
    summarise_parts, write_parts = long_rows_kernels(in_fours)
    parts, _ = queue.empty((*grid, 2), problem.x.dtype).flat()
    queue.launch(summarise_parts, grid, block, rows, parts)
    queue.launch(write_parts, grid, block, rows, parts, out)
