"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import numpy as np
import pytest

from companion.course import check
from companion.course import hit_counts as lesson
from companion.course.checker import tasks
from companion.course.hit_counts import grading, patches
from companion.course.hit_counts.gain import ascend_steps
from companion.kernels.scatter import history
from companion.kernels.scatter.plan import REDUCTIONS
from tests.course.answers import edited
from tests.course.lessons import solutions
from tests.kernels.scatter.reference import reference

BY_CELLS = """
    def answer(row, index, src, reduce, include_self, counts):
        if reduce == "mean":
            counts[:] = 0
            for cell in index:
                counts[cell] += 1
        for cell in set(index):
            values = [row[cell]] * include_self + list(src[index == cell])
            row[cell] = max(values) if reduce == "amax" else sum(values)
            if reduce == "mean":
                row[cell] /= counts[cell] + include_self
"""
WIDE_MEAN = """
    def answer(row, index, src, counts):
        counts[index] = 1
        for cell, value in zip(index, src):
            row[cell] += value
            counts[cell] += 1
        for cell in set(index):
            row[cell] /= counts[cell]
"""
TEST = """
    def answer(scatter):
        from ml_dtypes import bfloat16
        assert scatter(np.zeros(1, np.float16), [0] * 3000, [1] * 3000, "sum") == 3000
        assert scatter(np.zeros(1, bfloat16), [0] * 600, [1] * 600, "sum") == 600
        assert scatter([4], [0], [2], "mean") == 3
        assert scatter([4], [0], [2], "amax", False) == 2
"""


def merged_table(reduce, include_self):
    return history.merged(REDUCTIONS[reduce], include_self, False).counted


@pytest.mark.parametrize(
    ("table", "reply"),
    [
        (merged_table, "Passed"),
        (lambda reduce, own: reduce != "replace", "who would read"),
        (lambda reduce, own: reduce == "mean", "known to be the first"),
        (lambda reduce, own: not own, "divide by"),
        (lambda reduce, own: reduce == "mean" or not own, "overwrites"),
        (lambda reduce, own: None, "True or False is needed"),
    ],
)
def test_table(table, reply):
    assert reply in repr(grading.grade_table(table))


@pytest.mark.parametrize(
    ("changes", "reply"),
    [
        ([], "Passed"),
        (
            [('    if reduce == "mean":\n        counts', "    if True:\n        counts")],
            "Who reads",
        ),
        ([("counts[:] = 0", "counts = np.zeros(len(row))")], "never wrote to `counts`"),
        ([("[row[cell]] * include_self", "[]")], "only when self is left out"),
        ([("row[cell] /= counts", "row[cell] / counts")], "never divides"),
        ([("    for cell in set", "    own = [0] * len(row)\n    for cell in set")], "of its own"),
        ([("[row[cell]] * include_self", "[row[cell]]")], "first hit replaces"),
        ([("counts[cell] + include_self", "counts[cell]")], "hits alone"),
    ],
)
def test_elision(changes, reply):
    assert reply in repr(grading.grade_elision(edited(BY_CELLS, *changes)))


@pytest.mark.parametrize(
    ("changes", "reply"),
    [
        ([], "Passed"),
        ([("counts[index] = 1", "counts[:] = 1")], "over budget"),
        ([("row[cell] += value", "row[index] += src; counts[index] += 1; break")], "last hit"),
        ([("set(index)", "index")], "Divide it once"),
        ([("counts[index] = 1", "row = row.copy()")], "in place"),
        ([("counts[index] = 1", "counts = np.zeros(len(row)); counts[index] = 1")], "of its own"),
        ([("counts[index] = 1", "counts = np.sign(np.bincount(index))")], "of its own"),
        ([("set(index)", "filter(lambda x: x in index, range(len(row)))")], "runs over 20,000"),
        ([("counts[index] = 1", "counts = dict.fromkeys(index, 1)")], "Passed"),
    ],
)
def test_wide_mean(changes, reply):
    assert reply in repr(grading.grade_wide_mean(edited(WIDE_MEAN, *changes)))


@pytest.mark.parametrize(
    ("changes", "reply"),
    [
        ([], "Passed"),
        ([("3000", "3"), ("600", "6")], "too little to change"),
        ([("3000", "3")], "float16 stops counting in ones at 2048"),
        ([("600", "6")], "stops counting in ones at 256"),
        ([('"mean") == 3', '"sum") == 6')], "other mode in your table"),
        ([("False) == 2", "True) == 4")], "other reason"),
        ([("assert ", "")], "as a false `assert` does"),
        ([("== 3000", "== 2048")], "the correct kernel, which your test must accept"),
    ],
)
def test_the_learners_test(changes, reply):
    assert reply in repr(grading.grade_test(edited(TEST, *changes)))


@pytest.mark.parametrize("reduce", [*patches.COMBINE, "replace"])
@pytest.mark.parametrize("include_self", [True, False])
def test_the_plain_model_is_right(rng, reduce, include_self):
    row, index, src = rng.random(9), rng.integers(7, size=12), rng.random(12)
    want = reference(row, 0, index, src, reduce, include_self)
    np.testing.assert_allclose(patches.right(row, index, src, reduce, include_self), want)


@pytest.mark.parametrize(
    ("task", "zeroing"),
    [("counts.elide", "counts[:] = 0"), ("counts.wide-mean", "counts[index] = 0")],
)
def test_leftovers_are_recognised(task, zeroing):
    assert "leftovers" in tasks()[task].grade(solutions()[task].edited((zeroing, "pass"))).message


def test_the_obvious_fix_fails_in_both_ways():
    assert lesson.drops_updates(np.float16([5]), [0, 0], [1, 1], "sum") == 5
    assert lesson.rounds_each_step(np.float16([5]), [0, 0], [1, 1], "sum") == 7
    assert lesson.rounds_each_step(np.float16([2048]), [0, 0], [1, 1], "sum") == 2048


def test_the_line_to_defend_is_the_one_that_widens():
    (line,) = lesson.diff().numbers_of("widens =")
    assert "Passed" in repr(check("counts.risky-line", line))


def test_the_model_of_a_million_cells_has_44_chunks():
    assert ascend_steps(1_000_000, 100, np.inf) == (4_400 + 100, 1_000_000 + 100)
