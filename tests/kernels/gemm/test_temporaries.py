"""How many M×N temporaries each strategy allocates. The fact that lesson 01 rests on."""

import tracemalloc

import numpy as np
import pytest

from companion import gemm

SIDE = 1500


def temporaries(a, b, out, **options):
    gemm(a, b, out, **options)  # compiling allocates too
    tracemalloc.start()
    gemm(a, b, out, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / out.nbytes


@pytest.fixture(autouse=True)
def one_thread():
    import numba

    threads = numba.get_num_threads()
    numba.set_num_threads(1)  # each thread packs into a few megabytes of its own
    yield
    numba.set_num_threads(threads)


@pytest.mark.parametrize(
    ("strategy", "gap", "beta", "count"),
    [
        *[(name, 0, beta, beta) for name in ("before", "slice", "merged") for beta in (0, 1)],
        *[(name, 8, beta, 1) for name in ("slice", "merged") for beta in (0, 1)],
        ("scratch_copy", 8, 0, 1),
        ("scratch_copy", 8, 1, 2),
        *[("tuned", gap, beta, 0) for gap in (0, 8) for beta in (0, 1)],
    ],
)
def test_count(strategy, gap, beta, count):
    a, out = np.ones((SIDE, 4), np.float32), np.zeros((SIDE, SIDE + gap), np.float32)[:, :SIDE]
    assert round(temporaries(a, a.T, out, beta=beta, strategy=strategy)) == count


def test_two_bands_of_one_buffer_need_no_copy():
    buffer = np.zeros((SIDE, 2 * SIDE), np.float32)
    b = np.ones((SIDE, SIDE), np.float32)
    assert temporaries(buffer[:, :SIDE], b, buffer[:, SIDE:]) < 0.5
