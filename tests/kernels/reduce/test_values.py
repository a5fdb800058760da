"""reduce against NumPy in float64, on every device."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

from companion import Plan, reduce
from companion.kernels.reduce import gpu
from tests.devices import EMULATED, needs_gpu
from tests.kernels.views import scrambled

F32 = np.float32
OPS = ["sum", "max", "mean", "min", "prod"]
STRATEGIES = ["tuned", "before", "merged"]


def values(rng, shape, dtype=F32, op="sum"):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":  # the whole range, so that sums wrap; odd, so that products stay nonzero
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype) | 1
    if dtype.kind == "b":
        return rng.random(shape) < (0.05 if op == "max" else 0.95)
    if op == "prod":
        return (rng.uniform(0.98, 1.02, shape) * rng.choice([-1, 1], shape)).astype(dtype)
    return rng.uniform(-1, 2, shape).astype(dtype)


def assert_right(got, x, op, axis, keepdims=False):
    """A sum's error is measured against the sum of its values' sizes."""
    got, is_float = np.asarray(got), x.dtype.kind not in "biu"
    want = getattr(np, op)(x.astype(np.float64) if is_float else x, axis, keepdims=keepdims)
    assert (got.shape, got.dtype) == (want.shape, x.dtype if is_float else want.dtype)
    if op in ("max", "min") or not (is_float or op == "mean"):
        return assert_array_equal(got.astype(want.dtype), want)
    size = getattr(np, op)(np.abs(x.astype(np.float64)), axis, keepdims=keepdims)
    units = 0.51 if got.itemsize == 2 else 64  # no total takes more than a few hundred steps
    error = np.abs(got.astype(np.float64) - want)
    assert (error <= units * float(ml_dtypes.finfo(got.dtype).eps) * size).all()


def random_case(rng):
    most = 300 if EMULATED else 20_000
    shape = rng.choice([1, 2, 3, 8, 13, 36, 70, 300, 1100], rng.integers(0, 3 if EMULATED else 6))
    while math.prod(shape) > most:
        shape[rng.integers(len(shape))] = rng.integers(1, 4)
    axes = [axis - rng.choice([0, len(shape)]) for axis in range(len(shape)) if rng.random() < 0.5]
    return tuple(shape), None if rng.random() < 0.1 else tuple(rng.permutation(axes).astype(int))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("op", OPS[:3])
@given(st.integers(0, 2**32))
def test_any_rank_axes_and_view(run, op, strategy, seed):
    rng = np.random.default_rng(seed)
    shape, axis = random_case(rng)
    x, keepdims, out = values(rng, shape), rng.random() < 0.3, None
    if shape and rng.random() < 0.5:
        x = scrambled(rng, x)
    if shape and rng.random() < 0.15:
        x = np.broadcast_to(x[(slice(None),) * rng.integers(len(shape)) + (slice(1),)], shape)
    if np.ndim(want := x.sum(axis, keepdims=keepdims)) and rng.random() < 0.5:
        out = scrambled(rng, np.full_like(want, np.nan))
    got = run(reduce, x, op, axis, keepdims=keepdims, out=out, strategy=strategy)
    assert_right(got, x, op, axis, keepdims)


def _type_cases():
    """Each variant is a compile, so every op meets each kind of total but not every width."""
    few = {"f8": "sum", "f2": "mean max", "i8": "min", "i4": "prod", "i2": "sum max", "i1": "mean"}
    few |= {"u8": "max", "u4": "min", "u2": "sum", "u1": "max", "?": "sum min", "f4": "prod min"}
    return [*((t, op) for t, ops in few.items() for op in ops.split()), (bfloat16, "sum")]


@pytest.mark.parametrize(("dtype", "op"), _type_cases(), ids=str)
def test_types(run, rng, dtype, op):
    x = values(rng, (12, 21), dtype, op)
    for axis, strategy in (0, "tuned"), (1, "tuned"), (1, "merged"):
        out = np.empty(x.shape[1 - axis], dtype) if dtype is bfloat16 else None
        assert_right(run(reduce, x, op, axis, out=out, strategy=strategy), x, op, axis)


@pytest.mark.parametrize(
    ("op", "strategy"), [*((op, "tuned") for op in OPS), ("sum", "before"), ("mean", "merged")]
)
def test_any_byte_but_0_is_true_and_counts_as_1(run, rng, op, strategy):
    """Pillow's 1-bit images hold 255. The views reach each kernel."""
    odds = 0.05 if op == "max" else 0.95
    stored = rng.choice(np.uint8([1, 2, 128, 255]), (12, 24)) * (rng.random((12, 24)) < odds)
    views = [(stored, 0), (stored, 1), (stored.reshape(-1, 3), 1), (stored[:, ::2], 1)]
    for view, axis in [*views, (stored[:, ::2], 0)] if op == "sum" else views[:2]:
        got = run(reduce, view.view(bool), op, axis, strategy=strategy)
        want = getattr(np, op)(view != 0, axis)
        assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes())


