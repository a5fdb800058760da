"""Grading the learner's kernels, and working out why a wrong one is wrong."""

from collections.abc import Callable
from math import ceil

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.course.strided_gemm.timings import temporaries
from companion.course.strided_gemm.trial import Case, Trial, agree
from companion.course.tracing import Counted

Kernel = Callable[..., object]

# Each adds one difficulty, so the first to fail is the smallest, and points at its cause.
CASES = [
    Case(m=2, n=3, k=4, ldc=3),
    Case(m=3, n=5, k=2, ldc=8),
    Case(m=2, n=3, k=2, ldc=3, alpha=-2.5),
    Case(m=2, n=3, k=2, ldc=3, beta=1),
    Case(m=2, n=3, k=2, ldc=5, alpha=2, beta=-0.5),
    Case(m=2, n=3, k=2, ldc=4, alpha=2, old_c=np.nan),
    Case(m=1, n=2, k=1, ldc=7, old_c=np.inf),
    Case(m=7, n=1, k=13, ldc=2, alpha=0.3, beta=1),
    Case(m=5, n=11, k=37, ldc=17, alpha=1.5, beta=3),
]
LARGE = Case(m=64, n=128, k=1, ldc=130)  # so that a copy of C stands out from Python's own needs


def _misplaced(trial: Trial) -> str | None:
    case, stores = trial.case, set(trial.stores)
    if not stores:
        return "nothing was stored in `c`. Assign to `c[offset]`; a returned value is ignored."
    strays = sorted(stores - set(trial.offsets.flat))
    if not strays:
        return None
    if stores == set(range(case.m * case.n)):
        return (
            f"C[1,0] went to offset {case.n}, which is in the gap after row 0; it belongs at "
            f"{case.ldc}. (It passes when ldc = N.) What separates one row from the next?"
        )
    return (
        f"you stored to offset {strays[0]}, which is in the gap after row {strays[0] // case.ldc}. "
        "That memory is someone else's. Touch only the N values of each row."
    )


def _likely_cause(trial: Trial) -> str:
    case, got = trial.case, trial.got[trial.offsets]
    product, old = trial.a @ trial.b, trial.old[trial.offsets]
    if case.old_c is not None:
        return f"0 × {case.old_c} is NaN. When beta is 0, do not read C at all."
    if not set(trial.offsets.flat) <= set(trial.stores):
        return "It was never stored. Do your loops, and your offset, reach every row and column?"
    want = trial.want[trial.offsets]
    dense_old = trial.old[: case.m * case.n].reshape(case.m, case.n)
    guesses = [
        (0 * product, "So is all of C. Note that `x + y if beta else 0` drops `x` too."),
        (
            want.T.reshape(got.shape),
            "The values are stored column by column. Which index takes ldc?",
        ),
        (product + case.beta * old, "alpha is not applied."),
        (case.alpha * product, "The old C is dropped. It should be kept, scaled by beta."),
        (case.alpha * product + old, "The old C is added whole. It should be scaled by beta."),
        (case.alpha * (product + case.beta * old), "alpha scales only the product, not the old C."),
        (case.alpha * product + case.beta * dense_old, "The old C is read without using ldc."),
        (np.outer(trial.a[:, -1], trial.b[-1]), "That is only the last term. Sum over all of k."),
        (product.cumsum().reshape(got.shape), "The sum runs on. Reset it for each value of C."),
        (product.cumsum(axis=1), "The sum runs on. Reset it for each value of C."),
    ]
    causes = (cause for guess, cause in guesses if agree(got, guess).all())
    return next(causes, "Work that one value out by hand: row i of A against column j of B.")


