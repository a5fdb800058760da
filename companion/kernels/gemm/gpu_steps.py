"""The steps from one thread for each result towards `gpu_tiled`, kept so that each can be measured.

Each computes C = A·B for dense float32 numba arrays whose sides are multiples of SIDE.
"""

from functools import partial
from typing import Any

from numba import float32

from companion.hardware.cuda import cuda, kernel

SIDE = 16


@kernel(SIDE * SIDE)
def thread_per_result(a: Any, b: Any, c: Any) -> None:
    """Two loads from global memory for each multiply-add."""
    j, i = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


@kernel(SIDE * SIDE)
def shared_tiles(a: Any, b: Any, c: Any) -> None:
    """A sixteenth of the global loads, but still two from shared memory for each multiply-add."""
    a_tile = cuda.shared.array((SIDE, SIDE), float32)
    b_tile = cuda.shared.array((SIDE, SIDE), float32)
    j, i = cuda.grid(2)
    x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
    for start in range(0, a.shape[1], SIDE):
        a_tile[y, x], b_tile[y, x] = a[i, start + x], b[start + y, j]
        cuda.syncthreads()
        for k in range(SIDE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    c[i, j] = total


def _launch(step: Any, a: Any, b: Any, c: Any) -> None:
    step[(c.shape[1] // SIDE, c.shape[0] // SIDE), (SIDE, SIDE), c.stream](a, b, c)


STEPS = {
    "thread per result": partial(_launch, thread_per_result),
    "shared tiles": partial(_launch, shared_tiles),
}
