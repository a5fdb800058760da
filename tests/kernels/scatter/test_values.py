"""scatter_reduce against an independent reference, on every device."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

from companion import scatter_reduce
from companion.kernels.scatter import gpu
from tests.devices import EMULATED, on_cpu
from tests.kernels.scatter.reference import reference
from tests.kernels.views import scrambled

F32, NAN = np.float32, np.nan
TYPES = [F32, np.float16, np.int64, np.uint8, np.float64, bfloat16, np.int32, np.int8]
REDUCTIONS = ["sum", "prod", "mean", "amax", "amin", "replace"]


@pytest.fixture(params=["global atomics", "shared memory"])
def either_gpu_kernel(request, run, monkeypatch):
    if request.param == "shared memory" and run is on_cpu:
        pytest.skip("a choice between GPU kernels")
    shared = request.param == "shared memory"
    monkeypatch.setattr(gpu, "prefers_shared", lambda target, *_: shared and target.shape[2] == 1)
    monkeypatch.setattr(gpu, "SCRATCH_CELLS", 100)  # so that rows go in several batches


on_both_kernels = pytest.mark.usefixtures("either_gpu_kernel")


def values(rng, shape, dtype):
    if np.dtype(dtype).kind in "iu":  # the whole range, so that sums wrap
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (rng.uniform(0.75, 1.25, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def assert_right(got, want):
    if got.dtype.kind in "iu":
        assert_array_equal(got, want, strict=True)
    else:  # 16-bit results are rounded once, so they are within half a unit
        unit = float(ml_dtypes.finfo(got.dtype).eps)
        tolerance = 0.51 * unit if got.itemsize == 2 else 64 * unit
        assert_allclose(got.astype(np.float64), want, rtol=tolerance, atol=min(tolerance, 1e-5))


@on_both_kernels
@pytest.mark.parametrize("dtype", TYPES[:3] if EMULATED else TYPES)
@given(st.integers(0, 2**32))
def test_any_rank_dim_and_view(run, dtype, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 3 if EMULATED else 5, rng.integers(1, 3 if EMULATED else 6))
    dim = int(rng.integers(-len(shape), len(shape)))
    index_shape = np.maximum(1, shape - (rng.random(len(shape)) < 0.2))
    shape[dim], index_shape[dim] = rng.choice([1, 3, 40, 40]), rng.choice([1, 4, 8, 9])
    reduce, include_self = rng.choice(REDUCTIONS), bool(rng.integers(2))
    check_index = rng.random() < 0.7
    index_type = np.int32 if dtype is F32 and rng.random() < 0.3 else np.int64
    index = rng.integers(
        check_index - 1, min(shape[dim], 5) + 1 - check_index, index_shape, index_type
    )
    if rng.random() < 0.3:  # one index for all rows
        one_row = tuple(
            slice(None if axis == dim % len(shape) else 1) for axis in range(len(shape))
        )
        index = np.broadcast_to(index[one_row], index_shape)
    x, src = values(rng, shape, dtype), values(rng, index_shape + rng.integers(2), dtype)
    if rng.random() < 0.6:
        x, src = scrambled(rng, x), scrambled(rng, src)
    want = reference(x, dim, index, src, reduce, include_self)
    out = [x, scrambled(rng, np.zeros_like(x)), None][rng.integers(2 + (dtype is not bfloat16))]
    got = run(
        scatter_reduce, x, dim, index, src, str(reduce), include_self=include_self, out=out,
        check_index=check_index, strategy=str(rng.choice(["before", "merged", "tuned", "tuned"])),
    )  # fmt: skip
    assert got.dtype == dtype
    assert_right(got, want)


@pytest.mark.large
@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "replace"])
@pytest.mark.parametrize(
    ("shape", "dim", "updates", "broadcast"),
    [
        ((70, 9000), 1, 900, False),
        ((70000, 3), 1, 1, False),
        ((90, 300), 1, 700, False),
        ((50000,), 0, 70000, False),
        ((200, 150), 0, 450, True),
        ((200, 64), 0, 451, True),
        ((70, 4101), 1, 903, False),
        ((3000, 150), 0, 450, True),
        ((200, 150), 0, 450, False),
        ((3000, 150), 0, 450, False),
    ],
    ids=str,
)
def test_several_chunks_panels_and_threads(run, rng, shape, dim, updates, broadcast, reduce):
    index_shape = (*shape[:dim], updates, *shape[dim + 1 :])
    index = rng.integers(shape[dim], size=(updates, 1) if broadcast else index_shape)
    index = np.broadcast_to(index, index_shape)
    x, src = values(rng, shape, F32), values(rng, index_shape, F32)
    want = reference(x, dim, index, src, reduce, include_self=False)
    assert_right(run(scatter_reduce, x, dim, index, src, reduce, include_self=False), want)


def test_whole_rows_are_added_four_values_at_a_time(run, rng):
    x, src = values(rng, (5, 8), F32), values(rng, (11, 8), F32)
    index = np.broadcast_to(rng.integers(-1, 6, (11, 1)), src.shape)
    got = run(scatter_reduce, x, 0, index, src, "sum", check_index=False)
    assert_right(got, reference(x, 0, index, src, "sum"))


@on_both_kernels
@pytest.mark.parametrize(("reduce", "last"), [("amax", 6), ("amin", 4), ("prod", 120)])
def test_a_nan_wins_wherever_it_arrives(run, reduce, last):
    """After pytorch/pytorch#196203."""
    index, src = np.repeat(np.arange(4), 3), F32([NAN, 2, 3, 1, NAN, 3, 1, 2, NAN, 4, 6, 5])
    nans, ones = np.full(4, NAN, F32), np.ones(4, F32)
    got = run(scatter_reduce, nans, 0, index, src, reduce, include_self=False)
    assert_array_equal(got, [NAN, NAN, NAN, last])
    got = run(scatter_reduce, ones, 0, index, src, reduce)
    assert_array_equal(got, [NAN, NAN, NAN, 1 if reduce == "amin" else last])
    assert_array_equal(run(scatter_reduce, nans, 0, index, src, reduce), nans)


