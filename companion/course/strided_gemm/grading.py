"""Grading lesson 01's two kernels."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.course.specification import Fault, Function, Specification
from companion.course.strided_gemm.timings import temporaries
from companion.course.strided_gemm.trial import Case, Trial
from companion.course.tracing import Counted

LARGE = Case(m=64, n=128, k=1, ldc=130)  # so that a copy of C stands out from Python's own needs


def _stored(kernel: Function, case: Case) -> np.ndarray:
    trial = Trial(case).run(kernel)
    for stray in sorted(set(trial.stores) - set(trial.offsets.flat))[:1]:
        raise Fault(f"stored to offset {stray}, which is in the gap after row {stray // case.ldc}")
    return trial.got[trial.offsets]


def _gemm(
    product: Function = np.matmul,
    blend: Function = lambda new, old, alpha, beta: alpha * new + (beta * old if beta else 0),
    store_at: Function = lambda i, j, n, ldc: i * ldc + j,
    load_at: Function | None = None,
) -> Function:
    def kernel(a: Any, b: Any, c: Any, ldc: int, alpha: float, beta: float) -> None:
        for (i, j), new in np.ndenumerate(product(a, b)):
            place = i, j, b.shape[1], ldc
            c[store_at(*place)] = blend(new, c[(load_at or store_at)(*place)], alpha, beta)

    return kernel


def _reshaping(a: Any, b: Any, c: Any, ldc: int, alpha: float, beta: float) -> None:
    _gemm()(a, b, c.reshape(len(a), ldc).ravel(), ldc, alpha, beta)


def _dense(i: int, j: int, n: int, ldc: int) -> int:
    return i * n + j


_BLENDS: dict[Function, str] = {
    lambda new, old, alpha, beta: alpha * new + beta * old: "reads C even when beta is 0. Zero "
    "times NaN or infinity is NaN, so in that case do not read C at all.",
    lambda new, old, alpha, beta: new + (beta * old if beta else 0): "never applies alpha.",
    lambda new, old, alpha, beta: alpha * new: "drops the old C. Keep it, scaled by beta.",
    lambda new, old, alpha, beta: alpha * new + old: "adds the product to the old C, as `+=` "
    "does. The old C must be scaled by beta, and ignored when beta is 0.",
    lambda new, old, alpha, beta: old + alpha * new + (beta * old if beta else 0): "works out the "
    "right value, and then adds it to C, as `+=` does. Store it with `=`.",
    lambda new, old, alpha, beta: alpha * new + (old if beta else 0): "keeps the old C whole. "
    "Scale it by beta.",
    lambda new, old, alpha, beta: alpha * (new + (beta * old if beta else 0)): "scales the old C "
    "by alpha too. alpha is only for the product.",
    lambda new, old, alpha, beta: alpha * new + beta * old if beta else 0: "stores 0 when beta "
    "is 0. Note that `x + y if beta else 0` drops `x` too.",
}
_PRODUCTS: dict[Function, str] = {
    lambda a, b: np.outer(a[:, -1], b[-1]): "keeps only the last term. Sum over all of K.",
    lambda a, b: (a @ b).cumsum().reshape(len(a), -1): "never resets its running sum. Start it "
    "again for each value of C.",
    lambda a, b: (a @ b).cumsum(axis=1): "resets its running sum for each row. Start it again for "
    "each value.",
}
STRIDED_GEMM = Specification(
    [  # each adds one difficulty
        Case(m=2, n=3, k=4, ldc=3),
        Case(m=3, n=5, k=2, ldc=8),
        Case(m=2, n=3, k=2, ldc=3, alpha=-2.5),
        Case(m=2, n=3, k=2, ldc=3, beta=1),
        Case(m=2, n=3, k=2, ldc=5, alpha=2, beta=-0.5),
        Case(m=2, n=3, k=2, ldc=4, alpha=2, old_c=np.nan),
        Case(m=1, n=2, k=1, ldc=7, old_c=np.inf),
        Case(m=7, n=1, k=13, ldc=2, alpha=0.3, beta=1),
        Case(m=5, n=11, k=37, ldc=17, alpha=1.5, beta=3),
    ],
    _stored,
    _gemm(),
    {
        lambda *args: None: "stores nothing. Assign to `c[offset]`; a returned value is ignored.",
        _gemm(store_at=_dense): "steps from row to row by N, which is right only when ldc = N. "
        "What separates one row from the next?",
        _gemm(load_at=_dense): "stores through ldc, but reads the old C as if it were dense.",
        _gemm(store_at=lambda i, j, n, ldc: (i, j)): "writes `c[i, j]`. `c` is flat, so work out "
        "one offset.",
        _reshaping: "reshapes `c` to M×ldc. The last row has no gap after it, so `c` holds only "
        "(M−1)·ldc + N values.",
        **{_gemm(blend=blend): text for blend, text in _BLENDS.items()},
        **{_gemm(product=product): text for product, text in _PRODUCTS.items()},
    },
    "C[{},{}]",
)


def grade_strided_gemm(kernel: Function) -> Feedback:
    if fault := STRIDED_GEMM.fault(kernel):
        return not_yet(fault)
    for case in STRIDED_GEMM.cases:
        stores, budget = len(Trial(case).run(kernel).stores), case.m * case.n
        if stores > budget:
            return not_yet(
                f"Right values, over budget: {stores} stores to C where {budget} will do, with "
                f"{case}. Finish each value in a variable, and store it once."
            )
    note(str(LARGE))
    trial = Trial(LARGE)
    if temporaries(lambda: trial.run(kernel, traced=False), like=trial.old):
        return not_yet(
            f"Right values, but with {LARGE} you hold a temporary as large as C. That is the copy "
            "which we set out to avoid. Finish one value, or one row, and store it."
        )
    return passed(
        f"Right on all {len(STRIDED_GEMM.cases)} cases, with one store for each value and none in "
        "a gap. Strided output cost you one multiplication, `i * ldc`, which dense output needs "
        "too."
    )


class Sizes(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"M={self.m}, N={self.n}, K={self.k}"


def _run_tiled(kernel: Function, sizes: Sizes) -> tuple[np.ndarray, int]:
    """C, and the number of loads."""
    (m, n, k), rng = sizes, np.random.default_rng(0)
    a = Counted("a", rng.uniform(1, 9, (m, k)).round(1))
    b = Counted("b", rng.uniform(1, 9, (k, n)).round(1))
    kernel(a, b, c := np.full((m, n), np.nan))
    return c, a.loads + b.loads


def _tiled(product: Function = np.matmul, side: int = 1) -> Function:
    """It fills as much of C as whole tiles of that side cover."""

    def kernel(a: Any, b: Any, c: Any) -> None:
        covered = tuple(slice(length // side * side) for length in c.shape)
        c[covered] = product(a[:], b[:])[covered]

    return kernel


TILED_GEMM = Specification(
    [Sizes(4, 4, 3), Sizes(8, 12, 9), Sizes(5, 7, 2), Sizes(1, 1, 1), Sizes(10, 3, 6)],
    lambda kernel, sizes: _run_tiled(kernel, sizes)[0],
    _tiled(),
    {
        lambda a, b, c: None: "never assigns to C, or only adds to it. C starts as NaN, so store "
        "each tile with `=`.",
        _tiled(side=4): "leaves out the tiles at the edges, which are smaller than 4×4.",
        _tiled(lambda a, b: np.outer(a[:, -1], b[-1])): "keeps only the last outer product. Add "
        "them up, over all of K.",
    },
    "C[{},{}]",
)


def grade_register_tile(kernel: Function) -> Feedback:
    if fault := TILED_GEMM.fault(kernel):
        return not_yet(fault)
    for sizes in TILED_GEMM.cases:
        (m, n, k), loads = sizes, _run_tiled(kernel, sizes)[1]
        down, across = ceil(m / 4), ceil(n / 4)
        if loads > (most := 8 * k * down * across):
            return not_yet(
                f"Right values, over budget: {loads} loads with {sizes}, where {most} will do. For "
                "each k, load a tile's four values of A and four of B once, and use all 16 pairs."
            )
        if loads < (fewest := k * (m * across + n * down)):
            return not_yet(
                f"Right values, but only {loads} loads with {sizes}, and 4×4 tiles need {fewest}. "
                "Registers have no room for a larger tile, nor to keep values for the next one."
            )
    return passed("Half a load for each multiply-add, where a dot product needs two.")
