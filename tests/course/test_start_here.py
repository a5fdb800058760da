"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import numpy as np
import pytest

from companion.course import check, race
from companion.course.feedback import Status
from companion.course.measure import benchmark
from companion.course.start_here.grading import grade_differences, grade_floor, grade_scale_and_add
from companion.course.start_here.threads import NO_THREAD, PAST_THE_END, WORKING, lanes_of
from companion.hardware.cuda import CAN_COMPILE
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
        (lambda f, b, p, w: np.where(f / p > b / w, f / p, b / w), "Passed"),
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
        (("i >= x.size", "i > x.size"), "Thread 1 of block 1 indexes `x` with 5"),
        (("cuda.grid(1)", "cuda.grid(1) - 1"), "indexes `x` with -1"),
        (("cuda.grid(1)", "cuda.threadIdx.x"), "starts from 0 in every block"),
        (("cuda.grid(1)", "cuda.blockIdx.x * 4 + cuda.threadIdx.x"), "assumes blocks of 4"),
        (("y[i] = x", "for i in range(len(x)): y[i] = x"), "Look at the index"),
        (("y[i] = x[i] * a", "x[i] *= a; y[i] = x[i]"), "changed `x`"),
        (("y[i] = x", "for i in range(len(x) * (i == 0)): y[i] = x"), "from one thread"),
        (("y[i] = x", "z = x"), "stores nothing"),
        (("y[i] = x", "while True: z = x"), "seems not to end"),
        ((" + y[i]", " + y[i]; return y"), "cannot return a value"),
        (("x[i] * a", "x[i] * b"), "is not defined` in thread 0 of block 0"),
        (("cuda.grid(1)", "cuda.blockIdx * cuda.blockDim"), "write 'cuda.blockIdx.x'"),
        (("x[i] * a", "x * a"), "all of 'x'"),
        ((" + y[i]", ""), "Add to what is there"),
    ],
)
def test_wrong_first_kernels(change, diagnosis):
    feedback = grade_scale_and_add(edited(SCALE_AND_ADD, change))
    assert feedback.status is Status.NOT_YET
    assert diagnosis in feedback.message


@pytest.mark.parametrize(
    ("change", "diagnosis"),
    [
        (("cuda.syncthreads()", "pass"), "has a race"),
        (("cuda.syncthreads()", "tile[t + 1] = x[min(i + 1, last)] + 1"), "has a race"),
        (("cuda.syncthreads()", "if i <= last: cuda.syncthreads()"), "thread 5 of block 1"),
        (("cuda.syncthreads()", "cuda.syncthreads() if t else cuda.syncthreads()"), "a barrier"),
        (("tile[t] = x[i]", "tile[i] = x[i]"), "indexes `tile` with 9"),
        (("tile[t + 1] - tile[t]", "tile[t] - tile[t - 1]"), "indexes `tile` with -1"),
        (("if i <= last", "if i < last"), "`tile[7]` at line 11, which was never given"),
        (("t == 0", "False"), "`tile[8]` at line 11, which was never given"),
        (("min(i + 8, last)", "i + 8"), "Line 8 is `tile[8] = x[i + 8]`"),
        (("tile[t + 1] - tile[t]", "tile[t] - tile[t + 1]"), "wrong way round"),
        (("tile[t + 1] - tile[t]", "x[i + 1] - tile[t]"), "over budget"),
        (("i < last", "i < last - 1"), "stops one short"),
        (
            ("out[i] = t", "for i in range(last * (i == 0)): out[i] = x[i + 1] - x[i] # "),
            "one thread",
        ),
        (("array(9,", "array(cuda.blockDim.x + 1,"), "must be a constant"),
    ],
)
def test_wrong_differences(change, diagnosis):
    feedback = grade_differences(edited(DIFFERENCES, change))
    assert feedback.status is Status.NOT_YET
    assert diagnosis in feedback.message


@pytest.mark.parametrize(
    "loads",
    [
        "tile[t] = x[min(i, last)]; tile[t + 1] = x[min(i + 1, last)]",
        "for j in range(9 * (t == 0)): tile[j] = x[min(i + j, last)]",
    ],
)
def test_a_tile_needs_its_barrier_whoever_fills_it(loads):
    changes = ("if i <= last:", "if True:"), ("tile[t] = x[i]", loads), ("t == 0:", "False:")
    feedback = grade_differences(edited(DIFFERENCES, *changes, ("cuda.syncthreads()", "pass")))
    assert feedback.status is Status.NOT_YET


@pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")
def test_what_no_gpu_can_run_does_not_pass():
    feedback = grade_scale_and_add(
        edited(SCALE_AND_ADD, ("x[i] * a", "sum(x[i] for _ in 'a') * a"))
    )
    assert "right as Python" in feedback.message
    assert "does not compile" in feedback.message


def test_threads_that_exit_before_the_barrier_pass_with_a_warning():
    early = edited(DIFFERENCES, ("if i <= last:", "if i > last: return\n    if True:"))
    assert "exit before the barrier" in grade_differences(early).message
    assert "exit before" not in grade_differences(edited(DIFFERENCES)).message


def test_lanes_of_a_launch():
    lanes = lanes_of(length=40, threads=33)
    counts = [(lanes == state).sum() for state in (WORKING, PAST_THE_END, NO_THREAD)]
    assert (lanes.shape, counts) == ((2, 2, 32), [40, 26, 62])


@pytest.mark.parametrize("time_them", [benchmark, race], ids=["benchmark", "race"])
def test_a_benchmark_compares_with_the_first_under_either_name(time_them):
    assert "against “old”" in repr(time_them({"old": list, "new": dict}))
    with pytest.raises(TypeError, match="put `lambda:` before the call"):
        time_them({"a result": 3})
