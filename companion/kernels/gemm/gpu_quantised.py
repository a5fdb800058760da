"""C = alpha·A·Wᵀ + beta·C on the GPU, where W is quantised.

A block takes one row of A, which it rounds to bytes in shared memory, and a warp one row of W at a
time. Several rows of A share only the cache, so this suits decoding, and not a long prefill.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, kernel
from companion.hardware.device import DeviceView
from companion.hardware.launch import Words
from companion.hardware.limits import WARP
from companion.hardware.ptx import values_at
from companion.hardware.queue import Queue
from companion.kernels.formats.description import Blocks
from companion.kernels.formats.gpu import product_for

THREADS, BLOCKS_PER_SM = 256, 2
WARPS = THREADS // WARP
ENOUGH_BLOCKS = 256  # each rounds a whole row of A, so it should take many rows of W


@cache
def kernel_for(form: Blocks) -> Any:
    begin, dot = product_for(form)

    @kernel(THREADS, BLOCKS_PER_SM)
    def multiply_rows(
        addresses: tuple, a_strides: tuple, row_bytes: int, c_strides: tuple, n: int, k: int,
        across: int, alpha: Any, beta: Any,
    ) -> None:  # fmt: skip
        """`across` blocks share a row of C. A spare warp repeats the last column."""
        a, w, c = addresses
        i, warp = cuda.blockIdx.x // across, cuda.threadIdx.x // WARP
        x = a + i * a_strides[0]
        begin(x, a_strides[1], k)
        for first in range(cuda.blockIdx.x % across * WARPS, n, across * WARPS):
            j = first + warp
            value = alpha * dot(x, a_strides[1], k, w + min(j, n - 1) * row_bytes)
            if cuda.threadIdx.x % WARP == 0 and j < n:
                target = values_at(c + i * c_strides[0] + j * c_strides[1], np.float32)
                target[0] = value if beta == 0 else value + beta * target[0]

    return multiply_rows


def multiply(
    queue: Queue, a: DeviceView, blocks: DeviceView, form: Blocks, c: DeviceView, alpha: float,
    beta: float,
) -> None:  # fmt: skip
    (m, k), n = a.shape, c.shape[1]
    across = min(-(-n // WARPS), -(-ENOUGH_BLOCKS // m))
    addresses = Words([a.address, blocks.address, c.address], range(3))
    queue.launch(
        kernel_for(form), m * across, THREADS, addresses, a.strides, blocks.shape[1], c.strides,
        n, k, across, np.float32(alpha), np.float32(beta),
    )  # fmt: skip
