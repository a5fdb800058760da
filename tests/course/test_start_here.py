"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import pytest

from companion.course import check
from companion.course.feedback import Status
from companion.course.start_here.grading import grade_floor
from companion.course.start_here.threads import NO_THREAD, PAST_THE_END, WORKING, lanes_of
from tests.course.answers import edited

SCALE_AND_ADD = """
    def answer(a, x, y):
        i = cuda.grid(1)
        if i >= x.size:
            return
        y[i] = x[i] * a + y[i]
"""
DIFFERENCES = """
    def answer(x, out):
        tile = cuda.shared.array(9, np.float64)
        t, i, last = cuda.threadIdx.x, cuda.grid(1), len(x) - 1
        if i <= last:
            tile[t] = x[i]
        if t == 0:
            tile[8] = x[min(i + 8, last)]
        cuda.syncthreads()
        if i < last:
            out[i] = tile[t + 1] - tile[t]
"""


@pytest.mark.parametrize(
    ("floor", "reply"),
    [
        (lambda f, b, p, w: f / p if f / b > p / w else b / w, "Passed"),
        (lambda f, b, p, w: f / p + b / w, "adds the two times"),
        (lambda f, b, p, w: min(f / p, b / w), "not done yet"),
        (lambda f, b, p, w: b / w, "only the bytes"),
        (lambda f, b, p, w: max(f // p, b // w), "rounds the time down"),
        (lambda f, b, p, w: max(p / f, w / b), "Turn both over"),
        (lambda f, b, p, w: None, "one number is needed"),
    ],
)
def test_floor(floor, reply):
    assert reply in repr(grade_floor(floor))


def test_other_right_kernels_pass():
    assert check("start.first-kernel", edited(SCALE_AND_ADD)).status is Status.PASSED
    assert check("start.shared-memory", edited(DIFFERENCES)).status is Status.PASSED


@pytest.mark.parametrize(
    ("change", "diagnosis"),
    [
        (("i >= x.size", "i > x.size"), "in thread 1 of block 1. A GPU would not tell you"),
        (("cuda.grid(1)", "cuda.threadIdx.x"), "starts from 0 in every block"),
        (("cuda.grid(1)", "cuda.blockIdx.x * 4 + cuda.threadIdx.x"), "blocks of 32"),
        (("y[i] = x", "for i in range(len(x)): y[i] = x"), "needs no loop"),
        (("y[i] = x", "z = x"), "Nothing was stored"),
        ((" + y[i]", " + y[i]; return y"), "cannot return a value"),
        (("x[i] * a", "x[i] * b"), "is not defined` in thread 0 of block 0"),
        (("cuda.grid(1)", "cuda.blockIdx * cuda.blockDim"), "write `cuda.blockIdx.x`"),
        (("x[i] * a", "x * a"), "whole array"),
        ((" + y[i]", ""), "that is there"),
    ],
)
def test_wrong_first_kernels(change, diagnosis):
    feedback = check("start.first-kernel", edited(SCALE_AND_ADD, change))
    assert feedback.status is Status.NOT_YET
    assert diagnosis in feedback.message


@pytest.mark.parametrize(
    ("change", "diagnosis"),
    [
        (("cuda.syncthreads()", "pass"), "syncthreads"),
        (("cuda.syncthreads()", "if i <= last: cuda.syncthreads()"), "thread 5 of block 1 skips"),
        (("tile[t] = x[i]", "tile[i] = x[i]"), "with `t`, not `i`"),
        (("if i <= last", "if i < last"), "last value of `x`"),
        (("t == 0", "False"), "Who fills the last slot?"),
        (("min(i + 8, last)", "i + 8"), "reached outside an array"),
        (("tile[t + 1] - tile[t]", "tile[t] - tile[t + 1]"), "sign"),
        (("tile[t + 1] - tile[t]", "x[i + 1] - tile[t]"), "over budget"),
        (("i < last", "i < last - 1"), "No thread stored it"),
    ],
)
def test_wrong_differences(change, diagnosis):
    feedback = check("start.shared-memory", edited(DIFFERENCES, change))
    assert feedback.status is Status.NOT_YET
    assert diagnosis in feedback.message


def test_lanes_of_a_launch():
    lanes = lanes_of(length=40, threads=33)
    counts = [(lanes == state).sum() for state in (WORKING, PAST_THE_END, NO_THREAD)]
    assert (lanes.shape, counts) == ((2, 2, 32), [40, 26, 62])
