"""Turning a call into work for the CPU's threads."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.jobs import JobKernel, Work
from companion.hardware.team import in_one_call
from companion.kernels.nn import jobs
from companion.kernels.nn.calls import Call, Kernel, Layout

# The least cost that is worth a thread: some 10 µs if it must be woken, and far less in a team.
COST_OF_WAKING, COST_IN_A_TEAM = 1 << 18, 1 << 13


@cache
def _compiled(kernel: Kernel, function: Callable[..., None]) -> JobKernel:
    unpack, run = jobs.unpacker(kernel, function), inlined(function)

    def run_job(job: Any, first: int, last: int) -> None:
        run(first, last, *unpack(job))

    return JobKernel(run_job)


class Passes:
    """Making one compiles the call. It reads `job` afresh, so its addresses may change."""

    def __init__(self, call: Call, job: np.ndarray, cost_of_a_thread: int = COST_OF_WAKING) -> None:
        passes = call.kernel.on_cpu(call, Layout.of(call))
        self._scratch = np.empty(max(each.scratch_bytes for each in passes), np.uint8)
        scratch = {"scratch": self._scratch.ctypes.data} if self._scratch.size else {}
        self.works = []
        for each in passes:
            for name, address in {**scratch, **each.addresses}.items():
                job[jobs.places_of(call.kernel)[name]] = address
            kernel = _compiled(call.kernel, each.function)
            self.works.append(Work(kernel, job, each.tasks, each.cost // cost_of_a_thread))

    def run(self) -> None:
        for work in self.works:
            work.run()


class SuperKernel:
    """Its jobs run in one call of compiled code, with one fork and join at the most."""

    def __init__(self, calls: list[Call], jobs: list[np.ndarray]) -> None:
        self._passes = [Passes(*each, COST_IN_A_TEAM) for each in zip(calls, jobs, strict=True)]
        self.works = [work for each in self._passes for work in each.works]
        is_worth_waking = (
            sum(x.most_threads for x in self.works) * COST_IN_A_TEAM > 2 * COST_OF_WAKING
        )
        self._run = in_one_call(self.works, is_worth_waking)

    def run(self, *_: Any) -> None:
        self._run()
