"""Softmax and batch-norm statistics against float64, on every device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from companion import batch_norm_statistics, softmax
from tests.kernels.views import scrambled

CASES = [
    ((5, 3), -1), ((3, 1100), 1), ((4, 3, 5), 1), ((40, 3), 0), ((1,), 0),
    ((2, 20_004), 1), ((16_390, 2), 0), ((3, 2, 3000), 1),
    pytest.param((32, 12, 33, 47), 1, marks=pytest.mark.large),
    pytest.param((700, 5000), 1, marks=pytest.mark.large),
]  # fmt: skip


@pytest.mark.parametrize(("shape", "axis"), CASES, ids=str)
def test_softmax_of_values_whose_exponentials_overflow(run, rng, shape, axis):
    x = scrambled(rng, rng.normal(1000, 3, shape).astype(np.float32))
    weights = np.exp(x.astype(np.float64) - 1000)
    assert_allclose(run(softmax, x, axis), weights / weights.sum(axis, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("shape", [(5, 4), (3, 1100), (2, 20_004)], ids=str)
def test_dense_rows_that_are_read_in_fours(run, rng, shape):
    x = rng.normal(1, 3, shape).astype(np.float32)
    exact = x.astype(np.float64)
    assert_allclose(run(softmax, x), np.exp(exact) / np.exp(exact).sum(1)[:, None], rtol=1e-5)
    assert_allclose(run(batch_norm_statistics, x, 0), [exact.mean(1), exact.var(1)], rtol=1e-4)


def test_a_long_row_with_whole_parts_masked_or_one_value_missing(run):
    x = np.full((4, 20_000), -np.inf, np.float32)
    x[:3, -2:], x[1, 0], x[2, 9000] = -1e30, np.nan, np.inf
    want = np.full(x.shape, np.nan)
    want[0], want[0, -2:] = 0, 0.5
    assert_allclose(run(softmax, x), want)


def test_softmax_with_masked_and_missing_values(run):
    x = np.array([[0, -np.inf, 0], [1, np.nan, 1], [-np.inf] * 3])
    assert_allclose(run(softmax, x), [[0.5, 0, 0.5], [np.nan] * 3, [np.nan] * 3])


@pytest.mark.parametrize(("shape", "axis"), CASES, ids=str)
def test_a_variance_survives_a_large_mean(run, rng, shape, axis):
    x = scrambled(rng, rng.normal(1000, 1, shape).astype(np.float32))
    channels = np.moveaxis(x.astype(np.float64), axis, 0).reshape(shape[axis], -1)
    mean, variance = run(batch_norm_statistics, x, axis)
    assert_allclose(mean, channels.mean(1), rtol=1e-6)
    assert_allclose(variance, channels.var(1), rtol=1e-4, atol=1e-7)


LAYOUTS = [
    ((3, 4, 5, 7), 1), ((3, 5, 7, 4), 3),
    pytest.param((64, 4, 57, 57), 1, marks=pytest.mark.large),
    pytest.param((300_001, 4), 1, marks=pytest.mark.large),
]  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS, ids=str)
def test_a_constant_channel_is_exact(run, shape, axis, dtype):
    """After pytorch/pytorch#5410."""
    x, levels = np.empty(shape, dtype), np.array([0.7, 123456.7, 7.7e9, -3e38], dtype)
    np.moveaxis(x, axis, -1)[...] = levels
    assert_array_equal(run(batch_norm_statistics, x, axis), [levels, np.zeros(4)])


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS, ids=str)
def test_a_spread_of_a_few_last_places_and_a_first_value_far_from_the_rest(run, rng, shape, axis):
    x = np.empty(shape, np.float32)
    by_channel = np.moveaxis(x, axis, -1)
    by_channel[...] = rng.normal([1e6, 1e5, -1e7, 1], [0.1, 0.05, 0.5, 0.1], by_channel.shape)
    by_channel[(0,) * (x.ndim - 1)][3] = 1e4
    channels = by_channel.astype(np.float64).reshape(-1, 4)
    mean, variance = run(batch_norm_statistics, x, axis)
    assert_allclose(mean[:3], channels.mean(0)[:3], rtol=6e-8)
    assert_allclose(mean, channels.mean(0), rtol=1e-5)
    assert_allclose(variance, channels.var(0), rtol=1e-5)


def test_statistics_that_are_not_finite(run):
    inf, nan = np.inf, np.nan
    x = np.float32([[inf, 1, 2], [1, -inf, 2], [1, nan, 2], [3e38, -3e38, 3e30]])
    mean, variance = run(batch_norm_statistics, x, 0)
    assert_array_equal(mean[:3], [inf, -inf, nan])
    assert abs(mean[3] - 1e30) < 3e38 * 1e-7
    assert_array_equal(variance, [nan, nan, nan, inf])


@pytest.mark.parametrize("function", [softmax, batch_norm_statistics])
def test_bad_input_is_named(function):
    with pytest.raises(TypeError, match="x is int64"):
        function(np.ones((2, 2), int))
    with pytest.raises(TypeError, match="one integer"):
        function(np.ones((2, 2)), (0, 1))
    with pytest.raises(IndexError, match="axis 2"):
        function(np.ones((2, 2)), 2)


def test_empty_input(run):
    assert run(softmax, np.ones((3, 0))).shape == (3, 0)
    with pytest.raises(ValueError, match="at least one value"):
        run(batch_norm_statistics, np.ones((0, 3)))
