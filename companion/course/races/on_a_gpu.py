"""Lesson 08's recording. `companion.course.recording` runs it."""

from functools import partial
from typing import Any

import numpy as np

from companion.course.cells import Cell
from companion.course.races import kernels
from companion.course.races.kernels import BARRIER, GRAND_TOTAL, STAGED, VERSIONS
from companion.course.recording import compiled, times_us, under

LATE = "if (warp == 3) __nanosleep(2000);"
HELD_UP = {name: kernels.with_call_after(BARRIER, LATE, cell) for name, cell in VERSIONS.items()}
SOURCES = [*VERSIONS.values(), *HELD_UP.values(), GRAND_TOTAL.unsolved, STAGED]
RUNS, GROUPS, BLOCKS = 1000, 64, 1000
TIMED_VALUES, TIMED = 1 << 26, [(128, 128), (1024, 1024), (1024, 16384)]  # threads and length


class Problem:
    def __init__(self, threads: int, length: int, groups: int) -> None:
        import cupy

        self.x = 5 + cupy.random.default_rng(0).standard_normal((groups, length), np.float32)
        self.y, self.threads = cupy.empty_like(self.x), threads

    def launch(self, cell: Cell) -> Any:
        (groups, length), kernel = self.x.shape, compiled(cell, f"group_norm<{self.threads}>")
        return partial(kernel, (groups,), (self.threads,), (self.x, self.y, np.int32(length)))

    def wrong_runs(self, cell: Cell, runs: int) -> int:
        import cupy

        launch, want, wrong = self.launch(cell), cupy.array(kernels.reference(self.x.get())), 0
        for _ in range(runs):
            self.y.fill(np.nan)
            launch()
            wrong += not cupy.allclose(self.y, want, atol=1e-3)
        return wrong


def normalise_once(version: str) -> None:
    print("test", "FAILED" if Problem(128, 300, 1).wrong_runs(VERSIONS[version], 1) else "passed")


def total_once() -> None:
    import cupy

    total = cupy.zeros(1, np.float32)
    compiled(GRAND_TOTAL.unsolved)((BLOCKS,), (32,), (cupy.ones(BLOCKS, np.float32), total))
    print(f"the total of {BLOCKS} ones is {total.item():g}")


def _staged_times() -> Any:
    import cupy

    blocks, turns, tile = 4224, 4, 6144
    x = cupy.random.default_rng(0).random((blocks * turns, tile), np.float32)
    y, launches = cupy.empty_like(x), {}
    for name, buffers in ("barrier", 1), ("second buffer", 2):
        kernel = compiled(STAGED, f"staged<{buffers}>")
        launches[name] = partial(kernel, (blocks,), (128,), (x, y, np.int32(turns)))
        y.fill(np.nan)
        launches[name]()
        cupy.testing.assert_array_equal(y, x[:, ::-1])
    return times_us(launches)


def record() -> dict[str, Any]:
    tests = {
        f"{groups:,} groups, {threads:,} threads": Problem(threads, length, groups)
        for threads, length, groups in [
            (128, 300, GROUPS),
            (1024, 3000, GROUPS),
            (1024, 1024, 4096),
        ]
    }
    small, times = next(iter(tests.values())), {}
    for threads, length in TIMED:
        problem = Problem(threads, length, TIMED_VALUES // length)
        launches = {name: problem.launch(cell) for name, cell in VERSIONS.items()}
        times[f"{length:,} values, {threads:,} threads"] = times_us(launches)
    racecheck = partial(under, "compute-sanitizer --tool racecheck")
    return {
        "wrong runs": {name: x.wrong_runs(kernels.BEFORE, RUNS) for name, x in tests.items()},
        "wrong runs, held up": {name: small.wrong_runs(x, RUNS) for name, x in HELD_UP.items()},
        "times_us": times,
        "staged times_us": _staged_times(),
        "racecheck, before": racecheck(normalise_once, "before"),
        "racecheck, second buffer": racecheck(normalise_once, "second buffer"),
        "memcheck, before": under("compute-sanitizer", normalise_once, "before"),
        "racecheck, grand total": racecheck(total_once),
    }
