"""The benchmark cases of the emulator, with every check on. None of these is a GPU's time."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from companion.bench.rig import Case, Rig, Suite
from companion.emulator import load
from companion.hardware.cuda import CAN_COMPILE, cuda
from companion.hardware.numba_ptx import internals

THREADS, SECOND_US = 256, 1e6
IN_CPP = """
__global__ void block_sum(const float* x, float* totals) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tile[threadIdx.x] += tile[threadIdx.x + half];
  }
  if (threadIdx.x == 0) totals[blockIdx.x] = tile[0];
}
"""


def in_numba(x: Any, totals: Any) -> None:
    tile, t, half = cuda.shared.array(THREADS, np.float32), cuda.threadIdx.x, THREADS // 2
    tile[t] = x[cuda.grid(1)]
    while half > 0:
        cuda.syncthreads()
        if t < half:
            tile[t] += tile[t + half]
        half //= 2
    if t == 0:
        totals[cuda.blockIdx.x] = tile[0]


class BlockSum:
    def __init__(self, kernel: Any, blocks: int) -> None:
        self.x = np.random.default_rng(0).random(blocks * THREADS, np.float32)
        self.totals = np.empty(blocks, np.float32)
        self.kernel = kernel

    def __call__(self) -> Any:
        return self.kernel[len(self.totals), THREADS](self.x, self.totals)

    def is_right(self) -> bool:
        self.totals[:] = np.nan
        findings = getattr(self(), "findings", [])
        want = self.x.reshape(-1, THREADS).sum(axis=1, dtype=np.float64)
        return not findings and np.allclose(self.totals, want, rtol=1e-5)


def _case(sums: dict[str, BlockSum], **goal: Any) -> Case:
    x = sums["tuned"].x
    return Case({**sums}, lambda name: sums[name].is_right(), x.size, x.nbytes, **goal)


def _large(_: Rig) -> Case:
    return _case({"tuned": BlockSum(load(IN_CPP), 4096)}, limit_us=SECOND_US)


def _against_numba(_: Rig) -> Case:
    simulated = internals("simulator.kernel").FakeCUDAKernel(in_numba, device=False)
    sums = {"tuned": BlockSum(load(in_numba), 16), "numba's simulator": BlockSum(simulated, 16)}
    return _case(sums, target=200, against="numba's simulator", most_rounds=7)


def _ten_times(_: Rig) -> Case:
    kernel, baseline = load(IN_CPP), "a tenth of it, 12 times"
    small, large = BlockSum(kernel, 400), BlockSum(kernel, 4000)
    calls: dict[str, Any] = {"tuned": large, baseline: lambda: [small() for _ in range(12)]}
    checks = {"tuned": large.is_right, baseline: small.is_right}
    return Case(calls, lambda name: checks[name](), large.x.size, large.x.nbytes, 1, baseline)


def _loading(_: Rig) -> Case:
    texts = (f"{IN_CPP}// {number}" for number in itertools.count())  # new to every cache

    def is_right(_: str) -> bool:
        return BlockSum(load(next(texts)), 2).is_right()

    return Case({"tuned": partial(next, map(load, texts))}, is_right, 0, 0, limit_us=SECOND_US)


def suite(device: str) -> Suite:
    cases: Suite = {
        "block sum of 2²⁰ values": _large,
        "block sum of 4,096 values": _against_numba,
        "a grid of 4,000 blocks": _ten_times,
        "loading it from C++": _loading,
    }
    return cases if device == "cpu" and CAN_COMPILE else {}