@pytest.mark.large
@pytest.mark.parametrize("strategy", ["tuned", "merged"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *(((70_001, length), 1) for length in (2, 3, 8, 12, 33)),
        *(((501, length), 1) for length in (64, 255, 257, 1024, 1025, 5000)),
        ((3, 300_001), 1), ((1_000_003,), 0), ((1031, 4100), 0), ((100_003, 3), 0),
        ((100_003, 8), 0), ((7, 601, 132), 1), ((70_000, 5, 3), 1), ((300, 5, 1100), (0, 2)),
        ((600, 40, 3), (0, 2)), ((600, 2, 300, 3), (0, 2)), ((2,) * 18, tuple(range(0, 18, 2))),
    ],
    ids=str,
)  # fmt: skip
def test_parts_panels_tiles_and_threads(run, rng, shape, axis, strategy):
    x = values(rng, shape)
    for op in "mean", "max":
        assert_right(run(reduce, x, op, axis, strategy=strategy), x, op, axis)
    unaligned = (
        x.ravel()[1 : 1 - math.prod(shape[1:])].reshape(-1, *shape[1:]) if x.ndim > 1 else x[1:]
    )
    assert_right(run(reduce, unaligned, "sum", axis, strategy=strategy), unaligned, "sum", axis)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1400, 3), 1), ((3, 64), 1), ((2, 2100), 1), ((70, 8), 0), ((520, 2), 0), ((12_300, 4), 0)],
)
def test_each_tuned_gpu_kernel_on_a_small_input(run, rng, monkeypatch, shape, axis):
    monkeypatch.setattr(gpu, "MOST_BLOCKS", (99, 2, 1))
    x = values(rng, shape)
    assert_right(run(reduce, x, "mean", axis), x, "mean", axis)


@pytest.mark.parametrize(
    ("shape", "axis", "plan"),
    [
        ((3, 100), 1, Plan("last_dim", (64, 2), (2, 1, 1))),
        ((3, 300), 1, Plan("last_dim", (128, 2), (2, 2, 1))),
        ((9, 5), 1, Plan("last_dim", (1, 4), (5, 3, 1))),
        ((40, 9), 0, Plan("any", (4, 16), (3, 3, 1))),
        ((3, 11, 5), 1, Plan("higher_dim", (2, 1), (3, 3, 3), rows_per_thread=4)),
        ((3, 11, 5), 1, Plan("higher_dim", (8, 2), (2, 1, 1))),
    ],
    ids=str,
)
@pytest.mark.parametrize("most_blocks", [None, (2, 2, 2)], ids=["as planned", "clamped"])
def test_a_plan_gives_the_same_bits_as_its_model(
    run, rng, monkeypatch, shape, axis, plan, most_blocks
):
    monkeypatch.setattr(gpu, "MOST_BLOCKS", most_blocks or gpu.MOST_BLOCKS)
    x = values(rng, shape)
    got = run(reduce, x, "sum", axis, plan=plan)
    assert_right(got, x, "sum", axis)
    assert_array_equal(got, reduce(x, "sum", axis, plan=plan))


@pytest.mark.large
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_accuracy_does_not_depend_on_the_axis(run, strategy):
    """After numpy/numpy#29772."""
    x = np.tile(F32([0.1, 271.3]), (2_000_000, 1))
    for view, axis in (x, 0), (x.T.copy(), 1):
        total, mean = (run(reduce, view, op, axis, strategy=strategy) for op in ("sum", "mean"))
        assert_allclose(total, [200_000, 5.426e8], rtol=2e-5)
        assert_allclose(mean, [0.1, 271.3], rtol=2e-5)


@pytest.mark.parametrize("strategy", ["tuned", "merged"])
@pytest.mark.parametrize("n", [2, 3, 8] if EMULATED else [2, 3, 4, 5, 8, 17, 33, 130])
def test_a_nan_wins_wherever_it_is(run, n, strategy):
    """After microsoft/onnxruntime#10514."""
    x = np.tile(np.arange(n, dtype=F32), (n + 1, 1))
    x[range(n), range(n)] = np.nan
    for op, clean in ("max", n - 1), ("min", 0):
        assert_array_equal(run(reduce, x, op, 1, strategy=strategy), [np.nan] * n + [clean])
        assert np.isnan(run(reduce, x, op, 0, strategy=strategy)).all()
        assert np.isnan(run(reduce, x, op, strategy=strategy))


@pytest.mark.large
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_last_of_very_many_short_rows(run, strategy):
    """After numpy/numpy#22870."""
    i = np.arange(65535 * 32 + 7)
    x = np.stack([i % 1000, i % 7 + 1], axis=1).astype(F32)
    assert_array_equal(run(reduce, x, "sum", -1, strategy=strategy), x[:, 0] + x[:, 1])


