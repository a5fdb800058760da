"""Scatter on the GPU, with each chunk of a row in shared memory.

A block loads a chunk, scans all the row's indices for those that hit it, and stores it once. So
atomics stay on the chip, and the copy from input to output comes free. The price is that each
chunk reads the whole index again.
"""

from typing import Any

import numpy as np
from numba import int32, int64

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import unrolled, widen
from companion.kernels.scatter.gpu_cells import add_hit, offset, result, start_total
from companion.kernels.scatter.plan import REPLACE

THREADS = 256
CHUNK_BYTES = 16 * 1024  # of totals; counts and upper halves follow them, when they are kept
BATCH = 4  # updates whose loads a thread has in flight
CELL_BATCH = 8


@device_function
def fetch(part: int, values: Any, array: Any, at: int, step: int, left: int) -> None:
    if part * THREADS < left:
        values[part] = array[at + part * THREADS * step]


@device_function
def start_cell(part: int, values: Any, rule: tuple, scratch: tuple, first: int, cells: int) -> None:
    slot = first + part * THREADS
    if slot < cells:
        start_total(rule, scratch, slot, widen(values[part]))
        if rule[2] or rule[0] == REPLACE:
            scratch[1][slot] = 0


@device_function
def apply_update(
    part: int, places: Any, values: Any, rule: tuple, scratch: tuple, j: int, bounds: tuple
) -> None:
    (updates, left, cells), place = bounds, j + part * THREADS
    if place < updates and 0 <= places[part] - left < cells:
        add_hit(rule, scratch, places[part] - left, place, values[part])


@kernel(THREADS, blocks_per_sm=4)
def scatter_chunks(
    source: Any, source_layout: tuple, target: Any, layout: tuple, width: int,
    index: Any, index_layout: tuple, src: Any, src_layout: tuple, updates: int,
    rule: tuple, identity: Any, like_totals: Any,
) -> None:  # fmt: skip
    totals = cuda.shared.array(0, like_totals.dtype)  # all three start at the same address
    counts = cuda.shared.array(0, int32)
    highs = cuda.shared.array(0, int64)
    chunk = CHUNK_BYTES // like_totals.itemsize
    scratch = totals, counts[CHUNK_BYTES // 4 :], highs[(CHUNK_BYTES + 4 * chunk) // 8 :]
    values, places = cuda.local.array(CELL_BATCH, src.dtype), cuda.local.array(BATCH, index.dtype)

    thread, row = cuda.threadIdx.x, np.int64(cuda.blockIdx.y)
    left = cuda.blockIdx.x * chunk
    cells = min(chunk, width - left)
    for slot in range(thread, cells, CELL_BATCH * THREADS):
        at = offset(source_layout, row, left + slot, 0)
        unrolled(CELL_BATCH, fetch, (values, source, at, source_layout[2], cells - slot))
        unrolled(CELL_BATCH, start_cell, (values, rule, scratch, slot, cells))
    cuda.syncthreads()

    if not rule[1]:  # a cell that is hit leaves its own value out
        for j in range(thread, updates, THREADS):
            slot = index[offset(index_layout, row, j, 0)] - left
            if 0 <= slot < cells:
                start_total(rule, scratch, slot, identity)
        cuda.syncthreads()

    for j in range(thread, updates, BATCH * THREADS):
        index_at, src_at = offset(index_layout, row, j, 0), offset(src_layout, row, j, 0)
        unrolled(BATCH, fetch, (places, index, index_at, index_layout[2], updates - j))
        unrolled(BATCH, fetch, (values, src, src_at, src_layout[2], updates - j))
        unrolled(BATCH, apply_update, (places, values, rule, scratch, j, (updates, left, cells)))
    cuda.syncthreads()

    first = offset(src_layout, row, 0, 0)
    for slot in range(thread, cells, THREADS):
        value = result(rule, scratch, slot, src, first, src_layout[2])
        target[offset(layout, row, left + slot, 0)] = value
