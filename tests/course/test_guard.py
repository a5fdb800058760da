"""Nothing that a learner's function does can hurt the notebook."""

import ctypes
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pytest

from companion.course import check, guard
from companion.course.feedback import Status


def spins(*args):
    while True:
        print("round and round")


def hoards(*args):
    hoard = []
    while True:
        hoard.append(b"x" * 10_000_000 + b"y")


def reads_nowhere(*args):
    return ctypes.string_at(8)


def exits(*args):
    sys.exit(3)


def asks(*args):
    return input()


def writes_markup(*args):
    print("<script>printed</script>")
    raise KeyError("<img src=x>")


@numba.njit
def strays(*args):
    np.zeros(3)[10**9] = 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (hoards, "1 GB of memory"),
        (reads_nowhere, "crashed its process"),
        (exits, "`SystemExit: 3` at line"),
        (asks, "EOFError"),
        (strays, "`np.zeros(3)[10**9] = 1`"),
    ],
)
def test_a_mishap_becomes_feedback(function, cause, monkeypatch):
    monkeypatch.setattr(guard, "_forks", False)
    feedback = check("start.floor", function)
    assert feedback.status is Status.NOT_YET
    assert cause in feedback.message


def test_an_endless_loop_is_stopped_and_located(monkeypatch):
    monkeypatch.setattr(guard, "TIME_LIMIT_S", 1)
    feedback = check("gemm.strided-store", spins)
    assert "M=2, N=3" in feedback.message
    assert "still running after 1 s, and was stopped at line" in feedback.message
    assert feedback.printed == "round and round\n" * 5 + "[cut]\n"


def test_waiting_counts_less_than_running_but_is_stopped_too(monkeypatch):
    """To the guard, a wait for a core on a busy machine is the same as a sleep."""
    monkeypatch.setattr(guard, "TIME_LIMIT_S", 1)
    assert guard.guarded(time.sleep, 1.5).problem is None
    monkeypatch.setattr(guard, "TIME_LIMIT_S", 0.1)
    assert "still running" in guard.guarded(time.sleep, 999).problem


def test_memory_is_counted_in_the_processes_that_the_child_starts(monkeypatch):
    """As on Windows, where the child is only a launcher."""
    monkeypatch.setattr(guard, "TIME_LIMIT_S", 90)  # a busy machine is slow to fill a gigabyte
    code = "import time; hoard = b'x' * (1 << 30); time.sleep(60)"
    outcome = guard.guarded(subprocess.run, [sys.executable, "-c", code])
    assert "1 GB of memory" in outcome.problem


def test_only_a_stub_is_not_attempted():
    def stub(*args):
        flops = args[0]  # noqa: F841
        raise NotImplementedError

    def half_written(flops, bytes_moved, flops_per_s, bytes_per_s):
        if flops > bytes_moved:
            return flops / flops_per_s
        raise NotImplementedError

    assert check("start.floor", stub).status is Status.NOT_ATTEMPTED
    assert "raised `NotImplementedError` at line" in check("start.floor", half_written).message


def test_compiling_is_not_taken_for_an_endless_loop(monkeypatch):
    def compiles_for(seconds):
        def stuck():
            pass

        numba.extending.overload(stuck)(lambda: time.sleep(seconds) or (lambda: None))
        numba.njit(lambda: stuck())()
        return "finished"

    monkeypatch.setattr(guard, "TIME_LIMIT_S", 0.5)
    assert guard.guarded(compiles_for, 3).value == "finished"
    monkeypatch.setattr(guard, "PREPARING_LIMIT_S", 0.5)
    assert "still compiling" in guard.guarded(compiles_for, 999).problem


def test_an_operation_that_never_lets_python_run_is_stopped_too(monkeypatch):
    monkeypatch.setattr(guard, "TIME_LIMIT_S", 0.1)
    assert "one very long operation" in check("start.floor", lambda *_: sum(range(10**15))).message


def test_the_learners_text_stays_text():
    page = check("start.floor", writes_markup)._repr_html_()
    assert "&lt;script&gt;printed" in page
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page
    assert "<script" not in page


def test_a_variable_that_cannot_be_copied_is_explained():
    lock = threading.Lock()
    assert "cannot be copied" in check("start.floor", lambda *args: lock).message
