"""The CPU as a benchmark rig, and the two kernels that find its ceilings."""

import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numba import prange

from companion.bench.results import Ceilings
from companion.bench.rig import importable
from companion.hardware.cpu import compiled, threaded
from companion.hardware.timing import Call, Times, time_on_cpu
from companion.hardware.vector import VECTOR_BYTES, fma, lanes, load, splat, sum_lanes, zeros

READ_BYTES = 384 << 20  # well beyond a laptop's last cache
STREAMS = 4
ROUNDS_OF_ARITHMETIC = 1_000_000
CHAINS = 6


@compiled
def read_memory(streams: np.ndarray) -> float:
    """Reads STREAMS far-apart rows at once, which keeps more requests in flight than one does."""
    total = zeros(streams)
    for j in range(0, streams.shape[1], lanes(streams)):
        first_two = load(streams, (0, j)) + load(streams, (1, j))
        total = total + (first_two + (load(streams, (2, j)) + load(streams, (3, j))))
    return sum_lanes(total)


@compiled
def multiply_and_add(seeds: np.ndarray) -> float:
    """CHAINS independent chains in registers, so that no multiply-add waits for another."""
    x = splat(seeds[0, 0])
    c0, c1, c2 = splat(seeds[0, 1]), splat(seeds[0, 2]), splat(seeds[0, 3])
    c3, c4, c5 = splat(seeds[0, 4]), splat(seeds[0, 5]), splat(seeds[0, 6])
    for _ in range(ROUNDS_OF_ARITHMETIC):
        c0, c1, c2 = fma(x, x, c0), fma(x, x, c1), fma(x, x, c2)
        c3, c4, c5 = fma(x, x, c3), fma(x, x, c4), fma(x, x, c5)
    return sum_lanes(c0 + c1 + c2 + c3 + c4 + c5)


@threaded
def on_each_thread(shares: np.ndarray, reads: bool) -> float:
    total = 0.0
    for thread in prange(len(shares)):
        total += read_memory(shares[thread]) if reads else multiply_and_add(shares[thread])
    return total


class CpuRig:
    """Whoever makes one must have limited every library to `threads` threads."""

    device = "cpu"

    def __init__(self, threads: int, *, with_pytorch: bool = True) -> None:
        self.threads: int | None = threads
        self._threads = threads
        self.peers = {"NumPy": np} | (importable(PyTorch="torch") if with_pytorch else {})

    def name(self) -> str:
        details = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
        return model[1] if model else platform.processor() or platform.machine()

    def put(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def overwrite(self, array: np.ndarray, values: np.ndarray) -> None:
        array[...] = values

    def broadcast(self, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(array, shape)

    def share(self, peer: str, array: np.ndarray) -> Any:
        return self.peers[peer].asarray(array)

    def time_in_turns(self, calls: Mapping[str, Call], rounds: int) -> Times:
        return time_on_cpu(calls, rounds, self._threads)

    def finish(self) -> None:
        pass

    def host_us(self, call: Call) -> None:
        return None

    def ceilings(self) -> Ceilings:
        vectors = READ_BYTES // VECTOR_BYTES // STREAMS // self._threads - 1  # unequal cache sets
        shares = np.ones((self._threads, STREAMS, vectors * VECTOR_BYTES // 4), np.float32)
        calls: dict[str, Call] = {
            "read": lambda: read_memory(shares[0]),
            "compute": lambda: multiply_and_add(shares[0]),
        }
        if self._threads > 1:
            calls["read"] = lambda: on_each_thread(shares, True)
            calls["compute"] = lambda: on_each_thread(shares, False)
        best_s = {name: min(times) / 1e6 for name, times in self.time_in_turns(calls, 9).items()}
        flops = self._threads * ROUNDS_OF_ARITHMETIC * CHAINS * 2 * VECTOR_BYTES // 4
        return Ceilings(self.threads, shares.nbytes / best_s["read"], flops / best_s["compute"])