@pytest.mark.parametrize("strategy", ["merged", "tuned"])
@pytest.mark.parametrize(
    ("dtype", "count", "value", "reduce", "want"),
    [
        (np.float16, 5000, 1, "sum", 5000),
        (bfloat16, 600, 1, "sum", 600),
        (np.float16, 5000, 0.75, "mean", 0.75),
        (np.float16, 3000, 40, "mean", 40),
    ],
)
def test_16_bit_totals_neither_stall_nor_overflow(run, dtype, count, value, reduce, want, strategy):
    """After rusty1s/pytorch_scatter#269."""
    x, index, src = np.zeros(2, dtype), np.ones(count, np.int64), np.full(count, value, dtype)
    run(scatter_reduce, x, 0, index, src, reduce, include_self=False, out=x, strategy=strategy)
    assert x.tolist() == [0, want]


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("include_self", [True, False])
def test_an_empty_index_gives_a_copy(run, reduce, include_self):
    """After PaddlePaddle/Paddle#78238."""
    x, index, src = F32([[1, 2], [3, 4], [5, 6]]), np.empty((3, 0), np.int64), np.ones((3, 5), F32)
    got = run(scatter_reduce, x, 1, index, src, reduce, include_self=include_self)
    assert_array_equal(got, [[1, 2], [3, 4], [5, 6]])
    assert not np.shares_memory(got, x)


def test_an_index_smaller_than_input_and_src(run):
    """After pytorch/pytorch#25836."""
    x, index = np.zeros((3, 4), F32), np.array([[2, 0], [2, 1]])
    src = np.arange(1, 10, dtype=F32).reshape(3, 3)
    down, along = (run(scatter_reduce, x, dim, index, src, "sum") for dim in (0, -1))
    assert_array_equal(down, [[0, 2, 0, 0], [0, 5, 0, 0], [5, 0, 0, 0]])
    assert_array_equal(along, [[2, 0, 1, 0], [0, 5, 4, 0], [0, 0, 0, 0]])


@on_both_kernels
def test_an_integer_mean_is_the_floor_of_the_true_mean(run):
    """After pytorch/pytorch#71895."""
    x, index = np.int64([10, -10, 0, 7]), np.array([0, 0, 0, 1, 1, 2, 2])
    src = np.int64([1, 2, 3, -3, -4, 3, 4])
    assert run(scatter_reduce, x, 0, index, src, "mean", include_self=False).tolist() == [
        2,
        -4,
        3,
        7,
    ]
    assert run(scatter_reduce, x, 0, index, src, "mean").tolist() == [4, -6, 2, 7]
    for extreme in np.int64([2**63 - 1]), np.int64([-(2**63)]), np.int8([100]):
        got = run(scatter_reduce, extreme, 0, index[:3], extreme.repeat(3), "mean")
        assert_array_equal(got, extreme)


def test_out_overlaps_the_other_arguments(run):
    x = np.int64([1, 2, 0, 1])
    assert run(scatter_reduce, x, 0, x, x, "sum", out=x).tolist() == [1, 4, 2, 1]
    line = np.int64([1, 2, 3, 4])
    run(scatter_reduce, line[:3], 0, np.array([0]), np.int64([10]), "sum", out=line[1:])
    assert line.tolist() == [1, 11, 2, 3]


@pytest.mark.parametrize("bad", [-1, 4, 2**32 + 1])
@pytest.mark.parametrize("place", ["new", "other", "in place"])
def test_an_index_out_of_range_is_named_and_nothing_is_written(run, bad, place):
    x, other, index = np.ones((2, 4), F32), np.ones((2, 4), F32), np.array([[0, 1, 2], [3, bad, 9]])
    out = {"new": None, "other": other, "in place": x}[place]
    with pytest.raises(IndexError, match=rf"index\[1, 1\] is {bad}; .* less than 4"):
        run(scatter_reduce, x, 1, index, np.ones((2, 3), F32), "sum", out=out)
    assert (x == 1).all()
    assert (other == 1).all()
