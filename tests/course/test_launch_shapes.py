"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.bench import block_shapes, results
from companion.course import check
from companion.course import launch_shapes as lesson
from companion.course.launch_shapes import cost, grading, patches, recorded, rules
from companion.kernels.reduce import history
from tests.course.answers import edited

BLOCK_SUM = """
    def answer(value, slots):
        tx, ty, width = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x
        for distance in 1, 2, 4, 8, 16:
            if distance < width:
                value += cuda.shfl_down_sync(-1, value, distance)
        if width <= 32:
            return value
        warp = (ty * width + tx) // 32
        if tx % 32 == 0:
            slots[warp] = value
        cuda.syncthreads()
        total = 0.0
        for i in range(width // 32 if tx == 0 else 0):
            total += slots[warp + i]
        return total
"""
SHARE = """
    def answer(total, slots):
        cuda.syncthreads()  # first
        if cuda.threadIdx.x == 0:
            slots[cuda.threadIdx.y] = total
        cuda.syncthreads()  # second
        return slots[cuda.threadIdx.y]
"""
RULE = """
    def answer(rows, length):
        x = 1
        while x < 128 and 16 * x <= length:
            x *= 2
        y = 128 // x
        return x, y, -(-rows // y)
"""


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("distance < width", "True"), "not in that shuffle"),
        (("value += cuda", "cuda"), "add what it returns"),
        (("distance < width", "distance < width and tx == 0"), "a barrier or a shuffle"),
        (("width <= 32", "True"), "first warp's total"),
        (("cuda.syncthreads()", "pass"), "has a race"),
        (("    cuda.syncthreads()", "        cuda.syncthreads()"), "a barrier or a shuffle"),
        (("ty * width + tx", "tx"), "writes `slots[0]`"),
        (("tx % 32 == 0", "True"), "has a race"),
        (("value, distance)", "value, distance / 1)"), "must be an integer"),
        (("return total", "return total + 0 * slots[tx % 32]"), "indexes `slots` with 8"),
        (("(-1,", "(0xFFFF,"), "leaves out its own lane"),
        (("(-1,", "((1 << min(width, 32)) - 1,"), "leaves out its own lane"),
        (("slots[warp] = value", "slots[warp] = slots[warp] = value"), "over budget"),
        (("return value", "return"), "did not return one number"),
        (("ty * width + tx", "ty * 128 + tx"), "indexes `slots` with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_block_sums(change, reply):
    assert reply in repr(grading.grade_block_sum(edited(BLOCK_SUM, change)))


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("cuda.syncthreads()  # first", "pass"), "different calls"),
        (("return slots[cuda.threadIdx.y]", "return slots"), "one number"),
        (("cuda.syncthreads()  # first", "if cuda.threadIdx.x == 1: return 0.0"), "threads return"),
        (("cuda.syncthreads()  # second", "pass"), "has a race"),
        (("cuda.threadIdx.y", "0"), "writes `slots[0]`"),
    ],
    ids=str,
)
def test_sharing_a_total(change, reply):
    assert reply in repr(grading.grade_share(edited(SHARE, change)))


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("-(-rows // y)", "rows // y"), "It takes 1 block"),
        (("-(-rows // y)", "rows"), "the rest have no work"),
        (("128 // x", "128 / x"), "three integers"),
        (("128 // x", "96 // x"), "powers of two"),
        (("128 // x", "2048 // x"), "at most 1,024"),
        (("x, y, -", "x // 2, y, -"), "at least 1"),
        (("128 // x", "1"), "has 1 thread in a block"),
        (("16 * x", "2 * x"), "share of a row is 1."),
        (("x < 128", "False"), "Your (1, 128) has"),
    ],
    ids=str,
)
def test_launch_rules(change, reply):
    assert reply in repr(rules.grade_rule(edited(RULE, change)))


def test_a_barrier_after_the_load_does_not_make_readers_wait():
    load = "got = slots[cuda.threadIdx.y]; cuda.syncthreads(); return got"
    changes = ("cuda.syncthreads()", "pass"), ("return slots[cuda.threadIdx.y]", load)
    assert "has a race" in grading.grade_share(edited(SHARE, *changes)).message


def test_upstreams_own_rule_does_not_pass():
    def merged(rows, length):
        block, grid = history.rows_merged(rows, length, 1)
        return *block, grid[0]

    assert "Every launch is valid, but" in rules.grade_rule(merged).message


def test_the_plot_shows_a_valid_rule_and_survives_a_broken_one():
    plain = lesson.plot_rules().png
    assert lesson.plot_rules(edited(RULE)).png != plain
    assert lesson.plot_rules(lambda rows, length: 1 // 0).png == plain


@given(st.integers(1, 40), st.integers(2, 130) | st.integers(2, 5000))
def test_each_bug_shows_where_its_hint_says(rows, length):
    x = np.random.default_rng(0).integers(1, 1000, (rows, length))
    assert (patches.row_sums(x) == x.sum(axis=1)).all()
    wrong = {bug for bug in patches.BUGS if (patches.row_sums(x, bug) != x.sum(axis=1)).any()}
    assert (patches.OLD_SLOTS in wrong) == (64 <= length < 128 and rows > 1)
    assert (patches.LONG_SHUFFLE in wrong) == (length < 32 and rows > 1)
    assert (patches.ONE_PASS in wrong) == (length > 2048)


@pytest.mark.parametrize(
    ("shapes", "reply"),
    [
        ([[3, 3], [2, 64], [1, 5000]], "Passed"),
        ([(64, 1024), (8, 512)], "caught 0 of 5"),
        ([(17, 10), (3, 1000), (1, 100_000)], "which block is that"),
        ([(2, 2)] * 6, "at most 5"),
        ([(1000, 1000)], "small one"),
        ([(3, 0)], "not a shape"),
        ([patches.FRIENDLY], "Not attempted"),
    ],
    ids=str,
)
def test_shapes(shapes, reply):
    assert reply in repr(check("launch.break", shapes))


def test_the_line_to_guard_is_the_read():
    (line,) = lesson.kernel_diff().numbers_of("value = slots[")
    assert "Passed" in repr(check("launch.risky-line", line))


def test_the_sweep_is_whole():
    assert results.recorded(block_shapes.TOPIC).commit
    assert all(len(recorded.times_us(length)) >= 30 for length in block_shapes.LENGTHS)


def test_the_model_predicts_lengths_that_it_was_not_fitted_to():
    assert not set(cost.FITTED) & set(cost.UNSEEN)
    assert np.median(cost.errors(cost.UNSEEN)) <= 0.2
