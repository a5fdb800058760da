"""`simulate` says the same with NVIDIA's compiler and without it."""

import numpy as np
import pytest

from companion.course import cuda, simulate, simulator
from tests.course.answers import edited


@pytest.fixture(params=["compiled", "as Python"], autouse=True)
def route(request, monkeypatch):
    if request.param == "as Python":
        monkeypatch.setattr(simulator, "CAN_COMPILE", False)
    elif not simulator.CAN_COMPILE:
        pytest.skip("NVIDIA has no compiler for this machine")


def test_it_runs_device_functions_and_copies_results_back(capsys):
    @cuda.jit(device=True)
    def doubled(value):
        return 2 * value

    @cuda.jit
    def kernel(x, out):
        out[cuda.grid(1)] = doubled(x[cuda.grid(1)]) + cuda.shfl_xor_sync(-1, cuda.grid(1), 1)

    x, out = np.arange(9216.0), np.zeros(2 * 9216)
    assert simulate(kernel, 36, 256, x, out[::2]) is None
    assert np.array_equal(out[::2], 2 * x + (np.arange(9216) ^ 1))
    assert not out[1::2].any()
    assert capsys.readouterr().out == ""


def test_arguments_may_overlap_and_literals_have_64_bits():
    def kernel(first, second, terms):
        total = 0.0
        for term in terms:
            total += term
        first[0], second[1] = 5, total

    x = np.zeros(4, np.float32)
    simulate(kernel, 1, 1, x[:3], x[:2], np.array([2**24, 1, 1, 1, 1], np.float32))
    assert x.tolist() == [5, 2**24 + 4, 0, 0]


def test_a_stray_index_changes_nothing(capsys):
    def kernel(out):
        out[cuda.grid(1) - 1] = 1

    simulate(kernel, 1, 2, out := np.zeros(3))
    assert "indexes `out` with -1" in capsys.readouterr().out
    assert not out.any()


def test_a_list_is_read_and_a_wrong_count_is_told_once(capsys):
    def kernel(values, out):
        out[0] = values[1]

    simulate(kernel, 1, 1, [3, 4], out := np.zeros(1))
    simulate(kernel, 1, 1, out)
    assert (out[0], capsys.readouterr().out.count("takes 2 argument(s), not 1")) == (4, 1)


def test_a_race_is_told_with_its_line(capsys):
    def histogram(bins):
        bins[cuda.grid(1) % 2] += 1

    simulate(histogram, 1, 64, np.zeros(2))
    said = capsys.readouterr().out
    assert said.startswith("The kernel has a race.")
    assert "is `bins[cuda.grid(1) % 2] += 1`" in said


def test_a_shared_array_cannot_be_sized_at_run_time(capsys):
    def kernel(out):
        tile = cuda.shared.array(cuda.blockDim.x + 1, np.float64)
        tile[0] = out[0] = 1

    simulate(kernel, 1, 1, out := np.zeros(1))
    assert "constant" in capsys.readouterr().out
    assert not out.any()


@pytest.mark.parametrize("check", ["assert i < 2", "if i == 2: raise ValueError"])
def test_a_failed_assert_is_told_and_changes_nothing(capsys, check):
    kernel = edited(f"def answer(out):\n i = cuda.grid(1)\n out[i] = 1\n {check}")
    simulate(kernel, 1, 3, out := np.zeros(3))
    said = capsys.readouterr().out
    assert said.startswith("The kernel did not finish")
    assert "thread 2 of block 0 at line 4" in said
    assert not out.any()


def test_what_only_python_can_run_still_runs(capsys):
    def kernel(out):
        out[0] = sum(i for i in range(4))
        print(f"total: {out[0]:.1f}")

    simulate(kernel, 1, 1, out := np.zeros(1))
    said = capsys.readouterr().out
    assert (out[0], "total: 6.0" in said) == (6, True)
    assert ("A GPU would refuse this" in said) == simulator.CAN_COMPILE


@pytest.mark.parametrize(
    ("blocks", "threads", "message"),
    [(0, 4, "blocks is 0"), (2.5, 4, "blocks is 2.5"), (1, 2048, "1024"), (999, 999, "at most")],
)
def test_an_impossible_launch_is_refused(blocks, threads, message):
    with pytest.raises(ValueError, match=message):
        simulate(lambda: None, blocks, threads)
