"""gemm of bfloat16 and float16 against a float64 reference, on every device."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from ml_dtypes import bfloat16, finfo
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from companion import gemm
from companion.hardware.device import view_of
from companion.hardware.limits import H100_SMS
from companion.hardware.queue import queue_for
from companion.kernels.gemm import cpu_16_bit, gpu
from tests.devices import EMULATED, on_cpu
from tests.kernels.gemm.test_values import inputs, matrix, outputs, scales, sides

F16, F32, F64 = np.float16, np.float32, np.float64
both_types = pytest.mark.parametrize("dtype", [bfloat16, F16], ids=["bfloat16", "float16"])


@pytest.fixture
def run_on_gpu(run):
    if run is on_cpu:
        pytest.skip("a choice between GPU kernels")
    return run


def check(run, a, b, out, buffer, alpha=1.0, beta=0.0, function=gemm):
    """The error allowed is that of float32 sums, and of one rounding to the type of `out`."""
    a64, b64, old = a.astype(b.dtype).astype(F64), b.astype(F64), out.astype(F64)
    want = alpha * (a64 @ b64) + beta * old
    size = abs(alpha) * (abs(a64) @ abs(b64)) + abs(beta * old)
    untouched, limits = buffer.copy(), finfo(out.dtype)
    if beta == 0:
        out[...] = np.nan
    run(function, a, b, out=out, alpha=alpha, beta=beta)
    rounding = np.maximum(float(limits.eps) * abs(want), float(limits.smallest_subnormal)) / 2
    assert (abs(out.astype(F64) - want) <= rounding + 16 * finfo(F32).eps * size).all()
    out[...] = old
    assert_array_equal(buffer, untouched, "wrote outside out")


def aligned(rng, shape, dtype, order="C"):
    """A view whose lines start on multiples of 16 bytes. All around it is NaN."""
    buffer = np.full([side // 8 * 8 + 16 for side in shape], np.nan, dtype, order)
    view = buffer[8 : 8 + shape[0], 8 : 8 + shape[1]]
    view[...] = rng.standard_normal(shape)
    return view


@both_types
@settings(max_examples=12 if EMULATED else 100)
@given(sides, sides, sides, inputs, inputs, outputs, scales, scales)
def test_any_shape_and_view(run, dtype, m, n, k, a_view, b_view, c_view, alpha, beta):
    rng = np.random.default_rng([m, n, k])
    a, b = matrix(rng, (m, k), dtype, *a_view)[0], matrix(rng, (k, n), dtype, *b_view)[0]
    check(run, a, b, *matrix(rng, (m, n), dtype, *c_view), alpha, beta)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_aligned_views_are_read_where_they_lie(run_on_gpu, rng, monkeypatch, orders):
    """Ragged on every side, with K deep enough to reuse each stage, and reversed rows."""
    monkeypatch.delattr(gpu.Gpu, "_pack")
    a, b = (
        aligned(rng, (72, 333), bfloat16, orders[0]),
        aligned(rng, (333, 40), bfloat16, orders[1]),
    )
    a = a[::-1] if orders[0] == "C" else a[:, ::-1]
    check(run_on_gpu, a, b, *matrix(rng, (72, 40), bfloat16, "band"), 0.5, -1)


@pytest.mark.parametrize("tiling", gpu.TILINGS[:-1], ids=lambda x: f"{x.rows}x{x.columns}")
def test_the_larger_tiles(run_on_gpu, rng, monkeypatch, tiling):
    monkeypatch.setattr(gpu, "TILINGS", (tiling, gpu.TILINGS[-1]))
    monkeypatch.setattr(gpu, "FEWEST_TILES_PER_SM", 0)
    m, n, k = tiling.rows + 3, tiling.columns, tiling.stages * tiling.depth + 5
    a, b = aligned(rng, (m, k), bfloat16), aligned(rng, (k, n), bfloat16)
    check(run_on_gpu, a, b, *matrix(rng, (m, n), bfloat16))


def test_more_rows_of_tiles_than_one_band(run_on_gpu, rng, monkeypatch):
    monkeypatch.setattr(gpu, "TILINGS", gpu.TILINGS[-1:])
    m, n = (gpu.gpu_mma.BAND + 2) * gpu.TILINGS[0].rows, gpu.TILINGS[0].columns + 1
    a, b = aligned(rng, (m, 8), bfloat16), aligned(rng, (8, n), bfloat16, "F")
    check(run_on_gpu, a, b, *matrix(rng, (m, n), bfloat16))


@pytest.mark.parametrize(
    ("out_type", "layout", "beta"), [(F32, "band", 1), (F32, "shifted", 0), (bfloat16, "band", 0)]
)
def test_float32_activations_are_rounded_for_tensor_cores(run_on_gpu, rng, out_type, layout, beta):
    def multiply(a, b, out, alpha, beta):
        a, b, c = map(view_of, (a, b, out))
        with queue_for(a=a, b=b, out=c) as queue:
            gpu.Gpu(queue).multiply_16_bit(a, b, c, alpha, beta)
        return out

    a, weights = matrix(rng, (35, 70), F32)[0], aligned(rng, (64, 70), bfloat16)
    check(run_on_gpu, a, weights.T, *matrix(rng, (35, 64), out_type, layout), 1, beta, multiply)


@both_types
def test_a_gpu_without_these_instructions(run_on_gpu, rng, monkeypatch, dtype):
    monkeypatch.setattr(gpu, "compute_capability", lambda: (7, 5))
    monkeypatch.delattr(gpu, "gpu_mma")
    a, b = matrix(rng, (20, 37), dtype)[0], matrix(rng, (37, 33), dtype, "stepped")[0]
    check(run_on_gpu, a, b, *matrix(rng, (20, 33), dtype, "mirrored"), 2, -1)
    monkeypatch.setattr(gpu, "FEWEST_LARGE_TILES", 0)
    check(run_on_gpu, a, b, *matrix(rng, (20, 33), dtype))


@pytest.mark.parametrize("n", [2048, 3072, 4096, 8192])
@pytest.mark.parametrize("capability", [(8, 6), (9, 0), (12, 0)])
def test_a_prefill_fills_most_of_the_gpu_within_its_shared_memory(n, capability):
    tiling = gpu.tiling_for(512 * n, H100_SMS, capability)
    assert (512 // tiling.rows) * (n // tiling.columns) > 2 / 3 * H100_SMS
    assert tiling.shared_bytes <= (227 if capability == (9, 0) else 99) * 1024


@both_types
def test_sums_are_rounded_once(run, dtype):
    """In 16 bits, 4096 + 1 is 4096, and a float16 overflows long before the end."""
    a, b = np.ones((1, 1104), dtype), np.ones((1104, 8), dtype)
    a[0, [0, -1]], b[0], b[-1] = 4096, 32, -32
    assert_array_equal(run(gemm, a, b), np.full((1, 8), 1102, dtype), strict=True)


@both_types
def test_several_blocks_on_the_cpu(rng, monkeypatch, dtype):
    for name, size in ("ROWS", 12), ("COLUMNS", 70), ("DEPTH", 16):
        monkeypatch.setattr(cpu_16_bit, f"BLOCK_{name}", size)
    monkeypatch.setattr(cpu_16_bit, "WIDENED_VALUES", 0)
    a, b = matrix(rng, (25, 50), dtype)[0], matrix(rng, (50, 150), dtype, "band", "F")[0]
    for beta in (0, -0.5):
        check(on_cpu, a, b, *matrix(rng, (25, 150), dtype, "band"), 1.5, beta)


@both_types
def test_the_cpu_makes_no_widened_copy_of_the_weights(dtype):
    a, weights = np.ones((2, 4096), dtype), np.ones((4096, 4096), dtype)
    gemm(a, weights.T)  # compiling allocates too
    tracemalloc.start()
    gemm(a, weights.T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 2


@both_types
def test_nan_and_infinity_reach_only_their_own_row_and_column(run, dtype):
    a, b = np.ones((7, 5), dtype), np.ones((5, 19), dtype)
    a[6, 4], b[4, 18] = np.nan, np.inf
    want = np.full((7, 19), 5.0)
    want[:, 18], want[6] = np.inf, np.nan
    assert_array_equal(run(gemm, a, b).astype(F64), want)


def test_with_no_product_out_is_still_scaled(run):
    nans = np.full((8, 8), np.nan, F16)
    assert_array_equal(run(gemm, nans, nans, out=np.ones((8, 8), F16), alpha=0, beta=2), 2)
    assert_array_equal(run(gemm, nans[:, :0], nans[:0]), np.zeros((8, 8), F16), strict=True)


def test_out_is_an_operand(run):
    x = F16([[1, 2], [3, 5]])
    assert_array_equal(run(gemm, x, x.T, out=x), [[5, 13], [13, 34]])


@pytest.mark.large
@both_types
@pytest.mark.parametrize("shape", [(2056, 1536, 264), (1031, 259, 1100), (1, 4200, 301)], ids=str)
def test_many_tiles(run, rng, shape, dtype):
    m, n, k = shape
    a, b = aligned(rng, (m, k), dtype), aligned(rng, (k, n), dtype)
    check(run, a, b, *matrix(rng, (m, n), dtype), 1.5, -1)


@pytest.mark.large
def test_offsets_past_32_bits(run):
    step = 2**30 + 8  # in values; untouched pages of the buffer cost no memory on the CPU
    buffer = np.zeros(2 * step + 16, F16)
    a, out = (as_strided(buffer[start:], (3, 2), (2 * step, 2)) for start in (0, 8))
    a[...] = [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(run(gemm, a, F16([[1, 1], [0, 2]]), out=out), [[1, 5], [3, 11], [5, 17]])
