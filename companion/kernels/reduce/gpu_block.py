"""Combining one value from each thread of a block. Every thread must take part.

A block's sides are powers of two. `op` is a constant, so its tests compile away. Lesson 03 computes
a diff from `across_x_before` and `across_x`, and learners answer with its line numbers.
"""

from typing import Any

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import MOST_THREADS_A_BLOCK, WARP
from companion.hardware.ptx import convert, shuffle_down
from companion.kernels import combining

TWO_WARPS = 2 * WARP

_combine = device_function(combining.combine)


@device_function
def combine(op: int, total: Any, value: Any) -> Any:
    return convert(_combine(op, total, value), total)


@device_function
def whole_warp(op: int, value: Any) -> Any:
    """Lane 0 gets the total of all 32."""
    for distance in (16, 8, 4, 2, 1):
        value = combine(op, value, shuffle_down(value, distance))
    return value


@device_function
def first_lanes(op: int, value: Any, lanes: int) -> Any:
    """The first of each group of `lanes` gets the group's total."""
    distance = 1
    while distance < lanes:
        value = combine(op, value, shuffle_down(value, distance))
        distance *= 2
    return value


@device_function
def across_x_before(op: int, value: Any) -> Any:
    slots = cuda.shared.array(WARP, type(value))
    tx, width = cuda.threadIdx.x, cuda.blockDim.x
    if width > WARP:
        warps, lane = width // WARP, tx % WARP
        value = whole_warp(op, value)
        if lane == 0:
            slots[tx // WARP] = value
        cuda.syncthreads()
        value = slots[lane]
        width = warps
    return first_lanes(op, value, width)


@device_function
def across_x(op: int, value: Any) -> Any:
    slots = cuda.shared.array(TWO_WARPS, type(value))
    tx, width = cuda.threadIdx.x, cuda.blockDim.x
    if width > WARP:
        warps, lane = width // WARP, tx % WARP
        value = whole_warp(op, value)
        if lane == 0:
            slots[cuda.threadIdx.y * warps + tx // WARP] = value
        cuda.syncthreads()
        value = slots[cuda.threadIdx.y * warps + lane]
        width = warps
    return first_lanes(op, value, width)


@device_function
def across_x_for_all(op: int, value: Any) -> Any:
    """Every thread gets its row's total. It may be called again at once."""
    totals = cuda.shared.array(MOST_THREADS_A_BLOCK, type(value))
    value = across_x(op, value)
    cuda.syncthreads()  # until here, a slow thread may still be reading the last call's total
    if cuda.threadIdx.x == 0:
        totals[cuda.threadIdx.y] = value
    cuda.syncthreads()
    return totals[cuda.threadIdx.y]


@device_function
def across_y(op: int, value: Any) -> Any:
    """Row 0 gets each column's total. In each round, the upper half of the rows hands down."""
    slots = cuda.shared.array(MOST_THREADS_A_BLOCK, type(value))
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    half = cuda.blockDim.x * cuda.blockDim.y // 2
    while half >= cuda.blockDim.x:
        if half <= thread < 2 * half:
            slots[thread] = value
        cuda.syncthreads()
        if thread < half:
            value = combine(op, value, slots[thread + half])
        half //= 2
    return value
