"""Lesson 12's recorder, which `companion.course.recording` runs."""

from functools import cache, partial
from typing import Any

import numpy as np

from companion.course.attention.inputs import QUERIES, Inputs, led_by, level, ordinary
from companion.course.attention.kernels import VERSIONS
from companion.course.memory_traffic.on_a_gpu import without_chatter
from companion.course.recording import compiled, times_us, under
from companion.hardware.limits import WARP
from companion.hardware.timing import Call

SOURCES = list(VERSIONS.values())
LEVEL = [(256, 100), (256, 400), (256, 1000), (256, 4000), (65_536, 1)]  # keys, and their value
LEADS = [8, 14, 16, 18]
ORDINARY_KEYS = [256, 4096, 65_536]
TIMED_KEYS, TIMED_QUERIES = 4096, [65_536, QUERIES]
PROFILED = ["before", "corrected", "float32"]
METRICS = ["launch__registers_per_thread", "smsp__inst_executed.sum"]


@cache
def _kernel(version: str) -> Any:
    return compiled(VERSIONS[version])


class Problem:
    def __init__(self, inputs: Inputs) -> None:
        """It launches nothing, so that a profile holds only the kernels under test."""
        import cupy

        self.inputs, self.words = inputs, [cupy.array(x) for x in inputs.words()]
        self.out = cupy.empty(inputs.q.shape, np.float32)

    def launch(self, version: str) -> Call:
        arguments = *self.words, self.out, np.int32(len(self.inputs.k))
        return partial(_kernel(version), (len(self.inputs.q) // QUERIES,), (WARP,), arguments)

    def result(self, version: str) -> np.ndarray:
        self.out.fill(np.nan)
        self.launch(version)()
        return self.out.get()


def first_results(inputs: Inputs) -> dict[str, str]:
    """As text, because JSON has no infinity."""
    problem = Problem(inputs)
    return {version: str(problem.result(version)[0, 0]) for version in VERSIONS}


def errors(inputs: Inputs) -> dict[str, float]:
    problem = Problem(inputs)
    return {version: inputs.error_of(problem.result(version)) for version in VERSIONS}


def attend_once(version: str, keys: int, value: float) -> None:
    got = Problem(level(keys, value)).result(version)[0, 0]
    print(f"{keys} values of {value} have an average of {got:g}")


def launch_each() -> None:
    problem = Problem(ordinary(TIMED_KEYS, TIMED_QUERIES[0]))
    for version in PROFILED:
        problem.launch(version)()
    problem.out.get()


def _times(queries: int) -> Any:
    problem = Problem(ordinary(TIMED_KEYS, queries))
    return times_us({version: problem.launch(version) for version in VERSIONS})


def record() -> dict[str, Any]:
    ncu = f"ncu --clock-control=none --metrics {','.join(METRICS)}"
    return {
        "level": {f"{keys}, {value}": first_results(level(keys, value)) for keys, value in LEVEL},
        "led": {str(lead): first_results(led_by(lead)) for lead in LEADS},
        "errors": {str(keys): errors(ordinary(keys)) for keys in ORDINARY_KEYS},
        "times_us": {str(queries): _times(queries) for queries in TIMED_QUERIES},
        "memcheck": under("compute-sanitizer", attend_once, "merged", 256, 1000),
        "ncu": without_chatter(under(ncu, launch_each)),
    }
