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
from companion.kernels.combining import MEAN, REPLACE
from companion.kernels.scatter.gpu_cells import add_hit, offset, result, start_total

THREADS = 256
STRIDE = 4 * THREADS  # each thread takes four neighbours at a time
CHUNK_BYTES = 16 * 1024  # of totals; counts and upper halves follow them, when they are kept


@device_function
def read_four(array: Any, row: int, step: int, first: int, length: int, aligned: bool) -> tuple:
    """Four values of a row: one access if `aligned`. Past its end, the last value is repeated."""
    if aligned:
        return load4(array, row + first)
    last = length - 1
    return (
        array[row + first * step],
        array[row + min(first + 1, last) * step],
        array[row + min(first + 2, last) * step],
        array[row + min(first + 3, last) * step],
    )


@device_function
def start_four(rule: tuple, scratch: tuple, slot: int, values: tuple) -> None:
    w, x, y, z = values
    store4(scratch[0], slot, (widen(w), widen(x), widen(y), widen(z)))
    if rule[2] or rule[0] == REPLACE:
        store4(scratch[1], slot, (int32(0), int32(0), int32(0), int32(0)))
    for part in range(4 if rule[0] == MEAN and not rule[3] else 0):
        start_total(rule, scratch, slot + part, scratch[0][slot + part])


@device_function
def apply_update(
    part: int, rule: tuple, scratch: tuple, cells: tuple, values: tuple, first: int, ahead: int,
    left: int, chunk: int,
) -> None:  # fmt: skip
    slot = cells[part] - left
    if part < ahead and 0 <= slot < chunk:
        add_hit(rule, scratch, slot, first + part, values[part])


@cache
def chunk_kernel(rule: tuple, aligned: bool, total_bytes: int) -> Any:
    """The rule is a constant: testing it for each cell would double the time of a wide row.

    If `aligned`, every row is dense, starts on 16 bytes and has a multiple of four values.
    """
    chunk = CHUNK_BYTES // total_bytes
    rounds = chunk // STRIDE

    @kernel(THREADS, blocks_per_sm=6)
    def scatter_chunks(
        source: Any, source_layout: tuple, target: Any, layout: tuple, width: int,
        index: Any, index_layout: tuple, src: Any, src_layout: tuple, updates: int,
        identity: Any, like_totals: Any,
    ) -> None:  # fmt: skip
        totals = cuda.shared.array(0, like_totals.dtype)  # all three start at the same address
        counts = cuda.shared.array(0, int32)
        highs = cuda.shared.array(0, int64)
        scratch = totals, counts[CHUNK_BYTES // 4 :], highs[(CHUNK_BYTES + 4 * chunk) // 8 :]
        mine, row, left = 4 * cuda.threadIdx.x, cuda.blockIdx.y, cuda.blockIdx.x * chunk
        source_row, target_row = offset(source_layout, row, 0, 0), offset(layout, row, 0, 0)
        index_row, src_row = offset(index_layout, row, 0, 0), offset(src_layout, row, 0, 0)

        for turn in range(rounds):  # with no branch, all of a thread's loads are in flight at once
            slot = mine + turn * STRIDE
            first = min(left + slot, (width - 1) & ~3)
            old = read_four(source, source_row, source_layout[2], first, width, aligned)
            start_four(rule, scratch, slot, old)
        cuda.syncthreads()

        if not rule[1]:  # a cell that is hit leaves its own value out
            for j in range(cuda.threadIdx.x, updates, THREADS):
                slot = index[index_row + j * index_layout[2]] - left
                if 0 <= slot < chunk:
                    start_total(rule, scratch, slot, identity)
            cuda.syncthreads()

        j = mine
        while j < updates:
            cells = read_four(index, index_row, index_layout[2], j, updates, aligned)
            values = read_four(src, src_row, src_layout[2], j, updates, aligned)
            ahead = 4 if aligned else updates - j
            each(4, apply_update, (rule, scratch, cells, values, j, ahead, left, chunk))
            j += STRIDE
        cuda.syncthreads()

        for turn in range(rounds):
            slot, step = mine + turn * STRIDE, src_layout[2]
            if left + slot < width:
                four = (
                    result(rule, scratch, slot, src, src_row, step),
                    result(rule, scratch, slot + 1, src, src_row, step),
                    result(rule, scratch, slot + 2, src, src_row, step),
                    result(rule, scratch, slot + 3, src, src_row, step),
                )
                if aligned:
                    store4(target, target_row + left + slot, four)
                else:
                    for part in range(min(4, width - left - slot)):
                        target[target_row + (left + slot + part) * layout[2]] = four[part]

    return scatter_chunks
