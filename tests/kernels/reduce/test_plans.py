"""Launch plans: upstream's exactly, ours validly, and a caller's only if it is sound."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion import Plan, plan_reduction, reduce
from companion.kernels.reduce import checks
from companion.kernels.reduce.plan import outline_of, second_pass_of

SAME = None
# Worked out from upstream's source for an H100: shape, axes, kind, before, merged, blocking_size.
UPSTREAM = [
    ((4, 2048, 64, 128), (2, 3), "last_dim", SAME, ((128, 1), (8192, 1, 1)), None),
    ((16, 2048, 7, 7), (2, 3), "last_dim", ((32, 1), (32768, 1, 1)), ((32, 4), (8192, 1, 1)), None),
    (
        (512, 896, 4, 12),
        (3,),
        "last_dim",
        ((8, 1), (1835008, 1, 1)),
        ((8, 16), (114688, 1, 1)),
        None,
    ),
    ((1000000, 2), (1,), "last_dim", ((2, 1), (1000000, 1, 1)), ((2, 64), (15625, 1, 1)), None),
    ((65536, 31), (1,), "last_dim", ((16, 1), (65536, 1, 1)), ((16, 8), (8192, 1, 1)), None),
    ((4097, 64), (1,), "last_dim", ((64, 1), (4097, 1, 1)), ((64, 2), (2049, 1, 1)), None),
    ((1000, 128), (1,), "last_dim", SAME, ((128, 1), (1000, 1, 1)), None),
    ((1024, 2048), (1,), "last_dim", SAME, ((128, 1), (1024, 1, 1)), None),
    ((1024, 2049), (1,), "last_dim", ((128, 1), (1024, 1, 1)), ((128, 1), (1024, 2, 1)), None),
    ((8, 1048576), (1,), "last_dim", ((128, 1), (8, 1, 1)), ((128, 1), (8, 264, 1)), None),
    ((2, 16777216), (1,), "last_dim", ((128, 1), (2, 1, 1)), ((128, 1), (2, 1056, 1)), None),
    ((256, 512), (0,), "any", SAME, ((32, 4), (16, 4, 1)), None),
    ((257, 512), (0,), "higher_dim", SAME, ((32, 1), (16, 1, 1)), 257),
    ((200, 7), (0,), "any", SAME, ((4, 32), (2, 1, 1)), None),
    ((1024, 16), (0,), "higher_dim", SAME, ((32, 1), (1, 32, 1)), 32),
    ((512, 200000), (0,), "higher_dim", SAME, ((32, 1), (6250, 1, 1)), 512),
    ((64, 100, 3), (1,), "higher_dim", SAME, ((32, 1), (1, 1, 64)), 100),
    ((32, 12, 128, 128), (0, 3), "any", SAME, ((128, 1), (1536, 2, 1)), None),
    ((1000, 3, 50, 5), (1, 3), "any", ((8, 1), (50000, 1, 1)), ((8, 16), (3125, 1, 1)), None),
    ((64, 4, 1000, 6), (0, 2), "any", SAME, ((16, 8), (2, 500, 1)), None),
]


@pytest.mark.parametrize(("shape", "axes", "kind", "before", "merged", "rows"), UPSTREAM, ids=str)
def test_upstreams_launches(shape, axes, kind, before, merged, rows):
    for strategy, (block, grid) in ("before", before or merged), ("merged", merged):
        plan = plan_reduction(shape, axes, strategy=strategy)
        assert plan == Plan(kind, block, grid, rows)
        assert plan.second_pass == (grid[1] > 1)


@pytest.mark.parametrize(
    ("shape", "axis", "kind"),
    [
        ((5, 6), None, "all"),
        ((5, 1), -1, "copy"),
        ((5, 6), (), "copy"),
        ((1, 6), 1, "last_dim"),
        ((5, 6, 1), 1, "higher_dim"),
        ((5, 1, 6), (0, -1), "any"),
        ((256, 513), 0, "higher_dim"),
    ],
)
def test_an_axis_of_length_one_still_counts(shape, axis, kind):
    assert plan_reduction(shape, axis, strategy="merged").kind == kind


def test_a_smaller_chip_splits_less():
    plan = plan_reduction((8, 2**20), 1, strategy="merged", sm_count=40, threads_per_sm=1024)
    assert plan.grid == (8, 40, 1)


def test_the_second_pass():
    def second(shape, axes):
        plan = plan_reduction(shape, axes, strategy="merged")
        found, _ = second_pass_of(plan, outline_of(shape, axes))
        return found.block, found.grid

    assert second((1000, 2049), (1,)) == ((32, 1), (32, 1, 1))
    assert second((64, 4, 1000, 6), (0, 2)) == ((16, 1), (2, 1, 1))
    assert second((3, 1024, 40), (1,)) == ((32, 1), (2, 1, 3))


@pytest.mark.parametrize("strategy", ["before", "merged", "tuned"])
@given(st.lists(st.tuples(st.integers(0, 40) | st.integers(1, 10**6), st.booleans()), max_size=5))
def test_every_plan_covers_its_outputs_within_a_blocks_limit(strategy, sides):
    shape = tuple(side for side, _ in sides)
    axes = tuple(axis for axis, (_, reduced) in enumerate(sides) if reduced)
    plan = plan_reduction(shape, axes, strategy=strategy)
    assert checks.as_plan(plan, outline_of(shape, axes)) == plan
    assert math.prod(plan.block) <= (256 if strategy == "tuned" else 128)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kind": "any"}, "this reduction is 'last_dim'"),
        ({"block": (12, 4)}, "powers of two"),
        ({"block": (0, 4)}, "powers of two"),
        ({"block": (64, 32)}, "1,024 threads"),
        ({"grid": (6, 1, 1)}, "covers 96 of 100 outputs; x must be at least 7"),
        ({"grid": (7, 0, 1)}, "three positive"),
        ({"grid": (7, 13, 1)}, "up to the 12 values"),
        ({"grid": (7, 1, 2)}, "z must be 1"),
        ({"rows_per_thread": 4}, "needs kind 'higher_dim'"),
    ],
    ids=str,
)
def test_an_unsound_plan_is_refused_before_anything_is_written(run, change, cause):
    plan, out = plan_reduction((100, 12), 1, strategy="merged"), np.zeros(100, np.float32)
    with pytest.raises(ValueError, match=cause):
        run(reduce, np.ones((100, 12), np.float32), "sum", 1, out=out, plan=replace(plan, **change))
    assert not out.any()
