"""C = alpha·A·B + beta·C on the CPU, one register tile at a time.

A tile is TILE_ROWS rows of C, each one vector wide. It stays in registers for a whole block of K,
so each step of k costs 7 loads and does 6 vector multiply-adds. To feed it at that rate, blocks of
A and B are first packed: copied into the order in which the tile reads them. Packing also absorbs
every stride and bfloat16, so the inner loop never meets either.

With a small K, packing B and storing C are a large share of the time. The arithmetic is float32 for
bfloat16 too, whose own instructions have twice the peak on some processors.
"""

import numpy as np
from numba import prange

from companion.hardware.cpu import compiled, inlined, threaded
from companion.hardware.floats import widen
from companion.hardware.vector import (
    Vector,
    aligned_empty,
    copy_square,
    fma,
    gather,
    lanes,
    load,
    prefetch,
    prefetch_line,
    splat,
    square_side,
    store,
    zeros,
)

Array = np.ndarray

TILE_ROWS = 6
BLOCK_DEPTH = 512  # a strip of A, TILE_ROWS × BLOCK_DEPTH, stays in the L1 cache
BLOCK_COLUMNS = 128  # a block of B, BLOCK_DEPTH × BLOCK_COLUMNS, stays in L2
BLOCK_ROWS = 1026  # a block of A, BLOCK_ROWS × BLOCK_DEPTH, stays in L3
ROWS_AHEAD = 2  # how far packing looks ahead; the processor cannot foresee the jump to a new row


@inlined
def strip_start(row: int, depth: int) -> int:
    """Where a row of A is packed to. The rows of a strip are always BLOCK_DEPTH apart, so that the
    inner loop's offsets are constants. Shallow strips lie side by side, and waste no memory."""
    strip, side_by_side = row // TILE_ROWS, BLOCK_DEPTH // depth
    line = strip // side_by_side * TILE_ROWS + row % TILE_ROWS
    return line * BLOCK_DEPTH + strip % side_by_side * depth


