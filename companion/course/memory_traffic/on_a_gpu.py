"""Lesson 09's recording. `companion.course.recording` runs it."""

import csv
import re
from functools import cache, partial
from typing import Any

import numpy as np

from companion.course.memory_traffic.kernels import VERSIONS, Shape, grid_and_block
from companion.course.recording import compiled, times_us, under
from companion.hardware.timing import Call, Times

SOURCES = list(VERSIONS.values())
METRICS = {  # under the emulator's name for each
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
_ALSO = {"bytes_read": "dram__bytes_read.sum", "registers": "launch__registers_per_thread"}
SQUARE, LARGE, BATCH, TINY = (
    Shape(1, 64, 64),
    Shape(1, 8192, 8192),
    Shape(64, 1024, 1024),
    Shape(65_000, 4, 4),
)
COUNTED = [SQUARE, Shape(1, 100, 70), Shape(64, 4, 4), LARGE]
TIMED = [LARGE, BATCH, TINY, SQUARE]
TESTED = [Shape(1, 1024, 1024), Shape(3, 4, 256), Shape(5, 10, 10), Shape(8, 64, 64), BATCH]
RUNS = 1000
_NCU = "ncu --clock-control=none"


@cache
def _kernel(version: str) -> Any:
    return compiled(VERSIONS[version])


class Problem:
    def __init__(self, shape: Shape) -> None:
        """It launches nothing, so that a profile holds only the kernels under test."""
        import cupy

        self.shape, self.x = shape, cupy.array(np.random.default_rng(0).random(shape, np.float32))
        self.y = cupy.empty((shape.matrices, shape.cols, shape.rows), np.float32)

    def launch(self, version: str) -> Call:
        arguments = self.x, self.y, *map(np.int32, self.shape)
        return partial(_kernel(version), *grid_and_block(version, self.shape), arguments)

    def wrong_runs(self, version: str, runs: int) -> int:
        launch, want, wrong = self.launch(version), self.x.transpose(0, 2, 1).copy(), 0
        for _ in range(runs):
            self.y.fill(np.nan)
            launch()
            wrong += bool((self.y != want).any())
        return wrong

    def times_us(self) -> Times:
        import cupy
        import torch

        x, y = (torch.as_tensor(array, device="cuda") for array in (self.x, self.y))

        def library() -> None:
            with torch.cuda.stream(torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr)):
                y.copy_(x.transpose(1, 2))

        copy = partial(self.y.data.copy_from_device_async, self.x.data, self.x.nbytes)
        launches = {version: self.launch(version) for version in VERSIONS}
        return times_us(launches | {"PyTorch": library, "plain copy": copy})


def launch_each(shapes: list[tuple[int, int, int]], versions: list[str]) -> None:
    for shape in shapes:
        problem = Problem(Shape(*shape))
        for version in versions:
            problem.launch(version)()
        problem.y.get()


def transpose_once(version: str, shape: tuple[int, int, int]) -> None:
    problem = Problem(Shape(*shape))
    problem.launch(version)()
    is_right = np.array_equal(problem.y.get(), problem.x.get().transpose(0, 2, 1))
    print("test", "passed" if is_right else "FAILED")


def _report(options: str, shape: Shape, versions: list[str]) -> str:
    return without_chatter(under(f"{_NCU} {options}", launch_each, [tuple(shape)], versions))


def without_chatter(printed: str) -> str:
    """Leaves out ncu's progress, its process and its warnings about clocks."""
    return re.sub(r"^(==(PROF|WARNING)==|\[\d+\] | *Warning: ).*\n", "", printed, flags=re.M)


def _counts() -> dict[str, dict[str, dict[str, int]]]:
    metrics = METRICS | _ALSO
    tool = f"{_NCU} --csv --print-units base --metrics {','.join(metrics.values())}"
    printed = under(tool, launch_each, [tuple(shape) for shape in COUNTED], list(VERSIONS))
    rows = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))
    values = {(int(x["ID"]), x["Metric Name"]): x["Metric Value"].replace(",", "") for x in rows}
    return {
        str(shape): {
            version: {
                name: round(float(values[i * len(VERSIONS) + j, metric]))
                for name, metric in metrics.items()
            }
            for j, version in enumerate(VERSIONS)
        }
        for i, shape in enumerate(COUNTED)
    }


def record() -> dict[str, Any]:
    wrong_runs = {}
    for shape in TESTED:
        problem = Problem(shape)
        wrong_runs[str(shape)] = {name: problem.wrong_runs(name, RUNS) for name in VERSIONS}
    counters = f"--metrics {','.join(METRICS.values())}"
    racecheck = partial(under, "compute-sanitizer --tool racecheck", transpose_once)
    return {
        "wrong runs": wrong_runs,
        "times_us": {str(shape): Problem(shape).times_us() for shape in TIMED},
        "counts": _counts(),
        "ncu, counters": _report(counters, SQUARE, ["before", "merged"]),
        "ncu, occupancy": _report("--section Occupancy", LARGE, ["merged"]),
        "racecheck, merged": racecheck("merged", (2, 32, 32)),
        "racecheck, second tile": racecheck("second tile", (8, 32, 32)),
    }
