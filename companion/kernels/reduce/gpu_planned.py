"""The two kernels that run a plan, on any view.

Axes come as one tuple of their lengths and one of their steps, innermost first. `grid` is the
plan's own, which may be more than a GPU can launch; each real block then does the work of several.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.limits import MOST_THREADS_A_BLOCK
from companion.hardware.ptx import convert, load4
from companion.kernels import combining
from companion.kernels.reduce.gpu_block import across_x, across_x_before, across_y, combine
from companion.kernels.reduce.plan import BATCH

ONE_LOAD, FOUR_LOADS, FOUR_WIDE_LOADS = range(3)  # in flight at once, for each thread


@device_function
def offset_of(index: int, lengths: tuple, steps: tuple) -> int:
    """With one axis there is no division, which is why upstream has a kind for that case."""
    offset = 0
    for axis in range(len(lengths) - 1):
        outer: Any = np.int64(np.uint64(index) // np.uint64(lengths[axis]))
        offset, index = offset + (index - outer * lengths[axis]) * steps[axis], outer
    return offset + index * steps[len(lengths) - 1]


@device_function
def read(op: int, none: Any, loads: int, row: tuple, k: int, stop: int) -> Any:
    """Value `k` of an output, or with wide loads the total of the four that start there."""
    x, origin, lengths, steps = row
    if loads == FOUR_WIDE_LOADS:  # past the end, load again and ignore it: a branch would stall
        a, b, c, d = load4(x, origin + offset_of(min(k, stop - 1), lengths, steps))
        ab = combine(op, convert(a, none), convert(b, none))
        total = combine(op, ab, combine(op, convert(c, none), convert(d, none)))
        return total if k < stop else none
    return convert(x[origin + offset_of(k, lengths, steps)], none) if k < stop else none


@device_function
def reduce_share(op: int, none: Any, loads: int, row: tuple, k: int, stop: int, step: int) -> Any:
    """One thread's values: those in range(k, stop, step)."""
    total = none
    while k < stop:
        batch, end = none, min(stop, k + BATCH * step)
        while k < end:
            a = read(op, none, loads, row, k, stop)
            if loads == ONE_LOAD:
                batch, k = combine(op, batch, a), k + step
            else:  # all four are asked for before the first is needed, so their waits overlap
                b = read(op, none, loads, row, k + step, stop)
                c = read(op, none, loads, row, k + 2 * step, stop)
                d = read(op, none, loads, row, k + 3 * step, stop)
                batch = combine(op, combine(op, combine(op, combine(op, batch, a), b), c), d)
                k += 4 * step
        total = combine(op, total, batch)
    return total


@device_function
def store(out: Any, at: int, total: Any, divisor: int) -> None:
    if divisor != 1:
        total = convert(total / convert(np.int64(divisor), total), total)
    out[at] = convert(total, out)


@device_function
def reduce_block(how: tuple, source: tuple, target: tuple, sizes: tuple, i: int, j: int) -> None:
    """Block (i, j) of a plan. Threads along one side of it share an output."""
    (op, none, along_x, loads), (length, outputs, parts) = how, sizes
    x, origin, lengths, steps, kept, kept_steps = source
    out, out_origin, out_steps, divisor, part_step = target
    tx, ty, block_x, block_y = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
    output = i * block_y + ty if along_x else i * block_x + tx
    place, sharing = (tx, block_x) if along_x else (ty, block_y)

    row = x, origin + offset_of(output, kept, kept_steps), lengths, steps
    stop = length if output < outputs else 0  # a spare thread still joins the barriers
    value = reduce_share(op, none, loads, row, j * sharing + place, stop, parts * sharing)
    if not along_x:
        value = across_y(op, value)
    elif loads == ONE_LOAD:
        value = across_x_before(op, value)
    else:
        value = across_x(op, value)
    if place == 0 and output < outputs:
        store(out, out_origin + j * part_step + offset_of(output, kept, out_steps), value, divisor)


@cache
def block_kernel(op: int, total: np.dtype, along_x: bool, loads: int, clamped: bool = False) -> Any:
    """For LastDim and Any. Looping over blocks takes registers, so it has a variant of its own."""
    none = combining.identity(op, total)

    @kernel(MOST_THREADS_A_BLOCK, blocks_per_sm=1 + (along_x and loads != FOUR_WIDE_LOADS))
    def reduce_in_blocks(
        x: Any, origin: int, lengths: tuple, steps: tuple, kept: tuple, kept_steps: tuple,
        out: Any, out_origin: int, out_steps: tuple, divisor: int,
        part_step: int, length: int, outputs: int, grid: tuple,
    ) -> None:  # fmt: skip
        how, sizes = (op, none, along_x, loads), (length, outputs, grid[1])
        source = x, origin, lengths, steps, kept, kept_steps
        target = out, out_origin, out_steps, divisor, part_step
        if not clamped:
            reduce_block(how, source, target, sizes, cuda.blockIdx.x, cuda.blockIdx.y)
            return
        for j in range(cuda.blockIdx.y, grid[1], cuda.gridDim.y):
            for i in range(cuda.blockIdx.x, grid[0], cuda.gridDim.x):
                reduce_block(how, source, target, sizes, i, j)
                cuda.syncthreads()  # before the shared slots are used again

    return reduce_in_blocks


@cache
def higher_dim_kernel(op: int, total: np.dtype) -> Any:
    """For HigherDim and the second pass. A thread walks down `rows` rows of one column, alone."""
    none = combining.identity(op, total)

    @kernel(MOST_THREADS_A_BLOCK)
    def reduce_down_columns(
        x: Any, origin: int, lengths: tuple, steps: tuple, kept: tuple, kept_steps: tuple,
        out: Any, out_origin: int, out_steps: tuple, divisor: int,
        part_step: int, length: int, width: int, grid: tuple, rows: int,
    ) -> None:  # fmt: skip
        for z in range(cuda.blockIdx.z, grid[2], cuda.gridDim.z):
            for j in range(cuda.blockIdx.y, grid[1], cuda.gridDim.y):
                for column in range(cuda.grid(1), width, cuda.gridsize(1)):
                    output, stop = z * width + column, min(length, (j + 1) * rows)
                    row = x, origin + offset_of(output, kept, kept_steps), lengths, steps
                    value = reduce_share(op, none, FOUR_LOADS, row, j * rows, stop, 1)
                    at = out_origin + j * part_step + offset_of(output, kept, out_steps)
                    store(out, at, value, divisor)

    return reduce_down_columns
