"""What our scheduler adds to numba's simulator."""

import numpy as np

from companion.course import cuda, simulate


def shuffle(out):
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    out[thread] = cuda.shfl_down_sync(0xFFFFFFFF, thread, 5)


def test_a_shuffle_stays_within_its_warp():
    out, thread = np.zeros(64, int), np.arange(64)
    simulate(shuffle, 1, (8, 8), out)
    assert (out == np.where(thread % 32 < 27, thread + 5, thread)).all()


def shuffle_in_a_branch(out):
    if cuda.threadIdx.x < 3:
        out[0] = cuda.shfl_down_sync(0xFFFFFFFF, 1, 1)


def test_a_lane_that_skips_a_shuffle_is_named(capsys):
    simulate(shuffle_in_a_branch, 1, 32, np.zeros(1))
    assert "thread 3 of block 0 skips a shuffle" in capsys.readouterr().out
