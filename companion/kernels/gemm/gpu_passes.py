"""GPU kernels that make one pass over a matrix. Memory sets their speed.

A matrix arrives as a flat array, the index of its first value, and its two steps.
"""

from typing import Any

from numba import int64, uint32, uint64

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import narrow, widen

THREADS = 256
SIDE = 32  # a packing block moves SIDE × SIDE values
PADDED_SIDE = SIDE + 1  # so that a column of shared memory is spread over all 32 banks
ROWS_A_PASS = THREADS // SIDE
PER_THREAD = 4  # independent accesses in flight; with one, a copy reaches 80% of the bandwidth


@device_function
def index_of(origin: int, steps: tuple, i: int, j: int) -> int:
    return origin + i * steps[0] + j * steps[1]


@kernel(THREADS)
def pack(
    source: Any, origin: int, steps: tuple, shape: tuple, packed: Any, rows: int, pitch: int
) -> None:
    """Copy any view into a dense rows × pitch matrix of any type, with zeros past its edges.

    Going through shared memory lets a warp read neighbours and write neighbours, even when the
    view is transposed.
    """
    square = cuda.shared.array((SIDE, PADDED_SIDE), packed.dtype)
    blocks_across = uint32((pitch + SIDE - 1) // SIDE)  # a 64-bit division takes far longer
    down, across = divmod(uint32(cuda.blockIdx.x), blocks_across)
    top, left = int64(down) * SIDE, int64(across) * SIDE
    warp, lane = cuda.threadIdx.x >> 5, cuda.threadIdx.x & 31
    by_columns = abs(steps[0]) < abs(steps[1])
    values = cuda.local.array(PER_THREAD, source.dtype)
    for part in range(PER_THREAD):  # with no branch, so that the loads are in flight together
        line = warp + part * ROWS_A_PASS
        i, j = (lane, line) if by_columns else (line, lane)
        row, column = min(top + i, shape[0] - 1), min(left + j, shape[1] - 1)
        values[part] = source[uint64(index_of(origin, steps, row, column))]
    for part in range(PER_THREAD):
        line = warp + part * ROWS_A_PASS
        i, j = (lane, line) if by_columns else (line, lane)
        is_inside = top + i < shape[0] and left + j < shape[1]
        square[i, j] = narrow(widen(values[part]), packed) if is_inside else packed.dtype.type(0)
    cuda.syncthreads()
    for part in range(PER_THREAD):
        i = warp + part * ROWS_A_PASS
        if top + i < rows and left + lane < pitch:
            packed[(top + i) * pitch + left + lane] = square[i, lane]


@device_function
def place_in_row(columns: int) -> tuple:
    """This thread's row and first column, when a block takes a run of one row."""
    run = THREADS * PER_THREAD
    blocks_across = (columns + run - 1) // run
    return (
        cuda.blockIdx.x // blocks_across,
        cuda.blockIdx.x % blocks_across * run + cuda.threadIdx.x,
    )


@kernel(THREADS)
def copy(
    source: Any, source_origin: int, source_steps: tuple,
    target: Any, origin: int, steps: tuple, columns: int,
) -> None:  # fmt: skip
    """The two may differ in type."""
    i, first = place_in_row(columns)
    values = cuda.local.array(PER_THREAD, source.dtype)
    for part in range(PER_THREAD):
        j = min(first + part * THREADS, columns - 1)
        values[part] = source[index_of(source_origin, source_steps, i, j)]
    for part in range(PER_THREAD):
        j = first + part * THREADS
        if j < columns:
            target[index_of(origin, steps, i, j)] = narrow(widen(values[part]), target)


@kernel(THREADS)
def blend(
    source: Any, target: Any, origin: int, steps: tuple, columns: int, alpha: float, beta: float
) -> None:
    i, first = place_in_row(columns)
    values = cuda.local.array(PER_THREAD, source.dtype)
    for part in range(PER_THREAD):
        j = first + part * THREADS
        if j < columns:
            old = target[index_of(origin, steps, i, j)]
            values[part] = alpha * source[i * columns + j] + beta * old
    for part in range(PER_THREAD):
        j = first + part * THREADS
        if j < columns:
            target[index_of(origin, steps, i, j)] = values[part]


@kernel(THREADS)
def add_layers(
    source: Any, layers: int, target: Any, origin: int, steps: tuple, shape: tuple,
    alpha: float, beta: float,
) -> None:  # fmt: skip
    """target = alpha·(the sum of several dense matrices, in order) + beta·target."""
    rows, columns = shape
    i, first = place_in_row(columns)
    totals = cuda.local.array(PER_THREAD, source.dtype)
    for part in range(PER_THREAD):
        totals[part] = 0
    for layer in range(layers):
        for part in range(PER_THREAD):
            j = min(first + part * THREADS, columns - 1)
            totals[part] += source[(layer * rows + i) * columns + j]
    for part in range(PER_THREAD):
        j, value = first + part * THREADS, alpha * totals[part]
        if j < columns:
            to = index_of(origin, steps, i, j)
            target[to] = value if beta == 0 else value + beta * target[to]
