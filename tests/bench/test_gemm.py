from dataclasses import replace

import pytest

from companion.bench import gemm
from companion.bench.cpu import CpuRig
from companion.bench.rig import measure

RIG = CpuRig(threads=1)


@pytest.mark.parametrize("column", [3, 22], ids=["in the band", "in the gap"])
def test_one_wrong_value_anywhere_is_seen(column):
    bands = gemm.Bands(RIG, 30, 25, [gemm.Product(20, 7)], beta=1)
    right = bands.ours("tuned")

    def spoiled():
        right()
        bands.buffer[29, column] += 0.1

    assert bands.is_right(right)
    assert not bands.is_right(spoiled)
    assert not bands.is_right(lambda: None)


def test_a_wrong_contender_is_never_timed():
    case = replace(gemm.dense(4, 4, 4, None, RIG), is_right=lambda name: name != "tuned")
    with pytest.raises(RuntimeError, match="tuned gives a wrong result"):
        measure(RIG, "gemm", "tiny", case, rounds=7)
