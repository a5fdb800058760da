"""gemm against a float64 reference, on every device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from companion import gemm
from companion.kernels.gemm import gpu
from tests.devices import on_cpu

F32, F64 = np.float32, np.float64
TYPES = [(F32, F32), (F64, F64), (F32, bfloat16)]
HISTORICAL = ["before", "scratch_copy", "slice", "merged"]

LAYOUTS = {  # each takes a (2·rows + 8) × (2·columns + 8) buffer, or its transpose
    "band": lambda buffer, m, n: buffer[:m, 4 : 4 + n],
    "shifted": lambda buffer, m, n: buffer[1 : 1 + m, 3 : 3 + n],
    "stepped": lambda buffer, m, n: buffer[: 2 * m : 2, : 2 * n : 2],
    "upside down": lambda buffer, m, n: buffer[:m, :n][::-1],
    "mirrored": lambda buffer, m, n: buffer[:m, :n][:, ::-1],
    "dense": lambda buffer, m, n: buffer.ravel(order="K")[: m * n].reshape(m, n),
}
INPUT_LAYOUTS = LAYOUTS | {
    "one row repeated": lambda buffer, m, n: np.broadcast_to(buffer[:1, :n], (m, n)),
    "one column repeated": lambda buffer, m, n: np.broadcast_to(buffer[:m, :1], (m, n)),
}


def matrix(rng, shape, dtype, layout="dense", order="C"):
    """A random view, and the buffer around it."""
    buffer = rng.standard_normal([2 * side + 8 for side in shape]).astype(dtype, order=order)
    return INPUT_LAYOUTS[layout](buffer, *shape), buffer


def check(run, a, b, out, buffer, alpha=1.0, beta=0.0, strategy="tuned"):
    a64, b64, old = a.astype(F64), b.astype(F64), out.astype(F64)
    want = alpha * (a64 @ b64) + beta * old
    size = abs(alpha) * (abs(a64) @ abs(b64)) + abs(beta * old)
    untouched = buffer.copy()
    if beta == 0 and strategy == "tuned":
        out[...] = np.nan
    run(gemm, a, b, out=out, alpha=alpha, beta=beta, strategy=strategy)
    assert (abs(out - want) <= 16 * np.finfo(out.dtype).eps * size).all()
    out[...] = old
    assert_array_equal(buffer, untouched, "wrote outside out")


@pytest.fixture(params=["usual kernel", "large tiles"])
def either_gpu_kernel(request, run, monkeypatch):
    """Small inputs never reach the GPU's large tiles, which have the most edges to get wrong."""
    if request.param == "large tiles":
        if run is on_cpu:
            pytest.skip("a choice between GPU kernels")
        monkeypatch.setattr(gpu, "FEWEST_LARGE_TILES", 0)
        monkeypatch.setattr(gpu, "SHORTEST_SIDE", 0)


on_both_kernels = pytest.mark.usefixtures("either_gpu_kernel")
sides = st.sampled_from([0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 16, 17, 33, 70])
inputs = st.tuples(st.sampled_from(list(INPUT_LAYOUTS)), st.sampled_from("CF"))
outputs = st.tuples(st.sampled_from(list(LAYOUTS)), st.sampled_from("CF"))
scales = st.sampled_from([0.0, 1.0, -0.75])


@pytest.mark.parametrize("types", TYPES, ids=["float32", "float64", "bfloat16"])
@given(sides, sides, sides, inputs, inputs, outputs, scales, scales)
@on_both_kernels
def test_any_shape_and_view(run, types, m, n, k, a_view, b_view, c_view, alpha, beta):
    rng = np.random.default_rng([m, n, k])
    a, _ = matrix(rng, (m, k), types[0], *a_view)
    b, _ = matrix(rng, (k, n), types[1], *b_view)
    check(run, a, b, *matrix(rng, (m, n), types[0], *c_view), alpha, beta)


@given(
    st.sampled_from(HISTORICAL[1:]), st.sampled_from(TYPES), sides, sides, outputs, scales, scales
)
def test_historical_strategies_agree(run, strategy, types, m, n, c_view, alpha, beta):
    rng = np.random.default_rng([m, n])
    a, b = matrix(rng, (m, 9), types[0], "band")[0], matrix(rng, (9, n), types[1], "band", "F")[0]
    check(run, a, b, *matrix(rng, (m, n), types[0], *c_view), alpha, beta, strategy)


@pytest.mark.parametrize(("layout", "beta"), [("band", 0), ("band", -2), ("shifted", 1)])
@on_both_kernels
def test_a_whole_gpu_tile_beside_a_partial_one(run, rng, layout, beta):
    a, b = matrix(rng, (128, 50), F32)[0], matrix(rng, (50, 132), F32)[0]
    check(run, a, b, *matrix(rng, (128, 132), F32, layout), 0.5, beta)


@pytest.mark.parametrize(("n", "layout", "beta"), [(128, "band", 0), (19, "mirrored", -2)])
def test_too_few_gpu_tiles_share_out_k(run, rng, monkeypatch, n, layout, beta):
    """Five slabs among four layers leave the third with one, and the last with none."""
    if run is on_cpu:
        pytest.skip("a choice between GPU kernels")
    monkeypatch.setattr(gpu, "FEWEST_LARGE_TILES", 0)
    monkeypatch.setattr(gpu, "SHALLOWEST_LAYER", 20)
    assert gpu.layers_for(tiles=1, depth=80, sms=4) == 4
    a, b = matrix(rng, (128, 75), F32)[0], matrix(rng, (75, n), F32)[0]
    check(run, a, b, *matrix(rng, (128, n), F32, layout), 0.5, beta)


