"""C = alpha·A·Wᵀ + beta·C on the CPU, where W is quantised.

A is rounded to bytes, a block of 32 at a time, so every product is of integers: four to a lane in
one instruction. A panel of W's rows is first interleaved, still as integers, so that a vector has a
lane for each. A tile is one such vector for each of a few rows of A.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware import cpu_bytes
from companion.hardware.cpu import inlined
from companion.hardware.cpu_bytes import OFFSET, PIECE, add_dots, as_bytes, as_weights, to_bytes
from companion.hardware.jobs import (
    JobKernel,
    address_of,
    call_at,
    each,
    on_stack,
    prefetch_at,
    values_at,
)
from companion.hardware.registers import (
    allocate,
    as_floats,
    filled,
    gather_at,
    load_at,
    release,
    store_at,
)
from companion.hardware.vector import CACHE_LINE_BYTES, REGISTER_BYTES, fma
from companion.kernels.formats import cpu as products
from companion.kernels.formats.description import BLOCK_SIZE, SCALE_BYTES, Blocks

COLUMNS = REGISTER_BYTES // 2  # of a panel: two registers of sums
TILE_ROWS, BLOCK_ROWS = 4, 256  # of A. A block of it is rounded once, and stays in L2
WORDS = BLOCK_SIZE // 4
VECTOR = 4 * COLUMNS  # bytes
PANEL_BLOCK = (WORDS + 1) * VECTOR  # a vector for each word of a block, and one of scales
ROUNDED_BLOCK = BLOCK_SIZE + 8  # its bytes, its scale, and the number that its sums start from
FEWEST_ROWS = 8  # below this, interleaving costs more than it saves
COLUMNS_AT_ONCE, PRODUCT_JOB = 1024, products.JOB_LENGTH
MULTIPLIES_PER_THREAD = 1_000_000

JOB = np.dtype(
    [(name, np.int64) for name in "a a_row a_step w c c_row c_step m n k product".split()]  # noqa: SIM905
    + [("alpha", np.float32), ("beta", np.float32)]
)


@inlined
def _dense_row(job: Any, i: int, room: int) -> int:
    row = job.a + i * job.a_row
    if job.a_step == 4:
        return row
    for k in range(job.k):
        values_at(room, np.float32)[k] = values_at(row + k * job.a_step, np.float32)[0]
    return room


@inlined
def _store(job: Any, i: int, j: int, count: int, sums: Any) -> None:
    start = job.c + i * job.c_row + j * job.c_step
    for lane in range(count):
        c, value = values_at(start + lane * job.c_step, np.float32), job.alpha * sums[lane]
        c[0] = value if job.beta == 0 else value + job.beta * c[0]


@cache
def _row_by_row(form: Blocks) -> JobKernel:
    block_bytes = form.block_bytes

    def multiply_rows(job: Any, first: int, last: int) -> None:
        """A task is a column."""
        sums, one = on_stack(COLUMNS_AT_ONCE, np.float32), on_stack(PRODUCT_JOB, np.int64)
        room, row_bytes = allocate(4 * job.k), job.k // BLOCK_SIZE * block_bytes
        one[products.DEPTH], one[products.ROW_BYTES] = job.k, row_bytes
        for j in range(first, last, COLUMNS_AT_ONCE):
            one[products.MATRIX], one[products.RESULTS] = job.w + j * row_bytes, address_of(sums)
            for i in range(job.m):
                one[products.X], count = _dense_row(job, i, room), min(COLUMNS_AT_ONCE, last - j)
                call_at(job.product, address_of(one), 0, count)
                _store(job, i, j, count, sums)
        release(room)

    return JobKernel(multiply_rows, JOB)


@inlined
def _round_rows(job: Any, first: int, rows: int, rounded: int, room: int) -> None:
    """A tile's rows take turns, block by block. The last row is repeated to fill the last tile."""
    blocks = job.k // BLOCK_SIZE
    for i in range(rows + -rows % TILE_ROWS):
        row = _dense_row(job, first + min(i, rows - 1), room)
        at = rounded + (i // TILE_ROWS * blocks * TILE_ROWS + i % TILE_ROWS) * ROUNDED_BLOCK
        for block in range(blocks):
            values = load_at(row + 4 * BLOCK_SIZE * block, np.float32, BLOCK_SIZE)
            integers, scale, total = to_bytes(values)
            store_at(at, integers)
            values_at(at, np.float32)[WORDS], values_at(at, np.int32)[WORDS + 1] = (
                scale,
                -OFFSET * total,
            )
            at += TILE_ROWS * ROUNDED_BLOCK


@inlined
def _nothing(r: int) -> Any:
    return filled(np.float32(0), COLUMNS)


@inlined
def _word(r: int, a: int, word: int) -> Any:
    return filled(values_at(a + r * ROUNDED_BLOCK, np.int32)[word], COLUMNS)


@inlined
def _add_word(r: int, sums: tuple, weights: Any, a: int, word: int) -> Any:
    return add_dots(sums[r], weights, as_bytes(_word(r, a, word)))


@inlined
def _add_scaled(r: int, tile: tuple, sums: tuple, scales: Any, a: int) -> Any:
    a_scale = filled(values_at(a + r * ROUNDED_BLOCK, np.float32)[WORDS], COLUMNS)
    return fma(as_floats(sums[r]), scales * a_scale, tile[r])


@inlined
def _multiply_tile(a: int, panel: int, blocks: int) -> tuple:
    """The inner loop. Each sum takes eight integer steps, and then three in floats, for a block."""
    tile = each(TILE_ROWS, _nothing, ())
    for _ in range(blocks):
        sums = each(TILE_ROWS, _word, (a, WORDS + 1))
        for word in range(WORDS):
            weights = load_at(panel + word * VECTOR, np.int8, VECTOR)
            sums = each(TILE_ROWS, _add_word, (sums, weights, a, word))
        scales = load_at(panel + WORDS * VECTOR, np.float32, COLUMNS)
        tile = each(TILE_ROWS, _add_scaled, (tile, sums, scales, a))
        a, panel = a + TILE_ROWS * ROUNDED_BLOCK, panel + PANEL_BLOCK
    return tile


@cache
def _in_tiles(form: Blocks) -> JobKernel:
    integers, block_bytes = form.integers, form.block_bytes

    @inlined
    def interleave(w: int, blocks: int, last: int, panel: int) -> None:
        step = blocks * block_bytes
        for block in range(blocks):
            at, target = w + block * block_bytes, panel + block * PANEL_BLOCK
            for word in range(WORDS // 2):
                first = gather_at(at + SCALE_BYTES + 4 * word, step, last, np.int32, COLUMNS)
                final = gather_at(
                    at + block_bytes - PIECE + 4 * word, step, last, np.int32, COLUMNS
                )
                low, high = integers(as_bytes(first), as_bytes(final), cpu_bytes)
                store_at(target + word * VECTOR, as_weights(low))
                store_at(target + (word + WORDS // 2) * VECTOR, as_weights(high))
            store_at(
                target + WORDS * VECTOR, as_floats(gather_at(at, step, last, np.int16, COLUMNS))
            )

    def multiply_panels(job: Any, first: int, last: int) -> None:
        """A task is one panel, times one block of A."""
        blocks, panels, spill = (
            job.k // BLOCK_SIZE,
            -(-job.n // COLUMNS),
            on_stack(COLUMNS, np.float32),
        )
        rounded_bytes = (min(job.m, BLOCK_ROWS) + TILE_ROWS) * blocks * ROUNDED_BLOCK
        memory = allocate(CACHE_LINE_BYTES + blocks * PANEL_BLOCK + 4 * job.k + rounded_bytes)
        panel = memory + -memory % CACHE_LINE_BYTES
        room = panel + blocks * PANEL_BLOCK
        rounded, panel_bytes = room + 4 * job.k, COLUMNS * blocks * block_bytes
        is_plain = job.alpha == 1 and job.beta == 0 and job.c_step == 4
        for task in range(first, last):
            i, j = task // panels * BLOCK_ROWS, task % panels * COLUMNS
            rows, columns = min(BLOCK_ROWS, job.m - i), min(COLUMNS, job.n - j)
            if task == first or j == 0:
                _round_rows(job, i, rows, rounded, room)
            w = job.w + j * blocks * block_bytes
            interleave(w, blocks, columns - 1, panel)
            ahead, share = w + panel_bytes, panel_bytes // -(-rows // TILE_ROWS) + 1
            for row in range(0, rows, TILE_ROWS):
                for line in range(ahead, ahead + share, CACHE_LINE_BYTES):  # of the next panel
                    prefetch_at(line)
                ahead += share
                tile = _multiply_tile(rounded + row * blocks * ROUNDED_BLOCK, panel, blocks)
                if is_plain and columns == COLUMNS and row + TILE_ROWS <= rows:
                    for r in range(TILE_ROWS):
                        store_at(job.c + (i + row + r) * job.c_row + 4 * j, tile[r])
                    continue
                for r in range(min(TILE_ROWS, rows - row)):
                    store_at(address_of(spill), tile[r])
                    _store(job, i + row + r, j, columns, spill)
        release(memory)

    return JobKernel(multiply_panels, JOB)


def multiply(
    a: np.ndarray, blocks: np.ndarray, form: Blocks, c: np.ndarray, alpha: float, beta: float
) -> None:
    """`a` and `c` are any views that are not empty, and `blocks` is dense."""
    (m, k), n = a.shape, c.shape[1]
    if m < FEWEST_ROWS:
        kernel, tasks, product = _row_by_row(form), n, products.product_for(form, k).address
    else:
        kernel, tasks, product = _in_tiles(form), -(-m // BLOCK_ROWS) * -(-n // COLUMNS), 0
    places = a.ctypes.data, *a.strides, blocks.ctypes.data, c.ctypes.data, *c.strides
    job = np.array((*places, m, n, k, product, alpha, beta), JOB)
    kernel.run(job, tasks, m * n * k // MULTIPLIES_PER_THREAD)