def _fault(kernel: Kernel, case: Case) -> str | None:
    trial = Trial(case)
    try:
        trial.run(kernel)
    except (IndexError, ValueError) as error:
        if "too many indices" in str(error) and "1-dimensional" in str(error):
            return f"your code raised `{error}`. `c` is flat: work out one offset for C[i, j]."
        if case.ldc > case.n and _is_right_when_padded(kernel, case):
            return (
                f"your code raised `{error}`. It assumes that `c` holds M×ldc values, but the "
                f"last row has no gap after it: `c` holds {len(trial.old)}, which is (M−1)·ldc + N."
            )
        raise
    if misplaced := _misplaced(trial):
        return misplaced
    wrong = np.argwhere(~agree(trial.got, trial.want)[trial.offsets])
    if len(wrong):
        i, j = wrong[0]
        want, got = trial.want[trial.offsets[i, j]], trial.got[trial.offsets[i, j]]
        return f"C[{i},{j}] should be {want:g} and is {got:g}. {_likely_cause(trial)}"
    return None


def _is_right_when_padded(kernel: Kernel, case: Case) -> bool:
    trial = Trial(case, padded=True)
    try:
        return bool(agree(trial.run(kernel).got, trial.want).all())
    except (IndexError, ValueError):
        return False


def grade_strided_gemm(kernel: Kernel) -> Feedback:
    for case in CASES:
        note(str(case))
        if fault := _fault(kernel, case):
            return not_yet(f"With {case}: {fault}")
    for case in CASES:
        stores, budget = len(Trial(case).run(kernel).stores), case.m * case.n
        if stores > budget:
            return not_yet(
                f"Right values, over budget: {stores} stores to C where {budget} will do, with "
                f"{case}. Keep the running sum in a variable, and store it once."
            )
    note(str(LARGE))
    trial = Trial(LARGE)
    if temporaries(lambda: trial.run(kernel, traced=False), like=trial.old):
        return not_yet(
            f"Right values, but with {LARGE} you hold a temporary as large as C. That is the copy "
            "which we set out to avoid. Finish one value, or one row, and store it."
        )
    return passed(
        f"Right on all {len(CASES)} cases, with one store for each value and none in a gap. "
        "Strided output cost you one multiplication, `i * ldc`, which dense output needs too."
    )


def grade_register_tile(kernel: Kernel) -> Feedback:
    rng = np.random.default_rng(0)
    for m, n, k in (4, 4, 3), (8, 12, 9), (5, 7, 2), (1, 1, 1), (10, 3, 6):
        case = f"M={m}, N={n}, K={k}"
        note(case)
        a, b = (Counted(rng.uniform(1, 9, shape).round(1)) for shape in [(m, k), (k, n)])
        c, want = np.full((m, n), np.nan), a.values @ b.values
        try:
            kernel(a, b, c)
        except TypeError as error:
            if "Counted" not in str(error):
                raise
            return not_yet("You used the whole of `a` or `b`. Load parts of them, with brackets.")
        except (IndexError, ValueError) as error:
            if m % 4 == n % 4 == 0:
                raise
            return not_yet(
                f"With {case}, your code raised `{error}`. Tiles at the edges are smaller than 4×4."
            )
        if len(wrong := np.argwhere(~agree(c, want))):
            i, j = wrong[0]
            cause = "Each tile is the sum, over k, of a column of A times a row of B."
            if np.isnan(c[i, j]):
                ragged = m % 4 or n % 4
                cause = (
                    "The tiles at the edges are smaller." if ragged else "Assign to C, with `=`."
                )
            return not_yet(
                f"With {case}: C[{i},{j}] should be {want[i, j]:g} and is {c[i, j]:g}. {cause}"
            )
        loads, down, across = sum(a.loads + b.loads), ceil(m / 4), ceil(n / 4)
        if loads > 8 * k * down * across:
            return not_yet(
                f"Right values, over budget: {loads} loads with {case}, where "
                f"{8 * k * down * across} will do. For each k, load a tile's four values of A "
                "and four of B once, and use all 16 pairs."
            )
        if loads < k * (m * across + n * down):
            return not_yet(
                f"Right values, but only {loads} loads with {case}, so you keep parts of A or B "
                "from one tile to the next. Registers have no room for that: load them again."
            )
    return passed("Half a load for each multiply-add, where a dot product needs two.")
