"""The tensor-core kernel moves no more than it must, by the emulator's counts."""

import numpy as np
import pytest

from companion.emulator import load
from companion.hardware.cuda import CAN_COMPILE
from companion.hardware.limits import SECTOR_BYTES, WARP
from companion.hardware.numba_ptx import CAPABILITY
from companion.kernels.gemm import gpu, gpu_mma
from tests.compiling import ptx_file
from tests.kernels.test_ptx import mma_signature

pytestmark = pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")

WAVEFRONT_BYTES = 128


def view(matrix):
    """As numba takes a flat array, then the origin and the steps."""
    size, flat = matrix.size, matrix.ravel(order="K")
    return 0, 0, size, 2, flat, size, 2, 0, *(stride // 2 for stride in matrix.strides)


@pytest.mark.parametrize("along_k", [True, False])
@pytest.mark.parametrize(
    "tiling",
    [gpu.TILINGS[-1], *(pytest.param(x, marks=pytest.mark.slow) for x in gpu.TILINGS[:-1])],
    ids=lambda x: f"{x.rows}x{x.columns}",
)
def test_no_bank_conflict_and_no_wasted_sector(tiling, along_k):
    m, n, k = tiling.rows, tiling.columns, (tiling.stages + 1) * tiling.depth
    a, b_t = (np.zeros((side, k), np.uint16, "C" if along_k else "F") for side in (m, n))
    c = np.zeros((m, n), np.uint16)
    kernel = gpu_mma.multiply_kernel(tiling, "bfloat16", "bfloat16", along_k, along_k)
    emulated = load(ptx_file(kernel, mma_signature("bfloat16", "bfloat16"), CAPABILITY))
    args = *view(a), *view(b_t), k, *view(c), m, n, 1, 1.0, 0.0
    run = emulated[1, tiling.threads](*args, shared_bytes=tiling.shared_bytes)

    operands, sums = a.nbytes + b_t.nbytes, 4 * c.size
    fragments = tiling.threads // WARP * (tiling.warp_rows + tiling.warp_columns) * k * 2
    assert not run.findings
    assert run.counts.load_sectors * SECTOR_BYTES == operands
    assert run.counts.store_sectors * SECTOR_BYTES == c.nbytes
    assert run.counts.shared_load_wavefronts * WAVEFRONT_BYTES == fragments + sums
    assert run.counts.shared_store_wavefronts * WAVEFRONT_BYTES == sums  # `cp.async` is not counted
