"""C = alpha·A·B + beta·C on the GPU, one register tile for each thread.

A block of 256 threads owns 128×128 values of C, and each thread keeps 8×8 of them in registers.
The block walks along K one slab at a time: a few rows of Aᵀ and of B, held in shared memory.
While it multiplies one pair of slabs, the next pair is on its way from global memory.

Both operands arrive with one row for each k, rows on 16-byte boundaries, and zeros that round K
up to whole slabs. The loop over K therefore has no edge to test for.

If C has too few tiles to fill the GPU, the grid has several layers, which share out K. Each layer
writes a C of its own, below that of the last, and a second kernel adds them up.
"""

from functools import cache
from typing import Any

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import await_copies, each, load4, start_copy4, store4

THREADS = 256
BLOCK = 128  # the side of a block's tile of C
TILE = 8  # the side of a thread's tile: two runs of four values, HALF apart
HALF = BLOCK // 2
SHARED_BYTES = 32 * 1024  # four slabs: a pair in use, and a pair arriving
ROWS_A_COPY = 4 * THREADS // BLOCK


def slab_depth(itemsize: int) -> int:
    """Values of k between two barriers. Fewer barriers are faster, so slabs fill SHARED_BYTES."""
    return SHARED_BYTES // (4 * BLOCK * itemsize)


@device_function
def start_slab(shared: Any, to: int, operand: Any, at: int, pitch: int, depth: int) -> None:
    """Each thread asks for four values at a time; together they ask for the whole slab."""
    for copy in range(depth // ROWS_A_COPY):
        k = copy * ROWS_A_COPY
        start_copy4(shared, to + k * BLOCK + 4 * cuda.threadIdx.x, operand, at + k * pitch)


@device_function
def add_to_row(i: int, tile: Any, a_values: tuple, b_values: tuple) -> None:
    """Rows go to and fro, so that each multiply-add reuses an operand of the last.

    Registers have two banks, and two fresh operands from one bank cost a cycle. In this order the
    compiler finds places that avoid most such clashes. In reading order it lost up to a tenth.
    """
    for step in range(TILE):
        j = TILE - 1 - step if i % 2 else step
        tile[i, j] += a_values[i] * b_values[j]


@device_function
def add_outer_product(k: int, tile: Any, shared: Any, a_at: int, b_at: int) -> None:
    """The inner step: four 16-byte loads from shared memory feed 64 multiply-adds."""
    a_at, b_at = a_at + k * BLOCK, b_at + k * BLOCK
    a_values = load4(shared, a_at) + load4(shared, a_at + HALF)  # + joins the tuples
    b_values = load4(shared, b_at) + load4(shared, b_at + HALF)
    each(TILE, add_to_row, (tile, a_values, b_values))


@device_function
def scaled_four(tile: Any, i: int, j: int, by: float) -> tuple:
    return by * tile[i, j], by * tile[i, j + 1], by * tile[i, j + 2], by * tile[i, j + 3]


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
            to = corner + row * steps[0] + column * steps[1]
            value = shared[shared_row * BLOCK + column]
            c[to] = value if beta == 0 else value + beta * c[to]


@cache
def multiply_kernel(itemsize: int) -> Any:
    depth = slab_depth(itemsize)
    slab = depth * BLOCK

    # Two blocks share a multiprocessor's registers, unless float64 tiles need them all.
    @kernel(THREADS, blocks_per_sm=8 // itemsize)
    def multiply(
        a_t: Any, a_pitch: int, b: Any, b_pitch: int, full_depth: int, share: int,
        c: Any, origin: int, steps: tuple, shape: tuple, aligned: bool, alpha: float, beta: float,
    ) -> None:  # fmt: skip
        """Each layer takes `share` values of k, which is a whole number of slabs."""
        shared = cuda.shared.array(0, c.dtype)  # the launch sets its size
        tile = cuda.local.array((TILE, TILE), c.dtype)
        for i in range(TILE):
            for j in range(TILE):
                tile[i, j] = 0

        (m, n), thread = shape, cuda.threadIdx.x
        blocks_across = (n + BLOCK - 1) // BLOCK
        top = cuda.blockIdx.x // blocks_across * BLOCK
        left = cuda.blockIdx.x % blocks_across * BLOCK
        # A warp is 4×8 tiles, ordered so that neighbouring threads share their loads.
        row = (thread >> 6) * 16 + (thread >> 4 & 1) * 8 + (thread & 1) * 4
        column = (thread >> 5 & 1) * 32 + (thread >> 1 & 7) * 4
        # Past the edge, a thread copies the last four values again. Those results are not stored.
        warp, across = thread >> 5, (thread & 31) * 4
        start = cuda.blockIdx.y * share
        k_left = min(share, full_depth - start)
        a_at = (start + warp) * a_pitch + min(top + across, (m - 1) & ~3)
        b_at = (start + warp) * b_pitch + min(left + across, (n - 1) & ~3)
        corner = origin + (cuda.blockIdx.y * m + top) * steps[0] + left * steps[1]

        pair = 0
        if k_left > 0:
            start_slab(shared, pair, a_t, a_at, a_pitch, depth)
            start_slab(shared, pair + slab, b, b_at, b_pitch, depth)
        while k_left > 0:
            await_copies()
            cuda.syncthreads()  # this pair is whole, and nobody still reads the other
            other, k_left = pair ^ 2 * slab, k_left - depth
            a_at, b_at = a_at + depth * a_pitch, b_at + depth * b_pitch
            if k_left > 0:
                start_slab(shared, other, a_t, a_at, a_pitch, depth)
                start_slab(shared, other + slab, b, b_at, b_pitch, depth)
            each(depth, add_outer_product, (tile, shared, pair + row, pair + slab + column))
            pair = other

        room = m - top, n - left
        if aligned and room[0] >= BLOCK and room[1] >= BLOCK:
            first = corner + row * steps[0] + column
            each(16, store_four, (tile, c, first, steps[0], alpha, beta))
        else:
            slot = row // 4 * BLOCK + column
            args = tile, shared, slot, c, corner, steps, room, alpha, beta
            each(TILE, store_row_through_shared, args)

    return multiply