@inlined
def pack_a(a: Array, strips: Array) -> None:
    """Copy A into strips of TILE_ROWS rows. Its last row is repeated to fill the last strip."""
    rows, depth = a.shape
    width = lanes(a)
    in_vectors = depth - depth % width if a.strides[1] == a.itemsize else 0
    for row in range(-(-rows // TILE_ROWS) * TILE_ROWS):
        i, packed = min(row, rows - 1), strips[strip_start(row, depth) :]
        for k in range(0, in_vectors, width):
            prefetch(a, (i + ROWS_AHEAD, k))
            store(packed, (k,), load(a, (i, k)))
        for k in range(in_vectors, depth):
            packed[np.uintp(k)] = a[i, np.uintp(k)]


@inlined
def pack_b(b: Array, panels: Array) -> None:
    """panels[p, k·width + lane] = b[k, p·width + lane]. Past the edge, zeros."""
    depth, columns = b.shape
    width = lanes(b)
    whole_panels = columns // width
    if b.strides[1] == b.itemsize:
        for k in range(depth):
            for p in range(whole_panels):
                prefetch(b, (k + ROWS_AHEAD, p * width))
                store(panels, (p, k * width), load(b, (k, p * width)))
    else:
        side = square_side(b)
        in_squares = depth - depth % side if b.strides[0] == b.itemsize else 0  # as in a w.T
        for p in range(whole_panels):
            for j in range(p * width, (p + 1) * width, side):
                for k in range(0, in_squares, side):
                    for ahead in range(side):
                        prefetch_line(b, (k, j + side + ahead))
                    copy_square(b, (k, j), panels[p], k * width + j % width, width)
            for k in range(in_squares, depth):
                store(panels, (p, k * width), gather(b, (k, p * width)))
    if whole_panels * width < columns:
        for k in range(depth):
            store(panels, (whole_panels, k * width), zeros(b))
            for lane in range(columns % width):
                panels[whole_panels, k * width + lane] = widen(b[k, whole_panels * width + lane])


@inlined
def a_value(strip: Array, row: int, k: int) -> Vector:
    return splat(strip[np.uintp(row * BLOCK_DEPTH + k)])  # unsigned: numba then tests for no sign


@inlined
def multiply_tile(strip: Array, panel: Array, depth: int) -> tuple:
    """The inner loop. Each vector of B is loaded once and used six times."""
    b = load(panel, (0,))
    c0, c1, c2 = a_value(strip, 0, 0) * b, a_value(strip, 1, 0) * b, a_value(strip, 2, 0) * b
    c3, c4, c5 = a_value(strip, 3, 0) * b, a_value(strip, 4, 0) * b, a_value(strip, 5, 0) * b
    for k in range(1, depth):
        b = load(panel, (k * lanes(panel),))
        c0 = fma(a_value(strip, 0, k), b, c0)
        c1 = fma(a_value(strip, 1, k), b, c1)
        c2 = fma(a_value(strip, 2, k), b, c2)
        c3 = fma(a_value(strip, 3, k), b, c3)
        c4 = fma(a_value(strip, 4, k), b, c4)
        c5 = fma(a_value(strip, 5, k), b, c5)
    return c0, c1, c2, c3, c4, c5


@inlined
def store_tile(tile: tuple, rows: int, c: Array, j: int, alpha: float, beta: float) -> None:
    """The only place where ldc matters: it is the step from c[r, j] to c[r + 1, j]."""
    if alpha == 1 and beta == 0:
        for r in range(rows):
            store(c, (r, j), tile[r])
    else:
        for r in range(rows):
            old = zeros(c) if beta == 0 else load(c, (r, j))  # C may hold NaN if beta is 0
            store(c, (r, j), fma(splat(alpha), tile[r], splat(beta) * old))


@inlined
def store_values(values: Array, c_row: Array, alpha: float, beta: float) -> None:
    """One row of `store_tile`, a value at a time: for C's edges, or gaps between its columns."""
    for j in range(len(c_row)):
        c_row[j] = alpha * values[j] if beta == 0 else alpha * values[j] + beta * c_row[j]


@inlined
def multiply_whole_tiles(
    strip: Array, panels: Array, depth: int, rows: int, c: Array, alpha: float, beta: float
) -> None:
    for p in range(len(panels)):
        j = p * lanes(c)
        for r in range(rows):  # C arrives while the tile is being computed
            prefetch(c, (r, j + lanes(c) - 1))
        store_tile(multiply_tile(strip, panels[p], depth), rows, c, j, alpha, beta)


@inlined
def multiply_strip(
    strip: Array, panels: Array, depth: int, c: Array, alpha: float, beta: float, spill: Array
) -> None:
    """Up to TILE_ROWS rows of C, from left to right."""
    (rows, columns), width = c.shape, lanes(c)
    whole = columns // width if c.strides[1] == c.itemsize else 0
    # Given a constant count of rows, the compiler drops the arithmetic of those not stored.
    # A last strip of 4 is common: M = 4, 16, 64 and 256 all end in one.
    if rows == TILE_ROWS:
        multiply_whole_tiles(strip, panels[:whole], depth, TILE_ROWS, c, alpha, beta)
    elif rows == 4:
        multiply_whole_tiles(strip, panels[:whole], depth, 4, c, alpha, beta)
    else:
        multiply_whole_tiles(strip, panels[:whole], depth, rows, c, alpha, beta)
    for p in range(whole, -(-columns // width)):
        tile = multiply_tile(strip, panels[p], depth)
        for r in range(rows):
            store(spill, (0,), tile[r])
            store_values(spill, c[r, p * width : (p + 1) * width], alpha, beta)


@compiled
def multiply(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    """Any views that do not overlap C. Extra memory is one block of A and one of B."""
    (m, full_depth), n = a.shape, b.shape[1]
    if full_depth == 0:  # an empty sum is zero, and beta still scales C
        for i in range(m):
            for j in range(n):
                c[i, j] = beta * c[i, j] if beta != 0 else 0
        return
    width, block_depth = lanes(c), min(full_depth, BLOCK_DEPTH)
    # A shallow block of B may be wider, which writes C in longer runs.
    block_columns = BLOCK_COLUMNS * min(BLOCK_DEPTH // block_depth, 4)
    last_strip = (min(m, BLOCK_ROWS) - 1) // TILE_ROWS * TILE_ROWS
    strips = aligned_empty(strip_start(last_strip, block_depth) + TILE_ROWS * BLOCK_DEPTH, c)
    panel_count = -(-min(n, block_columns) // width)
    panel_size = (block_depth + 1) * width  # a spare vector spreads panels over the cache's sets
    panels = aligned_empty(panel_count * panel_size, c).reshape(panel_count, panel_size)
    spill = aligned_empty(width, c)

    for i in range(0, m, BLOCK_ROWS):
        for k in range(0, full_depth, BLOCK_DEPTH):
            depth = min(BLOCK_DEPTH, full_depth - k)
            keep = beta if k == 0 else c.dtype.type(1)  # later blocks of K add to the first
            pack_a(a[i : i + BLOCK_ROWS, k : k + depth], strips)
            for j in range(0, n, block_columns):
                pack_b(b[k : k + depth, j : j + block_columns], panels)
                block = c[i : i + BLOCK_ROWS, j : j + block_columns]
                for row in range(0, len(block), TILE_ROWS):
                    strip, c_rows = strips[strip_start(row, depth) :], block[row : row + TILE_ROWS]
                    multiply_strip(strip, panels, depth, c_rows, alpha, keep, spill)


@threaded
def multiply_threaded(
    a: Array, b: Array, c: Array, alpha: float, beta: float, threads: int
) -> None:
    """Each thread takes a slab of whole tiles along C's longer side, and packs for itself."""
    m, n = c.shape
    by_rows = m >= n
    rows = -(-m // (threads * TILE_ROWS)) * TILE_ROWS if by_rows else m
    columns = n if by_rows else -(-n // (threads * lanes(c))) * lanes(c)
    for thread in prange(threads):
        i = np.intp(thread) * rows if by_rows else 0
        j = 0 if by_rows else np.intp(thread) * columns
        slab = c[i : i + rows, j : j + columns]
        multiply(a[i : i + rows], b[:, j : j + columns], slab, alpha, beta)