@pytest.mark.large
@pytest.mark.parametrize("types", TYPES, ids=["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape",
    [
        (1031, 259, 515),
        (64, 3136, 27),
        (256, 384, 128),
        (1, 4200, 301),
        (1, 67, 9001),
        (900, 1, 777),
    ],
    ids=str,
)
@on_both_kernels
def test_several_blocks_and_threads(run, rng, shape, order, types):
    m, n, k = shape
    a, b = (
        matrix(rng, (m, k), types[0], "band", order),
        matrix(rng, (k, n), types[1], "band", order),
    )
    check(run, a[0], b[0], *matrix(rng, (m, n), types[0], "band"), 1.5, -1)
    check(run, a[0], b[0], *matrix(rng, (m, n), types[0], "band"))


@pytest.mark.large
@on_both_kernels
def test_more_blocks_than_one_grid_axis_of_65535(run, rng):
    a, b = rng.integers(-9, 9, (65536 * 128 + 5, 1)).astype(F32), F32([[2, -3]])
    assert_array_equal(run(gemm, a, b), a * b)


@pytest.mark.large
@on_both_kernels
def test_offsets_past_32_bits(run):
    step = 2**30 + 4  # in values; untouched pages of the buffer cost no memory on the CPU
    buffer = np.zeros(2 * step + 8, F32)
    a, out = (as_strided(buffer[start:], (3, 2), (4 * step, 4)) for start in (0, 4))
    a[...] = [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(run(gemm, a, F32([[1, 1], [0, 2]]), out=out), [[1, 5], [3, 11], [5, 17]])


@pytest.mark.parametrize("junk", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 5), (67, 9, 131)], ids=str)
def test_beta_zero_never_reads_out(run, shape, junk):
    """After pytorch/pytorch#80588."""
    m, k, n = shape
    a, b, out = np.full((m, k), 2, F32), np.full((k, n), 3, F32), np.full((m, n), junk, F32)
    assert_array_equal(run(gemm, a, b, out=out, alpha=0.5), np.full((m, n), 3 * k))


@pytest.mark.parametrize("strategy", [*HISTORICAL, "tuned"])
def test_an_empty_sum_still_scales_out(run, strategy):
    """After pytorch/pytorch#33467."""
    a, b, old = np.empty((2, 0), F32), np.empty((0, 3), F32), F32([[1, 2, 3], [4, 5, 6]])
    for beta in (1, -2):
        got = run(gemm, a, b, out=old.copy(), alpha=5, beta=beta, strategy=strategy)
        assert_array_equal(got, beta * old)
    assert_array_equal(run(gemm, a, b, out=old * np.nan, strategy=strategy), np.zeros((2, 3)))
    assert_array_equal(run(gemm, a, b, strategy=strategy), np.zeros((2, 3), F32), strict=True)


@pytest.mark.parametrize("strategy", ["merged", "tuned"])
def test_out_is_an_operand(run, strategy):
    """After pytorch/pytorch#13892."""
    x = F32([[1, 2], [3, 5]])
    assert_array_equal(run(gemm, x, x.T, out=x, strategy=strategy), [[5, 13], [13, 34]])


@pytest.mark.large
def test_out_overlaps_an_operand_by_all_but_a_row(run):
    """After pytorch/pytorch#13892."""
    whole = np.arange(301 * 300).reshape(301, 300) % 7 - 3
    other = np.arange(300 * 300).reshape(300, 300) % 11 - 5
    buffer = whole.astype(F32)
    run(gemm, buffer[:-1], other.astype(F32), out=buffer[1:])
    assert_array_equal(buffer[1:], whole[:-1] @ other)


@on_both_kernels
def test_zero_strides(run):
    """After pytorch/pytorch#195066."""
    row, b = F32([1, 2, 3]), F32([[1, 0], [2, -1], [4, 3]])
    for m in (1, 4):
        got = run(gemm, as_strided(row, (m, 3), (0, 4)), b, out=np.full((m, 2), -99, F32))
        assert_array_equal(got, [[17, 7]] * m)
    assert_array_equal(run(gemm, b.T, np.broadcast_to(row[:, None], (3, 2))), [[17, 17], [7, 7]])


@on_both_kernels
def test_alpha_zero_never_reads_the_operands(run):
    nans = np.full((3, 3), np.nan, F32)
    assert_array_equal(run(gemm, nans, nans, out=np.ones((3, 3), F32), alpha=0, beta=2), 2)


@on_both_kernels
def test_nan_and_infinity_reach_only_their_own_row_and_column(run):
    a, b = np.ones((7, 5), F32), np.ones((5, 19), F32)
    a[6, 4], b[4, 18] = np.nan, np.inf
    want = np.full((7, 19), 5.0)
    want[:, 18], want[6] = np.inf, np.nan
    assert_array_equal(run(gemm, a, b), want)


def test_before_refuses_a_band_and_writes_nothing(run):
    ones, buffer = np.ones((2, 2), F32), np.zeros((2, 6), F32)
    with pytest.raises(ValueError, match="ldc = 6 and N = 2"):
        run(gemm, ones, ones, out=buffer[:, :2], strategy="before")
    assert not buffer.any()


@pytest.mark.parametrize("strategy", HISTORICAL)
def test_historical_strategies_keep_the_beta_zero_fault(run, strategy):
    ones = np.ones((2, 2), F32)
    for alpha, want in [(1, 2), (2, np.nan)]:
        buffer = np.full((2, 2 if strategy == "before" else 5), np.nan, F32)
        got = run(gemm, ones, ones, out=buffer[:, :2], alpha=alpha, strategy=strategy)
        assert_array_equal(got, np.full((2, 2), want))
    del buffer, got  # the NaNs are now in memory that the next result may be given
    assert_array_equal(run(gemm, ones, ones, alpha=2, strategy=strategy), 4)
