"""Grading lesson 00's functions."""

import math
from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.launches import Accesses, kernel_fault, launch
from companion.course.specification import Fault, Function, Specification, as_number
from companion.hardware.cuda import cuda

TILE_THREADS = 8


class Work(NamedTuple):
    flops: float
    bytes_moved: float
    flops_per_s: float
    bytes_per_s: float

    def __str__(self) -> str:
        return f"`floor_seconds({', '.join(f'{value:g}' for value in self)})`"


def _floor(combine: Function) -> Function:
    return lambda flops, moved, peak, bandwidth: combine(flops / peak, moved / bandwidth)


FLOOR = Specification(
    [
        Work(60, 80, 30, 10),
        Work(900, 50, 40, 20),
        Work(7e9, 3e8, 9e10, 2e9),
        Work(3e4, 8, 7e9, 5e9),
    ],
    lambda floor_seconds, work: as_number(floor_seconds(*work)),
    _floor(max),
    {
        _floor(np.add): "adds the two times. They overlap: a processor computes while data moves.",
        _floor(min): "takes the shorter time. The other job is not done yet.",
        _floor(
            lambda compute_s, memory_s: compute_s
        ): "times only the arithmetic. Bytes take time too.",
        _floor(lambda compute_s, memory_s: memory_s): "times only the bytes. FLOPs take time too.",
        _floor(lambda *times: max(times) // 1): "rounds the time down, as `//` does. Use `/`.",
        _floor(lambda *times: 1 / min(times)): "divides each rate by its amount. Turn both over.",
    },
)


def grade_floor(floor_seconds: Function) -> Feedback:
    if fault := FLOOR.fault(floor_seconds):
        return not_yet(fault)
    return passed("The slower of the two jobs sets the floor, and the other hides behind it.")


class Launch(NamedTuple):
    length: int
    threads: int

    def __str__(self) -> str:
        return f"{self.length} values, in blocks of {self.threads} threads"

    @property
    def blocks(self) -> int:
        return math.ceil(self.length / self.threads)

    def values(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).permutation(np.arange(11, 99))[: self.length] / 4


def _run(kernel: Any, case: Launch, *args: Any) -> Accesses:
    """The last two arguments are `x` and the result."""
    accesses = launch(kernel, case.blocks, case.threads, *args)
    if accesses.count("write", argument=-2):
        raise Fault("changed `x`, which is an input that the caller may need again")
    if max(accesses.count("write", argument=-1).values(), default=0) > 1:
        raise Fault(
            "stored several values from one thread. The launch is the loop: each stores one"
        )
    return accesses


def _scaled_and_added(kernel: Any, case: Launch) -> np.ndarray:
    _run(kernel, case, 1.5, case.values(1), y := case.values(2))
    return y


def _scale_and_add(
    index: Function = lambda block, size, thread: block * size + thread,
    result: Function = lambda a, x, y: a * x + y,
    left_out: int = 0,
) -> Function:
    def kernel(a: Any, x: Any, y: Any) -> None:
        i = index(cuda.blockIdx.x, cuda.blockDim.x, cuda.threadIdx.x)
        if i < len(y) - left_out:
            y[i] = result(a, x[i], y[i])

    return kernel


SCALE_AND_ADD = Specification(
    [Launch(4, 4), Launch(8, 4), Launch(5, 4), Launch(45, 32)],
    _scaled_and_added,
    _scale_and_add(),
    {
        lambda a, x, y: None: "stores nothing. Assign to `y[i]`.",
        _scale_and_add(index=lambda block, size, thread: thread): "takes `threadIdx.x` for the "
        "index. That starts from 0 in every block, so skip the earlier blocks' values.",
        _scale_and_add(index=lambda block, size, thread: block): "takes `blockIdx.x` for the "
        "index. All of a block's threads share that number; `threadIdx.x` tells them apart.",
        _scale_and_add(index=lambda block, size, thread: block + thread): "adds the block's number "
        "to the thread's. Each earlier block has taken `blockDim.x` values, not one.",
        _scale_and_add(index=lambda block, size, thread: block * 4 + thread): "assumes blocks of 4 "
        "threads. Ask `cuda.blockDim.x`.",
        _scale_and_add(left_out=1): "stops one short, so that its guard turns away the last value.",
        _scale_and_add(result=lambda a, x, y: a * x): "replaces `y[i]`. Add to what is there.",
        _scale_and_add(result=lambda a, x, y: x + y): "never multiplies by `a`.",
    },
    "y[{}]",
)


def grade_scale_and_add(kernel: Any) -> Feedback:
    if fault := kernel_fault(SCALE_AND_ADD, kernel):
        return not_yet(fault)
    return passed("One thread for each value, and those past the end do nothing.")


def _run_differences(kernel: Any, case: Launch) -> tuple[np.ndarray, Accesses]:
    out = np.full(case.length - 1, np.nan)
    return out, _run(kernel, case, case.values(3), out)


def _differences(bug: str = "") -> Function:
    def kernel(x: Any, out: Any) -> None:
        tile = cuda.shared.array(9, np.float64)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        if i < len(x):
            tile[t] = x[t if bug == "thread's index" else i]
        if t == TILE_THREADS - 1 and i + 1 < len(x):
            tile[t + 1] = x[i + 1]
        cuda.syncthreads()
        if i < len(out) - (bug == "stops short"):
            out[i] = (tile[t + 1] - tile[t]) * (-1 if bug == "sign" else 1)

    return kernel


DIFFERENCES = Specification(
    [Launch(length, TILE_THREADS) for length in (8, 13, 9, 10, 17, 27)],
    lambda kernel, case: _run_differences(kernel, case)[0],
    _differences(),
    {
        lambda x, out: None: "stores nothing. Assign to `out[i]`.",
        _differences("sign"): "subtracts the wrong way round. It is the next value minus this one.",
        _differences("thread's index"): "loads `x[t]`, so that every block gets the first values. "
        "`t` is a place in the tile, and `i` is a place in `x`.",
        _differences("stops short"): "stops one short, so that the last of `out` is never stored.",
    },
    "out[{}]",
)


def grade_differences(kernel: Any) -> Feedback:
    if fault := kernel_fault(DIFFERENCES, kernel):
        return not_yet(fault)
    remark = ""
    for case in DIFFERENCES.cases:
        accesses = _run_differences(kernel, case)[1]
        if 0 < len(accesses.at_barriers()) < case.blocks * case.threads:
            remark = (
                "\nSome of your threads exit before the barrier. Today's NVIDIA GPUs do not wait "
                "for those, but any work added after your `if` would bring a hang."
            )
        loads, budget = accesses.count("read", argument=0).total(), case.length + case.blocks
        if loads > budget:
            return not_yet(
                f"Right values, over budget: {loads} loads from `x` with {case}, where "
                f"{budget} are allowed. Read both operands from the shared tile."
            )
    return passed(
        "Each value is loaded once and used twice: nearly half the loads, for one barrier." + remark
    )
