"""Scatter on the GPU, with each chunk of a row in shared memory.

A block loads a chunk, scans all the row's indices for those that hit it, and stores it once. So
atomics stay on the chip, and the copy from input to output comes free. The price is that each
chunk reads the whole index again.
"""

from functools import cache
from typing import Any

from numba import int32, int64

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import each, load4, store4, widen
from companion.kernels.combining import REPLACE
from companion.kernels.scatter.gpu_cells import Rule, Scratch, add_hit, result, start_total
from companion.kernels.scatter.gpu_layout import Strided, offset

THREADS = 256
STRIDE = 4 * THREADS  # each thread takes four neighbours at a time
CHUNK_BYTES = 16 * 1024  # of totals; counts and upper halves follow them, when they are kept


@device_function
def read_four(array: Strided, row: int, first: int, length: int, aligned: bool) -> tuple:
    """Four values of a row: one access if `aligned`. Past its end, the last value is repeated."""
    if aligned:
        return load4(array.data, row + first)
    last, step = length - 1, array.place_step
    return (
        array.data[row + first * step],
        array.data[row + min(first + 1, last) * step],
        array.data[row + min(first + 2, last) * step],
        array.data[row + min(first + 3, last) * step],
    )


@device_function
def start_four(rule: Rule, scratch: Scratch, slot: int, values: tuple) -> None:
    w, x, y, z = values
    store4(scratch.totals, slot, (widen(w), widen(x), widen(y), widen(z)))
    if rule.counted or rule.reduction == REPLACE:
        store4(scratch.counts, slot, (int32(0), int32(0), int32(0), int32(0)))
    for part in range(4 if rule.is_integer_mean else 0):
        start_total(rule, scratch, slot + part, scratch.totals[slot + part])


@device_function
def apply_update(
    part: int, rule: Rule, scratch: Scratch, cells: tuple, values: tuple, first: int,
    places_left: int, first_cell: int, chunk: int,
) -> None:  # fmt: skip
    slot = cells[part] - first_cell
    if part < places_left and 0 <= slot < chunk:
        add_hit(rule, scratch, slot, first + part, values[part])


@cache
def chunk_kernel(rule: Rule, aligned: bool, total_bytes: int) -> Any:
    """The rule is a constant: testing it for each cell would double the time of a wide row.

    If `aligned`, every row is dense, starts on 16 bytes and has a multiple of four values.
    """
    chunk = CHUNK_BYTES // total_bytes
    rounds = chunk // STRIDE

    @kernel(THREADS, blocks_per_sm=6)
    def scatter_chunks(
        source: Strided, target: Strided, width: int, index: Strided, src: Strided, updates: int,
        identity: Any,
    ) -> None:  # fmt: skip
        totals = cuda.shared.array(0, type(identity))  # all three start at the same address
        counts = cuda.shared.array(0, int32)
        highs = cuda.shared.array(0, int64)
        scratch = Scratch(
            totals, counts[CHUNK_BYTES // 4 :], highs[(CHUNK_BYTES + 4 * chunk) // 8 :]
        )
        mine, row, first_cell = 4 * cuda.threadIdx.x, cuda.blockIdx.y, cuda.blockIdx.x * chunk
        source_row, target_row = offset(source, row, 0, 0), offset(target, row, 0, 0)
        index_row, src_row = offset(index, row, 0, 0), offset(src, row, 0, 0)

        for turn in range(rounds):  # with no branch, all of a thread's loads are in flight at once
            slot = mine + turn * STRIDE
            first = min(first_cell + slot, (width - 1) & ~3)
            start_four(rule, scratch, slot, read_four(source, source_row, first, width, aligned))
        cuda.syncthreads()

        if not rule.include_self:  # a cell that is hit leaves its own value out
            for place in range(cuda.threadIdx.x, updates, THREADS):
                slot = index.data[index_row + place * index.place_step] - first_cell
                if 0 <= slot < chunk:
                    start_total(rule, scratch, slot, identity)
            cuda.syncthreads()

        place = mine
        while place < updates:
            cells = read_four(index, index_row, place, updates, aligned)
            values = read_four(src, src_row, place, updates, aligned)
            places_left = 4 if aligned else updates - place
            args = rule, scratch, cells, values, place, places_left, first_cell, chunk
            each(4, apply_update, args)
            place += STRIDE
        cuda.syncthreads()

        for turn in range(rounds):
            slot = mine + turn * STRIDE
            if first_cell + slot < width:
                four = (
                    result(rule, scratch, slot, src, src_row),
                    result(rule, scratch, slot + 1, src, src_row),
                    result(rule, scratch, slot + 2, src, src_row),
                    result(rule, scratch, slot + 3, src, src_row),
                )
                if aligned:
                    store4(target.data, target_row + first_cell + slot, four)
                else:
                    for part in range(min(4, width - first_cell - slot)):
                        cell = first_cell + slot + part
                        target.data[target_row + cell * target.place_step] = four[part]

    return scatter_chunks
