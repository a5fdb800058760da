"""Two kernels of our own, for dense layouts on which a plan alone cannot reach the bandwidth."""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import convert, load4, store4, stream4
from companion.kernels import combining
from companion.kernels.reduce.gpu_block import combine
from companion.kernels.reduce.gpu_planned import offset_of, store
from companion.kernels.reduce.plan import TUNED_THREADS

TILE = 16 * TUNED_THREADS  # values
SLOTS = 4 * TUNED_THREADS


@cache
def short_rows_kernel(op: int, total: np.dtype) -> Any:
    """Rows that 16-byte loads do not divide. A block loads many as one run, and then takes them
    apart in shared memory, with a thread for each. `tile_rows` is a multiple of four.
    """
    none = combining.identity(op, total)

    @kernel(TUNED_THREADS, blocks_per_sm=8)
    def reduce_short_rows(
        x: Any, origin: int, out: Any, out_origin: int, out_step: int, divisor: int,
        rows: int, length: int, tile_rows: int,
    ) -> None:  # fmt: skip
        tile, t = cuda.shared.array(0, x.dtype), cuda.threadIdx.x
        first = cuda.blockIdx.x * tile_rows
        start, count = origin + first * length, min(tile_rows, rows - first)
        if count == tile_rows:
            for turn in range(TILE // (4 * TUNED_THREADS)):
                i = 4 * (turn * TUNED_THREADS + t)  # clamped, because a branch would stall
                store4(tile, i, load4(x, start + min(i, count * length - 4)))
        else:
            for i in range(t, count * length, TUNED_THREADS):
                tile[i] = x[start + i]
        cuda.syncthreads()
        row = np.int64(t)
        while row < count:
            value, i = none, row * length
            while i < (row + 1) * length:
                value, i = combine(op, value, convert(tile[i], none)), i + 1
            store(out, out_origin + (first + row) * out_step, value, divisor)
            row += TUNED_THREADS

    return reduce_short_rows


@device_function
def combine_four(op: int, totals: tuple, values: tuple) -> tuple:
    return (
        combine(op, totals[0], convert(values[0], totals[0])),
        combine(op, totals[1], convert(values[1], totals[0])),
        combine(op, totals[2], convert(values[2], totals[0])),
        combine(op, totals[3], convert(values[3], totals[0])),
    )


@cache
def four_columns_kernel(op: int, total: np.dtype) -> Any:
    """The block kernel with the last axis kept, where a thread takes four columns in one load."""
    none = combining.identity(op, total)

    @kernel(TUNED_THREADS, blocks_per_sm=4)
    def reduce_four_columns(
        x: Any, origin: int, lengths: tuple, steps: tuple, kept: tuple, kept_steps: tuple,
        out: Any, out_origin: int, out_steps: tuple, divisor: int,
        part_step: int, length: int, outputs: int,
    ) -> None:  # fmt: skip
        output, totals = 4 * cuda.grid(1), (none, none, none, none)
        origin += offset_of(output, kept, kept_steps)
        k, step = (
            cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y,
            cuda.gridDim.y * cuda.blockDim.y,
        )
        stop = length if output < outputs else 0
        while k + 3 * step < stop:
            a = stream4(x, origin + offset_of(k, lengths, steps))
            b = stream4(x, origin + offset_of(k + step, lengths, steps))
            c = stream4(x, origin + offset_of(k + 2 * step, lengths, steps))
            d = stream4(x, origin + offset_of(k + 3 * step, lengths, steps))
            totals = combine_four(op, combine_four(op, totals, a), b)
            totals = combine_four(op, combine_four(op, totals, c), d)
            k += 4 * step
        while k < stop:
            totals = combine_four(op, totals, stream4(x, origin + offset_of(k, lengths, steps)))
            k += step
        # One barrier serves all four columns, and neighbouring threads then store neighbours.
        slots, columns = cuda.shared.array(SLOTS, type(none)), 4 * cuda.blockDim.x
        thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        for column in range(4):
            slots[4 * thread + column] = totals[column]
        cuda.syncthreads()
        first = cuda.blockIdx.x * columns
        for column in range(
            thread, min(columns, outputs - first), cuda.blockDim.x * cuda.blockDim.y
        ):
            value = slots[column]
            for row in range(1, cuda.blockDim.y):
                value = combine(op, value, slots[row * columns + column])
            at = cuda.blockIdx.y * part_step + offset_of(first + column, kept, out_steps)
            store(out, out_origin + at, value, divisor)

    return reduce_four_columns
