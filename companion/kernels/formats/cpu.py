"""One vector times the rows of a matrix, on the CPU, for each format.

Each weight is used once, so the speed is that of reading them. Four far-apart rows are taken at a
time: they share each load of x, and make four streams for the prefetcher.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware import cpu_bytes
from companion.hardware.cpu import inlined
from companion.hardware.cpu_bytes import (
    OFFSET,
    PIECE,
    add_dots,
    as_weights,
    halves_of,
    load_pieces,
    load_scales,
    to_bytes,
)
from companion.hardware.floats import bits_type, convert
from companion.hardware.jobs import JobKernel, prefetch_at, values_at
from companion.hardware.registers import (
    allocate,
    as_floats,
    filled,
    load_at,
    release,
    store_at,
)
from companion.hardware.vector import CACHE_LINE_BYTES, REGISTER_BYTES, fma, sum_lanes
from companion.kernels.formats.description import BLOCK_SIZE, SCALE_BYTES, Blocks, Floats

LANES = REGISTER_BYTES // 4
AHEAD = 2048  # bytes by which each stream's prefetches lead
# A product's job. It does `results[j] = x · row j`, for its tasks j. x is dense float32.
X, DEPTH, MATRIX, ROW_BYTES, RESULTS, JOB_LENGTH = range(6)


@inlined
def four_rows(j: int, first: int, last: int) -> tuple[int, int, int, int]:
    """For each j in the first quarter. Past the end it repeats the last row."""
    gap = (last - first + 3) // 4
    return j, min(j + gap, last - 1), min(j + 2 * gap, last - 1), min(j + 3 * gap, last - 1)


@cache
def float_products(dtype: np.dtype) -> Any:
    stored, size = bits_type(dtype).type, dtype.itemsize

    @inlined
    def add_products(x: Any, address: int, ahead: int, totals: Any) -> Any:
        prefetch_at(address + ahead)
        return fma(x, as_floats(load_at(address, stored, LANES)), totals)

    @inlined
    def multiply(
        x: int,
        depth: int,
        matrix: int,
        step: int,
        first: int,
        last: int,
        results: Any,
        ahead: int = AHEAD,
    ) -> None:
        whole = depth - depth % LANES
        for j in range(first, first + (last - first + 3) // 4):
            j0, j1, j2, j3 = four_rows(j, first, last)
            a = b = c = d = filled(np.float32(0), LANES)
            for k in range(0, whole, LANES):
                part, at = load_at(x + 4 * k, np.float32, LANES), matrix + k * size
                a = add_products(part, at + j0 * step, ahead, a)
                b = add_products(part, at + j1 * step, ahead, b)
                c = add_products(part, at + j2 * step, ahead, c)
                d = add_products(part, at + j3 * step, ahead, d)
            results[j0], results[j1] = sum_lanes(a), sum_lanes(b)
            results[j2], results[j3] = sum_lanes(c), sum_lanes(d)
        for k in range(whole, depth):
            for j in range(first, last):
                weight = convert(values_at(matrix + j * step, stored)[k], np.float32)
                results[j] += values_at(x, np.float32)[k] * weight

    return multiply


@cache
def block_products(form: Blocks, group: int) -> Any:
    """x is rounded to bytes, a block at a time, so that the products are of integers.

    A register holds `group` blocks of a row. If they do not divide it, the last group steps back
    to end with the row, and x has zeros for the blocks that come twice.
    """
    integers, block_bytes = form.integers, form.block_bytes
    size, lanes = PIECE * group, 4 * group  # of a register, in bytes and in sums

    @inlined
    def round_x(x: int, blocks: int, rounded: int) -> None:
        """For each group, four registers: low integers, high integers, scales and first sums."""
        for start in range(0, blocks, group):
            for place in range(group):
                block = min(start, blocks - group) + place
                values = load_at(x + 4 * BLOCK_SIZE * block, np.float32, BLOCK_SIZE)
                if block < start:
                    values = filled(np.float32(0), BLOCK_SIZE)
                both, scale, total = to_bytes(values)
                (low, high), at = halves_of(both), rounded + PIECE * (4 * start + place)
                store_at(at, low)
                store_at(at + size, high)
                store_at(at + 2 * size, filled(scale, 4))
                store_at(at + 3 * size, filled(np.int32(-OFFSET // 4 * total), 4))

    @inlined
    def add_group(x: int, address: int, totals: Any) -> Any:
        for line in range(0, group * block_bytes - SCALE_BYTES * group, CACHE_LINE_BYTES):
            prefetch_at(address + AHEAD + line)
        first = load_pieces(address + SCALE_BYTES, block_bytes, group)
        last = load_pieces(address + block_bytes - PIECE, block_bytes, group)
        low, high = integers(first, last, cpu_bytes)
        sums = load_at(x + 3 * size, np.int32, lanes)
        sums = add_dots(sums, as_weights(low), load_at(x, np.int8, size))
        sums = add_dots(sums, as_weights(high), load_at(x + size, np.int8, size))
        scales = as_floats(load_scales(address, block_bytes, group))
        return fma(as_floats(sums), scales * load_at(x + 2 * size, np.float32, lanes), totals)

    @inlined
    def multiply(
        x: int, depth: int, matrix: int, step: int, first: int, last: int, results: Any
    ) -> None:
        blocks = depth // BLOCK_SIZE
        memory = allocate(4 * PIECE * (blocks + group) + CACHE_LINE_BYTES)
        rounded = memory + -memory % CACHE_LINE_BYTES
        round_x(x, blocks, rounded)
        for j in range(first, first + (last - first + 3) // 4):
            j0, j1, j2, j3 = four_rows(j, first, last)
            a = b = c = d = filled(np.float32(0), lanes)
            for start in range(0, blocks, group):
                part, at = (
                    rounded + 4 * PIECE * start,
                    matrix + min(start, blocks - group) * block_bytes,
                )
                a, b = add_group(part, at + j0 * step, a), add_group(part, at + j1 * step, b)
                c, d = add_group(part, at + j2 * step, c), add_group(part, at + j3 * step, d)
            results[j0], results[j1] = sum_lanes(a), sum_lanes(b)
            results[j2], results[j3] = sum_lanes(c), sum_lanes(d)
        release(memory)

    return multiply


@cache
def _as_kernel(multiply: Any) -> JobKernel:
    def multiply_rows(job: Any, first: int, last: int) -> None:
        results = values_at(job[RESULTS], np.float32)
        multiply(job[X], job[DEPTH], job[MATRIX], job[ROW_BYTES], first, last, results)

    return JobKernel(multiply_rows)


def product_for(form: Floats | Blocks, depth: int) -> JobKernel:
    if isinstance(form, Floats):
        return _as_kernel(float_products(form.dtype))
    group = REGISTER_BYTES // PIECE
    return _as_kernel(block_products(form, group if depth >= group * BLOCK_SIZE else 1))


@cache
def decoder_for(form: Blocks) -> Any:
    integers, block_bytes = form.integers, form.block_bytes

    @inlined
    def decode_block(address: int, target: int) -> None:
        first = load_at(address + SCALE_BYTES, np.int8, PIECE)
        low, high = integers(
            first, load_at(address + block_bytes - PIECE, np.int8, PIECE), cpu_bytes
        )
        scale = filled(convert(values_at(address, np.int16)[0], np.float32), PIECE)
        store_at(target, scale * as_floats(low))
        store_at(target + 4 * PIECE, scale * as_floats(high))

    return decode_block
