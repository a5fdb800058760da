"""The counts, against those that `record.py` took from Nsight Compute."""

import json
from dataclasses import astuple
from functools import cache
from pathlib import Path

import pytest

from companion.emulator.occupancy import Residency
from tests.emulator import launches

RECORDED = json.loads((Path(__file__).with_name("recorded") / "counts.json").read_bytes())


def test_sectors_and_wavefronts_equal_nsight_computes(cpp):
    kernel_for, counts = cache(lambda name: cpp(launches.SOURCE, name)), {}
    for name, (kernel, grid, block, arguments) in launches.launches().items():
        run = kernel_for(kernel)[grid, block](*arguments)
        assert run.findings == []
        counts[name] = list(astuple(run.counts)[1:])
    assert counts | {"device": RECORDED["device"]} == RECORDED


def test_instructions_are_counted_for_each_warp_that_runs_them():
    from companion.emulator import load

    kernel = load("""
        .version 7.0
        .target sm_80
        .entry k() {
          .reg .b32 %t; .reg .pred %p;
          mov.u32 %t, %tid.x;
          setp.ge.u32 %p, %t, 33;
          @%p bra END;
          add.u32 %t, %t, 1;
        END:
          ret;
        }""")
    assert kernel[5, 100]().counts.instructions == 5 * (4 * 4 + 2)


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "occupancy"),
    [
        (256, 32, 0, 1),
        (256, 33, 0, 0.75),
        (32, 16, 0, 0.5),
        (128, 255, 0, 0.125),
        (256, 32, 48 << 10, 0.375),
        (1024, 65, 0, 0),
    ],
)
def test_occupancy(threads, registers, shared_bytes, occupancy):
    assert Residency.of(threads, registers, shared_bytes).occupancy == occupancy


def test_registers_come_from_the_assembler(cpp):
    source = """
        template <int N> __global__ void keep(float* x, int n) {
          float sums[N] = {};
          for (int i = 0; i < n; i++)
            #pragma unroll
            for (int j = 0; j < N; j++) sums[j] += x[i] * x[n + j];
          #pragma unroll
          for (int j = 0; j < N; j++) x[j] = sums[j];
        }"""
    few, many = cpp(source, "keep<1>"), cpp(source, "keep<80>")
    assert few.registers <= 32 < 80 < many.registers
    assert few.occupancy(256) == 1 and many.occupancy(256) <= 0.25
