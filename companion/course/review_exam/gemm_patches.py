"""The exam's patches to the matrix product."""

import math
from collections import Counter
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from companion.course.review_exam.patch import (
    Claim,
    Expected,
    Field,
    Patch,
    Rig,
    Run,
    is_number,
    whole,
)
from companion.kernels import arguments
from companion.kernels import gemm as package
from companion.kernels.arguments import Array
from companion.kernels.gemm import eigen, history
from companion.kernels.gemm.backend import Backend
from companion.kernels.gemm.cpu import Cpu
from companion.kernels.gemm.eigen import leading_dimension

LONGEST_SIDE, LARGEST_NUMBER = 512, 100
MOVED, TEMPORARY = "bytes moved", "bytes of temporaries"


class _CountingCpu(Cpu):
    def __init__(self) -> None:
        self.counts = Counter({MOVED: 0, TEMPORARY: 0})

    def empty(self, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        self.counts[TEMPORARY] += math.prod(shape) * dtype.itemsize
        return super().empty(shape, dtype)

    def copy(self, source: Array, target: Array) -> None:
        self.counts[MOVED] += source.nbytes + target.nbytes
        super().copy(source, target)

    def blend(self, source: Array, target: Array, alpha: float, beta: float) -> None:
        self.counts[MOVED] += source.nbytes + 2 * target.nbytes
        super().blend(source, target, alpha, beta)

    def multiply(self, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
        self.counts[MOVED] += a.nbytes + b.nbytes + c.nbytes * (2 if beta else 1)
        super().multiply(a, b, c, alpha, beta)


def _arrays(m: int, n: int, k: int, ldc: int, old_c: float | None) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    a, b, buffer = (rng.uniform(1, 2, x).astype(np.float32) for x in [(m, k), (k, n), (m, ldc)])
    if old_c is not None:
        buffer[:, :n] = old_c
    return [a, b, buffer]


def _run(strategy: str, alpha: float, beta: float, **sizes: Any) -> Run:
    a, b, buffer = _arrays(**sizes)
    with mock.patch.object(package, "_CPU", _CountingCpu()) as device:
        package.gemm(a, b, buffer[:, : b.shape[1]], alpha=alpha, beta=beta, strategy=strategy)
    return Run(buffer, device.counts)


def _expect(alpha: float, beta: float, **sizes: Any) -> Expected:
    a, b, buffer = (x.astype(np.float64) for x in _arrays(**sizes))
    c, tolerance = buffer[:, : b.shape[1]], np.zeros_like(buffer)
    product, kept = alpha * (a @ b), beta * c if beta else np.zeros_like(c)
    c[:], tolerance[:, : b.shape[1]] = product + kept, 1e-4 * (abs(product) + abs(kept))
    return Expected(buffer, tolerance)


def _objection(n: int, ldc: int, **others: Any) -> str | None:
    return f"`ldc` is {ldc}; it must be at least `n`, or C's rows overlap." if ldc < n else None


def _is_fill(value: Any) -> bool:
    is_special = isinstance(value, float | np.floating) and not np.isfinite(value)
    return value is None or is_special or is_number(value, LARGEST_NUMBER)


def _rig(strategy: str) -> Rig:
    number = f"a number from -{LARGEST_NUMBER} to {LARGEST_NUMBER}"
    is_scale = partial(is_number, most=LARGEST_NUMBER)
    return Rig(
        "Strided GEMM",
        f'One call of `gemm`, in float32, with `strategy="{strategy}"`. The whole buffer is '
        "checked, gaps included. To count bytes, we assume that each product, copy or scaled "
        "addition moves all of its operands once.",
        {
            "m": whole("Rows of C", 1, LONGEST_SIDE),
            "n": whole("Columns of C", 1, LONGEST_SIDE),
            "k": whole("Columns of A, and rows of B", 1, LONGEST_SIDE),
            "ldc": whole("C's row stride", 1, 2 * LONGEST_SIDE),
            "alpha": Field("Scales A·B", number, is_scale, 1),
            "beta": Field("Scales the old C", number, is_scale, 0),
            "old_c": Field(
                "Fills C beforehand", f"{number}, NaN, or None for irregular values", _is_fill, None
            ),
        },
        partial(_run, strategy),
        _expect,
        _objection,
    )


def _compute(
    run: Any, device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float
) -> None:
    if not c.size:
        return
    if alpha == 0 and beta in (0, 1):
        return  # nothing to add, and nothing to scale
    if alpha == 0 or not a.size:  # no product: not even a NaN in A, B or alpha may reach C
        a, b, alpha = a[:, :0], b[:0, :], alpha if math.isfinite(alpha) else 0.0
    if arguments.overlap(a, c):
        a = arguments.copy_of(device, a)
    if arguments.overlap(b, c):
        b = arguments.copy_of(device, b)
    run(device, a, b, c, alpha, beta)


QUICK_RETURN = Patch(
    name="quick-return",
    title="Return early when alpha is 0",
    rig=_rig("tuned"),
    old=package._compute,
    new=_compute,
    applied=lambda: mock.patch.object(package, "_compute", _compute),
    description="Our models switch a branch off by setting alpha to 0, and we still make a whole "
    "pass over C for it. Only a beta that really scales C needs that pass, so I return before it "
    "in the two common cases.",
    background="`gemm` calls this function once it has checked its arguments. `run` is the "
    "kernel, which follows the rules of BLAS.",
    context=[package.tuned],
    tests=[
        {"m": 3, "n": 5, "k": 7, "ldc": 8, "alpha": 0, "beta": 1},
        {"m": 3, "n": 5, "k": 7, "ldc": 8, "alpha": 0, "beta": 0.5},
        {"m": 3, "n": 5, "k": 7, "ldc": 8, "alpha": 0, "beta": 0, "old_c": 0},
        {"m": 3, "n": 5, "k": 7, "ldc": 8, "alpha": 2, "beta": 0, "old_c": math.nan},
    ],
    claim=Claim(
        "alpha is 0 and beta is 1",
        lambda case: (case["alpha"], case["beta"]) == (0, 1),
        MOVED,
        math.inf,
        {"m": 256, "n": 256, "k": 64, "ldc": 384, "alpha": 0, "beta": 1},
    ),
)


class Slice(eigen.Slice):
    def assign(self, a: Array, b: Array) -> None:
        # A product can be written in place only into unbroken memory.
        if leading_dimension(self.c) == self.c.shape[1]:
            super().assign(a, b)
        else:
            for i in range(len(a)):  # one row has no gap in it
                self.device.multiply(a[i : i + 1], b, self.c[i : i + 1], 1, 0)


ROW_BY_ROW = Patch(
    name="row-by-row",
    title="Write a strided C with no temporary",
    rig=_rig("merged"),
    old=eigen.Slice.assign,
    new=Slice.assign,
    applied=lambda: mock.patch.object(history, "Slice", Slice),
    description="The merged code still sends a strided C through an M×N temporary, which hurts "
    "most when K is small. But each row of C is unbroken memory, so the product can be written "
    "straight into it.",
    background="`merged` calls this for a strided C, when alpha is 1 and beta is 0. "
    "`multiply(a, b, c, alpha, beta)` is one call of the product kernel.",
    context=[eigen.Dense.temporary_product],
    tests=[
        {"m": 2, "n": 5, "k": 3, "ldc": 8},
        {"m": 7, "n": 9, "k": 2, "ldc": 11, "old_c": math.nan},
        {"m": 5, "n": 6, "k": 33, "ldc": 6},
        {"m": 5, "n": 6, "k": 33, "ldc": 9, "alpha": 2, "beta": 0.5},
    ],
    claim=Claim(
        "alpha is 1 and beta is 0",
        lambda case: (case["alpha"], case["beta"]) == (1, 0),
        TEMPORARY,
        math.inf,
        {"m": 512, "n": 512, "k": 2, "ldc": 576},
    ),
)
