"""Trying a `strided_gemm(a, b, c, ldc, alpha, beta)`, whose `c` is flat, on one input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from companion.course.tracing import TracedStores


@dataclass(frozen=True, kw_only=True)
class Case:
    """A test input. A and B get irregular values; so does C, unless `old_c` fills it."""

    m: int
    n: int
    k: int
    ldc: int
    alpha: float = 1
    beta: float = 0
    old_c: float | None = None

    def __str__(self) -> str:
        fill = "" if self.old_c is None else f", C full of {self.old_c}"
        shape = f"M={self.m}, N={self.n}, K={self.k}, ldc={self.ldc}"
        return f"{shape}, alpha={self.alpha:g}, beta={self.beta:g}{fill}"


class Trial:
    """The arrays of a case. Unless `padded`, the buffer ends at C's last value, as BLAS allows."""

    def __init__(self, case: Case, *, padded: bool = False) -> None:
        rng = np.random.default_rng([case.m, case.n, case.k])
        self.case = case
        self.a, self.b = (
            rng.uniform(1, 9, shape).round(1) for shape in [(case.m, case.k), (case.k, case.n)]
        )
        self.a.flags.writeable = self.b.flags.writeable = False
        self.offsets = np.arange(case.m)[:, None] * case.ldc + np.arange(case.n)
        length = case.m * case.ldc if padded else self.offsets[-1, -1] + 1
        self.old = rng.uniform(1, 9, length).round(1)
        if case.old_c is not None:
            self.old[self.offsets] = case.old_c
        self.c = TracedStores.of(self.old)

    @property
    def got(self) -> np.ndarray:
        return np.asarray(self.c)

    @property
    def want(self) -> np.ndarray:
        case, want = self.case, self.old.copy()
        kept = case.beta * self.old[self.offsets] if case.beta else 0
        want[self.offsets] = case.alpha * (self.a @ self.b) + kept
        return want

    @property
    def stores(self) -> list[int]:
        """Offsets, in order; then any that changed by a route that tracing cannot see."""
        changed = np.flatnonzero(~agree(self.got, self.old)).tolist()
        return self.c.stores + sorted(set(changed) - set(self.c.stores))

    def run(self, kernel: Callable[..., object], *, traced: bool = True) -> "Trial":
        c = self.c if traced else self.got
        with np.errstate(invalid="ignore"):
            kernel(self.a, self.b, c, self.case.ldc, self.case.alpha, self.case.beta)
        return self


def agree(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return np.isclose(got, want, rtol=1e-5, equal_nan=True)
