"""The end of `gpu_mma`: a warp's sums become C = alpha·sums + beta·C, rounded once.

`mma` leaves each lane with two neighbouring values in each of many rows, and storing those would
write half-empty sectors. So a warp passes a strip of 16 rows through shared memory at a time, and
its lanes come away with runs of four that lie side by side.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import float32

from companion.hardware.addresses import store2
from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import WARP
from companion.hardware.ptx import each, load4, narrow, store4, sync_warp, widen
from companion.hardware.tensor_cores import ROUND_PAIR

STRIP_ROWS, MMA_COLUMNS = 16, 8  # the shape of one `mma`'s sums
PADDING = 8  # so that the four rows which half a warp writes cover all 32 banks


def strip_values(columns: int) -> int:
    """The float32 values of shared memory that a warp needs."""
    return STRIP_ROWS * (columns + PADDING)


def _store_rounded_for(out_type: str) -> Callable[..., Any]:
    """`store4` for float32 values, into an array of that type."""
    if out_type == "float32":
        return store4
    round_pair = ROUND_PAIR[out_type]

    @device_function
    def store_rounded(c: Any, at: int, values: tuple) -> None:
        low, high = round_pair(values[0], values[1]), round_pair(values[2], values[3])
        bits = c.dtype.type
        store4(c, at, (bits(low), bits(low >> 16), bits(high), bits(high >> 16)))

    return store_rounded


@cache
def store_strip_for(columns: int, out_type: str) -> Callable[..., Any]:
    pitch, across = columns + PADDING, columns // MMA_COLUMNS
    lanes_a_row = columns // 4
    rows_a_run = WARP // lanes_a_row
    runs = STRIP_ROWS // rows_a_run
    store_rounded = _store_rounded_for(out_type)

    @device_function
    def share_sums(j: int, sums: Any, shared: Any, at: int) -> None:
        at += j * MMA_COLUMNS
        store2(shared, at, (sums[j, 0], sums[j, 1]))
        store2(shared, at + 8 * pitch, (sums[j, 2], sums[j, 3]))

    @device_function
    def load_scaled(run: int, array: Any, at: int, step: int, by: float) -> tuple:
        w, x, y, z = load4(array, at + run * rows_a_run * step)
        return by * widen(w), by * widen(x), by * widen(y), by * widen(z)

    @device_function
    def add_runs(run: int, new: tuple, old: tuple) -> tuple:
        x, y = new[run], old[run]
        return x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]

    @device_function
    def store_run(run: int, c: Any, at: int, ldc: int, values: tuple) -> None:
        store_rounded(c, at + run * rows_a_run * ldc, values[run])

    @device_function
    def store_strip(
        strip: int, sums: Any, shared: Any,
        c: Any, corner: int, steps: tuple, room: tuple, aligned: bool, alpha: float, beta: float,
    ) -> None:  # fmt: skip
        """`corner` is where the warp's tile starts in C, and `room` how much of C lies beyond."""
        warp, lane = cuda.threadIdx.x >> 5, cuda.threadIdx.x & 31
        mine = warp * STRIP_ROWS * pitch
        sync_warp()
        each(across, share_sums, (sums[strip], shared, mine + lane // 4 * pitch + lane % 4 * 2))
        sync_warp()
        corner, rows = corner + strip * STRIP_ROWS * steps[0], room[0] - strip * STRIP_ROWS
        if aligned and rows >= STRIP_ROWS and room[1] >= columns:
            i, j = lane // lanes_a_row, lane % lanes_a_row * 4
            at = corner + i * steps[0] + j
            values = each(runs, load_scaled, (shared, mine + i * pitch + j, pitch, alpha))
            if beta != 0:  # otherwise C may hold NaN, and must not be read
                old = each(runs, load_scaled, (c, at, steps[0], beta))
                values = each(runs, add_runs, (values, old))
            each(runs, store_run, (c, at, steps[0], values))
        else:  # at an edge of C, or where its rows are not aligned
            for i in range(min(rows, STRIP_ROWS)):
                for j in range(lane, min(room[1], columns), WARP):
                    at = corner + i * steps[0] + j * steps[1]
                    kept = float32(0) if beta == 0 else beta * widen(c[at])
                    c[at] = narrow(alpha * shared[mine + i * pitch + j] + kept, c)

    return store_strip
