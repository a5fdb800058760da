"""C = alpha·A·B + beta·C on the GPU, one register tile for each thread.

A block of 256 threads owns 128×128 values of C, and each thread keeps 8×8 of them in registers.
For each k a thread loads 8 values of A and 8 of B from shared memory, in four 16-byte loads, and
does 64 multiply-adds. Meanwhile the next slabs of A and B are on their way from global memory.

Both operands arrive with one row for each k (so A is transposed), rows on 16-byte boundaries and
K a multiple of SLAB_DEPTH. The loop over K therefore has no edge to test for.
"""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import await_batches, close_batch, load4, start_copy4, store4, unrolled

THREADS = 256
BLOCK = 128  # the side of a block's tile of C
TILE = 8  # the side of a thread's tile: two runs of four, HALF apart
HALF = BLOCK // 2
SLAB_DEPTH = 8  # values of k between two barriers
SLAB = SLAB_DEPTH * BLOCK
STAGES = 3  # pairs of slabs in shared memory: one in use, the others arriving
IN_FLIGHT = STAGES - 2
SHARED_VALUES = STAGES * 2 * SLAB


@device_function
def start_slabs(shared: Any, stage: int, a_t: Any, a_at: int, b: Any, b_at: int, a_pitch: int, b_pitch: int) -> None:
    """Each thread asks for four values of each slab."""
    for part in range(SLAB_DEPTH // 8):
        slot = stage * 2 * SLAB + 4 * cuda.threadIdx.x + part * 1024
        start_copy4(shared, slot, a_t, a_at + part * 8 * a_pitch)
        start_copy4(shared, slot + SLAB, b, b_at + part * 8 * b_pitch)


@device_function
def add_to_row(i: int, tile: Any, a_values: tuple, b_values: tuple) -> None:
    for j in range(TILE):
        tile[i, j] += a_values[i] * b_values[j]


@device_function
def add_outer_product(k: int, tile: Any, shared: Any, a_at: int, b_at: int) -> None:
    """The inner step: 4 loads from shared memory feed 64 multiply-adds."""
    a_at, b_at = a_at + k * BLOCK, b_at + k * BLOCK
    a_values = load4(shared, a_at) + load4(shared, a_at + HALF)
    b_values = load4(shared, b_at) + load4(shared, b_at + HALF)
    unrolled(TILE, add_to_row, (tile, a_values, b_values))


@device_function
def scaled_four(tile: Any, i: int, j: int, alpha: float) -> tuple:
    return alpha * tile[i, j], alpha * tile[i, j + 1], alpha * tile[i, j + 2], alpha * tile[i, j + 3]


@device_function
def store_four(run: int, tile: Any, c: Any, at: int, ldc: int, alpha: float, beta: float) -> None:
    """One of a whole tile's 16 runs of four. A strided C only changes the step, ldc."""
    i, half = run // 2, run % 2
    to = at + (i % 4 + i // 4 * HALF) * ldc + half * HALF
    w, x, y, z = scaled_four(tile, i, 4 * half, alpha)
    if beta != 0:  # otherwise C may hold NaN, and must not be read
        old = load4(c, to)
        w, x, y, z = w + beta * old[0], x + beta * old[1], y + beta * old[2], z + beta * old[3]
    store4(c, to, (w, x, y, z))


@device_function
def store_row_through_shared(
    i: int, tile: Any, shared: Any, slot: int,
    c: Any, corner: int, steps: tuple, room: tuple, alpha: float, beta: float,
) -> None:  # fmt: skip
    """Row i of every thread's tile, at an edge of C or where its rows are not aligned.

    Threads swap values first, so that a warp still writes 32 neighbours at once.
    """
    cuda.syncthreads()
    store4(shared, slot, scaled_four(tile, i, 0, alpha))
    store4(shared, slot + HALF, scaled_four(tile, i, 4, alpha))
    cuda.syncthreads()
    column = cuda.threadIdx.x % BLOCK
    for part in range(TILE):
        shared_row = cuda.threadIdx.x // BLOCK + 2 * part
        row = 4 * shared_row + i % 4 + i // 4 * HALF
        if row < room[0] and column < room[1]:
            to, value = corner + row * steps[0] + column * steps[1], shared[shared_row * BLOCK + column]
            c[to] = value if beta == 0 else value + beta * c[to]


def _multiply(
    a_t: Any, a_pitch: int, b: Any, b_pitch: int, slabs: int,
    c: Any, origin: int, steps: tuple, shape: tuple, aligned: bool, alpha: float, beta: float,
) -> None:  # fmt: skip
    shared = cuda.shared.array(0, c.dtype)  # its size is set by the launch
    tile = cuda.local.array((TILE, TILE), c.dtype)
    for i in range(TILE):
        for j in range(TILE):
            tile[i, j] = 0

    (m, n), thread = shape, cuda.threadIdx.x
    blocks_across = (n + BLOCK - 1) // BLOCK
    top, left = cuda.blockIdx.x // blocks_across * BLOCK, cuda.blockIdx.x % blocks_across * BLOCK
    # A warp is 4×8 threads, ordered so that neighbours share loads from shared memory.
    row = (thread >> 6) * 16 + (thread >> 4 & 1) * 8 + (thread & 1) * 4
    column = (thread >> 5 & 1) * 32 + (thread >> 1 & 7) * 4
    # Past the edge, a thread fetches the last four values again. Those results are not stored.
    k, across = thread >> 5, (thread & 31) * 4
    a_at = k * a_pitch + min(top + across, (m - 1) & ~3)
    b_at = k * b_pitch + min(left + across, (n - 1) & ~3)

    for stage in range(STAGES - 1):
        if stage < slabs:
            start_slabs(shared, stage, a_t, a_at, b, b_at, a_pitch, b_pitch)
        close_batch()
        a_at, b_at = a_at + SLAB_DEPTH * a_pitch, b_at + SLAB_DEPTH * b_pitch

    reading, filling = 0, STAGES - 1
    for slab in range(slabs):
        await_batches(IN_FLIGHT)
        cuda.syncthreads()  # this slab is whole, and nobody still reads the last one
        if slab + STAGES - 1 < slabs:
            start_slabs(shared, filling, a_t, a_at, b, b_at, a_pitch, b_pitch)
        close_batch()
        a_at, b_at = a_at + SLAB_DEPTH * a_pitch, b_at + SLAB_DEPTH * b_pitch
        pair = reading * 2 * SLAB
        unrolled(SLAB_DEPTH, add_outer_product, (tile, shared, pair + row, pair + SLAB + column))
        filling, reading = reading, reading + 1 if reading + 1 < STAGES else 0

    corner, room = origin + top * steps[0] + left * steps[1], (m - top, n - left)
    if aligned and room[0] >= BLOCK and room[1] >= BLOCK:
        first = corner + row * steps[0] + column
        unrolled(16, store_four, (tile, c, first, steps[0], alpha, beta))
    else:
        slot = row // 4 * BLOCK + column
        unrolled(TILE, store_row_through_shared, (tile, shared, slot, c, corner, steps, room, alpha, beta))


# Two blocks share a multiprocessor's registers, unless float64 tiles need them all.
MULTIPLY = {
    np.dtype(np.float32): kernel(THREADS, blocks_per_sm=2)(_multiply),
    np.dtype(np.float64): kernel(THREADS, blocks_per_sm=1)(_multiply),
}
