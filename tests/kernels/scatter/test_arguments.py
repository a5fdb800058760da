"""What scatter_reduce accepts, what it says about the rest, and what it costs."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from companion import counter_traffic, scatter_reduce

F32 = np.float32
X, INDEX = np.ones((2, 4), F32), np.zeros((2, 3), np.int64)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dim": 2}, IndexError, "dim is 2; it must be from -2 to 1"),
        ({"dim": 1.0}, TypeError, "dim is a float"),
        ({"reduce": "add"}, ValueError, "reduce is 'add'; it must be one of 'sum'"),
        ({"include_self": "False"}, TypeError, "include_self is 'False'"),
        ({"input": X.astype(np.int16)}, TypeError, "input is int16"),
        ({"index": INDEX.astype(F32)}, TypeError, "index is float32"),
        ({"src": X.astype(np.float64)}, TypeError, "src is float64; it must be float32"),
        ({"index": INDEX[0]}, ValueError, r"index has shape \(3,\); it must have 2 dimensions"),
        ({"src": X[:, :2]}, ValueError, "along axis 1 it must be no longer than src"),
        ({"dim": 0, "input": X[:, :2], "out": None}, ValueError, "no longer than input"),
        ({"out": np.ones((2, 5), F32)}, ValueError, r"out has shape \(2, 5\)"),
        ({"input": X[:, :0], "out": None}, IndexError, "less than 0"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, changes, error, message):
    out = np.full((2, 4), 7, F32)
    given = {"input": X, "dim": 1, "index": INDEX, "src": X, "reduce": "sum", "out": out}
    with pytest.raises(error, match=message):
        run(scatter_reduce, **given | changes)
    assert_array_equal(out, 7)


def test_too_many_updates_are_refused_at_once():
    index, src = np.broadcast_to(0, 2**31), np.broadcast_to(F32(1), 2**31)
    with pytest.raises(ValueError, match="along dim it may have"):
        scatter_reduce(X[0], 0, index, src, "mean")


def test_lists_and_small_index_types():
    assert scatter_reduce([0, 0], 0, [1, 1], [0.5, 2], "max").tolist() == [0, 2]
    assert scatter_reduce([1, 2], 0, [], [], "sum").tolist() == [1, 2]
    assert_array_equal(
        scatter_reduce(X[0], 0, np.uint8([3]), [2], "sum"), F32([1, 1, 1, 3]), strict=True
    )
    with pytest.raises(ValueError, match=r"src holds 0\.5, which is not int64"):
        scatter_reduce(np.int64([0]), 0, [0], [0.5], "sum")


def test_no_dimensions():
    assert scatter_reduce(np.array(F32(1)), 0, np.array(0), np.array(F32(2)), "sum") == 3


def peak_bytes(rows, width, reduce, strategy):
    x, index = np.zeros((rows, width), np.float16), np.zeros((rows, 8), np.int64)
    scatter_reduce(x, 1, index, x[:, :8].copy(), reduce, out=x, strategy=strategy)
    src = np.ones((rows, 8), np.float16)
    tracemalloc.start()
    scatter_reduce(x, 1, index, src, reduce, out=x, strategy=strategy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("strategy", ["before", "merged", "tuned"])
def test_in_place_memory_does_not_grow_with_the_rows(strategy):
    assert (
        peak_bytes(400, 10_000, "mean", strategy) < peak_bytes(2, 10_000, "mean", strategy) + 40_000
    )


def test_what_each_strategy_keeps_for_a_cell():
    width = 1_000_000
    per_cell = {
        (strategy, reduce): round(peak_bytes(1, width, reduce, strategy) / width)
        for strategy in ("before", "merged", "tuned")
        for reduce in ("sum", "mean")
    }
    assert list(per_cell.values()) == [8, 8, 4, 8, 0, 0]  # a float32 total, and a counter


@pytest.mark.parametrize(
    ("strategy", "reduce", "include_self", "want"),
    [
        ("before", "sum", True, (8000, 160, 0)),
        ("before", "replace", False, (0, 0, 0)),
        ("merged", "sum", True, (0, 0, 0)),
        ("merged", "amax", False, (8000, 160, 0)),
        ("merged", "mean", True, (8000, 160, 8000)),
        ("tuned", "amax", False, (0, 0, 0)),
        ("tuned", "mean", True, (80, 160, 80)),
    ],
)
def test_counter_traffic(strategy, reduce, include_self, want):
    got = counter_traffic(
        (2, 1000), 1, (2, 10), reduce, include_self=include_self, strategy=strategy
    )
    assert got == want
