"""Five plausible patches, each wrong on purpose, and the task of exposing them."""

from typing import Any

import numpy as np
from numpy import ndarray

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.strided_gemm.trial import Case, Trial, agree

LONGEST_SIDE, MOST_CASES = 100, 30


def one_formula(a: ndarray, b: ndarray, c: ndarray, ldc: int, alpha: float, beta: float) -> None:
    """One expression covers every alpha and beta."""
    for i in range(len(a)):
        row = c[i * ldc :][: b.shape[1]]
        row[:] = alpha * (a[i] @ b) + beta * row


def clear_first(a: ndarray, b: ndarray, c: ndarray, ldc: int, alpha: float, beta: float) -> None:
    """Handles beta = 0 once, outside the loop."""
    if beta == 0:
        c[:] = 0
    for i in range(len(a)):
        row = c[i * ldc :][: b.shape[1]]
        row[:] = alpha * (a[i] @ b) + beta * row


def lean_scratch(a: ndarray, b: ndarray, c: ndarray, ldc: int, alpha: float, beta: float) -> None:
    """A scratch copy with half the copying."""
    m, n = len(a), b.shape[1]
    dense = c.reshape(m, n) if ldc == n else np.zeros((m, n))
    dense[:] = alpha * (a @ b) + (beta * dense if beta else 0)
    for i in range(m):
        c[i * ldc :][:n] = dense[i]


def four_wide(a: ndarray, b: ndarray, c: ndarray, ldc: int, alpha: float, beta: float) -> None:
    """Vectors of four columns, then whatever is left."""
    whole = b.shape[1] // 4 * 4
    for i in range(len(a)):
        row = c[i * ldc :][: b.shape[1]]
        row[:] = beta * row if beta else 0
        row[:whole] += alpha * (a[i] @ b[:, :whole])
        row[whole:] += a[i] @ b[:, whole:]


def chunks_of_k(a: ndarray, b: ndarray, c: ndarray, ldc: int, alpha: float, beta: float) -> None:
    """Works through K in chunks that stay in cache."""
    for i in range(len(a)):
        row = c[i * ldc :][: b.shape[1]]
        for k in range(0, len(b), 32):
            row[:] = alpha * (a[i, k : k + 32] @ b[k : k + 32]) + (beta * row if beta else 0)


# Each suspect's fault, and a hint towards it that stops short of the answer.
SUSPECTS = {
    one_formula: (
        "reads C when beta = 0",
        "reads C whatever beta is. Which old value does multiplying by zero fail to erase?",
    ),
    clear_first: (
        "wipes the gaps between rows",
        "has a branch that writes all of `c`. When does `c` hold more than C?",
    ),
    lean_scratch: (
        "loses the old C when it is strided",
        "never copies C into its scratch. Which two conditions, together, make that matter?",
    ),
    four_wide: (
        "drops alpha on the leftover columns",
        "treats its leftover columns differently. Compare its last two lines: what must be true "
        "of both N and alpha to show that?",
    ),
    chunks_of_k: (
        "multiplies the earlier chunks' sum by beta",
        "applies beta once for each chunk. How many chunks do your cases have, and for which "
        "beta is repeating it harmless?",
    ),
}
FRIENDLY = Case(m=4, n=4, k=4, ldc=4)


def _objection(case: Any) -> str | None:
    if not isinstance(case, Case):
        return "is not a `Case(m=..., n=..., k=..., ldc=...)`"
    for name in "m", "n", "k", "ldc":
        side = getattr(case, name)
        if not isinstance(side, int | np.integer) or not 1 <= side <= LONGEST_SIDE:
            return f"has `{name}={side!r}`; it must be a whole number from 1 to {LONGEST_SIDE}"
    if case.ldc < case.n:
        return f"has ldc={case.ldc}, less than n={case.n}: its rows overlap, so no answer is right"
    for name in "alpha", "beta":
        scale = getattr(case, name)
        if (
            not isinstance(scale, int | float | np.floating | np.integer)
            or not -1e30 < scale < 1e30
        ):
            return f"has `{name}={scale!r}`; it must be an ordinary finite number"
    if case.old_c is not None and not isinstance(case.old_c, int | float | np.floating):
        return f"has `old_c={case.old_c!r}`; it must be a float, such as `0.0` or `np.inf`"
    if case.beta and case.old_c is not None and not abs(case.old_c) < 1e30:
        return (
            f"fills C with {case.old_c} while beta is not 0, so that even the right answer is "
            "NaN or huge, which hides most faults. Keep such values for a case with beta = 0"
        )
    return None


def _exposes(case: Case, suspect: Any) -> bool:
    trial = Trial(case).run(suspect, traced=False)
    return not agree(trial.got, trial.want).all()


def grade_cases(cases: Any) -> Feedback:
    cases = [cases] if isinstance(cases, Case) else cases
    if not isinstance(cases, list | tuple) or len(cases) > MOST_CASES:
        return not_yet(f"Give a list of at most {MOST_CASES} cases.")
    for place, case in enumerate(cases, 1):
        if objection := _objection(case):
            return not_yet(f"Case {place} {objection}.")
    if all(case == FRIENDLY for case in cases):
        return not_attempted("All five patches pass the friendly case. Add cases to the list.")
    caught, survivors = [], []
    for suspect, (fault, hint) in SUSPECTS.items():
        places = [place for place, case in enumerate(cases, 1) if _exposes(case, suspect)]
        if places:
            caught.append(f"Case {places[0]} shows that `{suspect.__name__}` {fault}.")
        else:
            survivors.append(f"`{suspect.__name__}` survives. It {hint}")
    tally = f"Your cases caught {len(caught)} of {len(SUSPECTS)}."
    return (not_yet if survivors else passed)("\n".join([tally, *caught, *survivors[:1]]))
