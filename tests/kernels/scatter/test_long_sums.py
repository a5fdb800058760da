"""Sums and means of many updates to one cell, against float64."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

from companion import scatter_reduce
from companion.kernels.scatter import crowding, gpu
from companion.kernels.scatter.cpu import Cpu

F32, LONG = np.float32, 200_000
large = pytest.mark.large


def assert_right(got, x, dim, index, src, reduce, include_self):
    """A row at a time. Every value is rounded once; float64 itself has nothing wider to add in."""
    tolerance = 1e-10 if x.itemsize == 8 else 0.51 * float(ml_dtypes.finfo(x.dtype).eps)
    arrays = (np.moveaxis(a, dim, -1).reshape(-1, a.shape[dim]) for a in (got, x, index, src))
    for result, old, cells, values in zip(*arrays, strict=True):
        old, hits = old.astype(np.float64), np.bincount(cells, minlength=len(old))
        want = np.bincount(cells, values.astype(np.float64), len(old)) + old * include_self
        want /= np.maximum(hits + include_self, 1) if reduce == "mean" else 1
        assert_allclose(result.astype(np.float64), np.where(hits, want, old), rtol=tolerance)


@large
@pytest.mark.parametrize("strategy", ["before", "merged", "tuned"])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("dtype", [F32, np.float16, bfloat16, np.float64])
def test_a_million_tenths_in_one_cell(run, dtype, reduce, strategy):
    x, index = np.ones(3, dtype), np.ones(10**6, np.int64)
    src = np.full(10**6, 0.1 / 16, dtype)  # scaled, so that the sum fits a float16
    for include_self, check_index in (True, False), (False, True):
        options = {"include_self": include_self, "check_index": check_index, "strategy": strategy}
        got = run(scatter_reduce, x, 0, index, src, reduce, out=np.empty_like(x), **options)
        assert_right(got, x, 0, index, src, reduce, include_self)


@large
def test_more_ones_than_a_float32_can_count(run):
    count = 20_000_000
    index, src = np.broadcast_to(np.int64(1), count), np.broadcast_to(F32(1), count)
    for reduce, want in ("sum", count), ("mean", 1):
        got = run(scatter_reduce, np.zeros(2, F32), 0, index, src, reduce, include_self=False)
        assert got.tolist() == [0, want]


@large
@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize(
    ("shape", "dim", "broadcast"),
    [
        ((1_000_000,), 0, False), ((3, 5000), 1, False), ((5000, 4), 0, False),
        ((5000, 4), 0, True), ((900_000, 4), 0, True),
    ],
    ids=str,
)  # fmt: skip
def test_one_crowded_cell_among_many_quiet_ones(run, rng, shape, dim, broadcast, reduce):
    """As a graph's hub is. It is in the last row alone, unless the rows share their index."""
    src = np.full((*shape[:dim], LONG, *shape[dim + 1 :]), 0.1, F32)
    index = rng.integers(shape[dim], size=(LONG, 1) if broadcast else src.shape)
    np.moveaxis(index, dim, 0).reshape(LONG, -1)[rng.random(LONG) < 0.3, -1] = 7
    x, index = rng.random(shape, F32), np.broadcast_to(index, src.shape)
    got = run(scatter_reduce, x, dim, index, src, reduce)
    assert_right(got, x, dim, index, src, reduce, True)


@pytest.mark.parametrize("in_shared", [False, True], ids=["global atomics", "shared memory"])
@pytest.mark.parametrize(
    ("width", "check_index", "reduce", "want"),
    [(200, True, "sum", 2**24 + 4608), (4, False, "mean", (2**24 + 4608) / 4609)],
    ids=["sampled", "by its shape"],
)
def test_ones_are_not_lost_beside_a_large_total(
    run, monkeypatch, in_shared, width, check_index, reduce, want
):
    monkeypatch.setattr(gpu, "prefers_shared", lambda *_: in_shared)
    x, index, src = np.full(width, 2**24, F32), np.ones(4608, np.int64), np.ones(4608, F32)
    got = run(scatter_reduce, x, 0, index, src, reduce, check_index=check_index)
    assert_array_equal(got[:3], F32([2**24, want, 2**24]))


def test_a_thinly_spread_index_keeps_its_float32_totals(run, rng):
    """They are faster. Beside 2²⁴ they lose every one, which shows them."""
    x, index = np.full((2, 600), 2**24, F32), rng.integers(600, size=(2, 4608))
    assert_array_equal(run(scatter_reduce, x, 1, index, np.ones(index.shape, F32), "sum"), x)


@pytest.mark.parametrize("period", [2, 3, 16, 100, 509, 511, 512, 513, 1024])
def test_the_sample_finds_a_crowd_that_comes_at_regular_places(period):
    hits = 5 * crowding.MOST_HITS
    places = crowding.sampled_place(np.arange(hits * period // crowding.RUN))
    assert np.bincount(places % period, minlength=period).min() >= crowding.CROWD


def test_the_sample_finds_a_crowd_in_one_stretch_or_at_random(rng):
    index, hits = np.arange(2_000_000), 5 * crowding.MOST_HITS
    assert not Cpu().sample_has_crowd(index, 0)
    for places in slice(777, 777 + hits), *rng.integers(len(index), size=(10, hits)):
        crowded = index.copy()
        crowded[places] = 5
        assert Cpu().sample_has_crowd(crowded, 0)