@pytest.mark.large
def test_offsets_past_32_bits(run):
    """After cupy/cupy#9187."""
    stride = 2**30 + 8
    x = as_strided(np.zeros(4 * stride + 3, np.int8), (5, 3), (stride, 1))
    x[...] = np.arange(1, 16).reshape(5, 3)
    for strategy in STRATEGIES:
        got = run(reduce, x, "sum", 1, strategy=strategy)
        assert_array_equal(got, np.int64([6, 15, 24, 33, 42]), strict=True)
        assert run(reduce, x, "max", 0, strategy=strategy).tolist() == [13, 14, 15]


@pytest.mark.large
def test_more_than_2_to_the_32_values(run):
    x = np.broadcast_to(np.ones(2**16, np.uint8), (2**16 + 1, 2**16))
    assert run(reduce, x, "sum") == 2**32 + 2**16


@pytest.mark.large
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_16_bit_totals_neither_stall_nor_overflow(run, strategy):
    """After numpy/numpy#15785."""
    for op, value, want in ("sum", 1, 5000), ("mean", 40, 40):
        got = run(reduce, np.full((5000, 3), value, np.float16), op, 0, strategy=strategy)
        assert_array_equal(got, np.float16([want] * 3), strict=True)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_empty_cases(run, strategy):
    x = np.zeros((3, 0), F32)
    assert run(reduce, x, "sum", 1, strategy=strategy).tolist() == [0, 0, 0]
    assert run(reduce, x, "prod", strategy=strategy) == 1
    assert run(reduce, x, "max", 0, strategy=strategy).shape == (0,)
    assert (
        run(reduce, np.zeros((4, 0, 40), F32), "sum", 1, strategy=strategy).tolist()
        == [[0] * 40] * 4
    )
    with pytest.warns(RuntimeWarning):
        assert np.isnan(run(reduce, x, "mean", 1, strategy=strategy)).all()
    with pytest.raises(ValueError, match="empty axis"):
        run(reduce, x, "max", 1, strategy=strategy)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_out_overlaps_x(run, strategy):
    x = np.arange(40, dtype=F32).reshape(20, 2)
    want = x.sum(1)
    assert_array_equal(run(reduce, x, "sum", 1, out=x[::-1, 0], strategy=strategy), want)


def test_a_field_of_packed_records(rng):
    table = np.zeros((40, 30), [("tag", "u1"), ("value", "f4")])
    table["value"] = values(rng, table.shape)
    for axis in 0, 1:
        assert_right(reduce(table["value"], "sum", axis), table["value"], "sum", axis)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2048, 2048), 0), ((2**21, 2), 0), ((2, 2**20, 2), (0, 2)), ((4,) * 11, (0, 2, 4, 6, 8, 10))],
    ids=str,
)
@pytest.mark.parametrize("view", [np.asarray, np.flip, np.transpose, lambda x: x[..., ::2]])
def test_extra_memory_is_a_small_fraction(shape, axis, view):
    x = view(np.ones(shape, F32))
    out = reduce(x, "sum", axis)
    tracemalloc.start()
    reduce(x, "sum", axis, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 30


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"op": "median"}, ValueError, "op is 'median'"),
        ({"axis": 2}, IndexError, "axis 2 is out of bounds"),
        ({"axis": (0, -2)}, ValueError, "at most once"),
        ({"axis": 1.0}, TypeError, "axis is 1.0"),
        ({"axis": True}, TypeError, "axis is True"),
        ({"keepdims": "yes"}, TypeError, "keepdims is 'yes'"),
        ({"strategy": "best"}, ValueError, "strategy is 'best'"),
        ({"plan": ((8, 16), (1, 1, 1))}, TypeError, "companion.Plan"),
        ({"x": np.ones(3, complex)}, TypeError, "x is complex128"),
        ({"out": np.ones(3, F32)}, ValueError, r"result's shape, \(\)"),
        ({"out": np.ones(())}, TypeError, "result's type, float32"),
    ],
    ids=str,
)
def test_bad_input_is_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        reduce(**{"x": np.ones((2, 3), F32), "op": "sum"} | arguments)


def test_a_full_reduction_of_a_list_is_a_numpy_scalar():
    assert repr(reduce([[1.5, 2], [3, 4]], "sum")) == "np.float64(10.5)"


@needs_gpu
def test_the_result_belongs_to_the_callers_library():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    for x in torch.ones((5, 3), dtype=torch.bool, device="cuda"), cupy.ones((5, 3), "i2"):
        total, columns = reduce(x, "sum"), reduce(x, "max", 0)
        assert (type(total), total.dtype, total.item()) == (type(x), x.sum().dtype, 15)
        assert (columns.dtype, columns.tolist()) == (x.dtype, [1, 1, 1])
    assert reduce(torch.ones(600, dtype=torch.bfloat16, device="cuda"), "sum").item() == 600
