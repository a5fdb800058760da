"""C = alpha·A·B + beta·C on the GPU, where C is too small to fill it with 128×128 tiles.

A block owns only ROWS × 32 values of C, and its eight warps share out K. That gives a batch of 64,
or one row, enough threads. It reads any view as it is, so the whole product is a single launch.

The price of reading any view is loads of 4 bytes.
"""

from typing import Any

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import each, load4, widen
from companion.kernels.gemm.gpu_passes import index_of

WARPS, COLUMNS, ROWS = 8, 32, 16
THREADS = WARPS * COLUMNS
RUN = 32  # values of k that a warp takes at a time
PITCH = ROWS + 4  # of A's slab in shared memory; the padding spreads stores over the banks
SHARED_VALUES = THREADS * PITCH


@device_function
def add_scaled_column(k: int, totals: Any, shared: Any, at: int, b_values: Any) -> None:
    for i in range(0, ROWS, 4):
        w, x, y, z = load4(shared, at + k * PITCH + i)  # the whole warp reads the same four
        totals[i] += w * b_values[k]
        totals[i + 1] += x * b_values[k]
        totals[i + 2] += y * b_values[k]
        totals[i + 3] += z * b_values[k]


@device_function
def fetch(place: int, values: Any, array: Any, at: int, step: int, count: int) -> None:
    values[place] = 0
    if place < count:
        values[place] = widen(array[at + place * step])


@kernel(THREADS)
def multiply(
    a: Any, a_origin: int, a_steps: tuple, b: Any, b_origin: int, b_steps: tuple, depth: int,
    c: Any, origin: int, steps: tuple, shape: tuple, alpha: float, beta: float,
) -> None:  # fmt: skip
    shared = cuda.shared.array(0, c.dtype)  # the launch sets its size
    totals = cuda.local.array(ROWS, c.dtype)
    a_values = cuda.local.array(ROWS, c.dtype)
    b_values = cuda.local.array(RUN, c.dtype)
    for i in range(ROWS):
        totals[i] = 0
    (m, n), thread = shape, cuda.threadIdx.x
    warp, lane = thread >> 5, thread & 31
    blocks_across = (n + COLUMNS - 1) // COLUMNS
    top = cuda.blockIdx.x // blocks_across * ROWS
    j = cuda.blockIdx.x % blocks_across * COLUMNS + lane

    for start in range(0, depth, THREADS):
        # All 48 loads are issued before any is used, so their latencies overlap.
        a_k, b_k = start + thread, start + warp * RUN
        a_at, b_at = index_of(a_origin, a_steps, top, a_k), index_of(b_origin, b_steps, b_k, j)
        each(ROWS, fetch, (a_values, a, a_at, a_steps[0], m - top if a_k < depth else 0))
        each(RUN, fetch, (b_values, b, b_at, b_steps[0], depth - b_k if j < n else 0))
        for i in range(ROWS):
            shared[thread * PITCH + i] = a_values[i]
        cuda.syncthreads()
        if b_k < depth:
            each(RUN, add_scaled_column, (totals, shared, warp * RUN * PITCH, b_values))
        cuda.syncthreads()

    for i in range(ROWS):
        shared[i * THREADS + thread] = totals[i]
    cuda.syncthreads()
    for i in range(warp, min(ROWS, m - top), WARPS):  # add up the eight warps' shares
        total = shared[i * THREADS + lane]
        for other in range(1, WARPS):
            total += shared[i * THREADS + other * COLUMNS + lane]
        if j < n:
            to = index_of(origin, steps, top + i, j)
            c[to] = alpha * total if beta == 0 else alpha * total + beta * c[to]
