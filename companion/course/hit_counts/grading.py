"""Grading lesson 02's functions, and working out why a wrong one is wrong."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.course import mutation
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.course.hit_counts import patches
from companion.course.tracing import TracedStores

Function = Callable[..., Any]
ROWS = [  # the cells, an index and its values
    ([9.0, 2.5, -4.0], [0, 2, 0], [1.5, -7.0, 3.0]),
    ([-3.0, 8.5, 1.0, 6.0, 0.5], [4, 1, 4, 4, 0, 1, 4], [2.0, -1.5, 7.0, 0.0, -9.0, 3.5, 1.0]),
    ([0.25 * cell - 9 for cell in range(101)], [77, 3, 77], [4.0, -20.0, 6.5]),
]


def grade_table(needs_counts: Function) -> Feedback:
    reductions = "sum", "mean", "prod", "amax", "amin", "replace"
    for reduce, include_self in itertools.product(reductions, (True, False)):
        case = f'`needs_counts("{reduce}", {include_self})`'
        note(case)
        got, want = needs_counts(reduce, include_self), patches.needs_counts(reduce, include_self)
        if not isinstance(got, int | np.bool_):
            return not_yet(f"{case} gave `{got!r}`. Return True or False.")
        if bool(got) != want:
            cause = "Each update is just combined with what is there. Who would read the count?"
            if reduce == "replace":
                cause = "Every update overwrites the cell, first hit or not."
            elif reduce == "mean":
                cause = "What does a mean divide by?"
            elif want:
                cause = "The first hit must replace the cell's value. How is it known to be first?"
            return not_yet(f"{case} should be {want}. {cause}")
    return passed(
        "6 of the 12 modes need counts. The old kernel kept them for 10, including the commonest "
        "call of all: a sum that includes self."
    )


def _try_row(
    call: Function, data: tuple, reduce: str, include_self: bool
) -> tuple[str | None, int]:
    """What is wrong with the result, if anything, and how many counter writes were made."""
    old, index, src = (np.array(values) for values in data)
    want = patches.right(old, index, src, reduce, include_self)

    def run(leftovers: int) -> tuple[np.ndarray, int]:
        row, counts = old.copy(), TracedStores.of(np.full(len(old), leftovers))
        with np.errstate(all="ignore"):
            call(row, index, src, counts)
        return row, max(len(counts.stores), int((np.asarray(counts) != leftovers).sum()))

    got, writes = run(leftovers=5)
    wrong = np.flatnonzero(~np.isclose(got, want))
    if not len(wrong):
        return None, writes
    cell, sums = wrong[0], patches.right(old, index, src, "sum", include_self)
    cause = "Work that cell out by hand, one hit at a time."
    if np.allclose(run(leftovers=0)[0], want):
        cause = "`counts` holds an earlier row's leftovers. Zero what you use."
    elif (got == old).all():
        cause = "Nothing changed. Update `row` in place; a returned value is ignored."
    elif cell not in index:
        cause = "No update hits that cell, so it must keep its value."
    elif np.isclose(got[cell], patches.right(old, index, src, reduce, False)[cell]):
        cause = "Self was lost. A first hit replaces it only when self is left out."
    elif reduce == "mean" and np.isclose(got[cell], sums[cell]):
        cause = "That is the undivided sum. Change `row` in place, as in `row /= ...`."
    elif reduce == "mean" and np.isclose(got[cell], (old[cell] + src[index == cell][-1]) / 2):
        cause = "Only its last hit arrived: `row[index] += src` drops repeats. Use a loop."
    elif reduce == "mean":
        cause = "Divide each cell once, by its hits, plus one if its own value is included."
    elif not include_self:
        cause = "Without self, a cell's first hit replaces its value."
    return f"row[{cell}] should be {want[cell]:g} and is {got[cell]:g}. {cause}", writes


def _describe(data: tuple) -> str:
    row = data[0] if len(data[0]) < 9 else f"{len(data[0])} cells"
    return f"row = {row}, index = {data[1]}, src = {data[2]}"


def grade_elision(scatter_row: Function) -> Feedback:
    wasted = None
    for data, reduce, include_self in itertools.product(
        ROWS, ("sum", "amax", "mean"), (True, False)
    ):
        case = f"{reduce}, include_self={include_self}, {_describe(data)}"
        note(case)

        def call(
            row: Any, index: Any, src: Any, counts: Any, how: tuple = (reduce, include_self)
        ) -> None:
            scatter_row(row, index, src, *how, counts)

        fault, writes = _try_row(call, data, reduce, include_self)
        if fault:
            return not_yet(f"With {case}: {fault}")
        if not writes and reduce == "mean":
            return not_yet(
                f"With {case}, you never wrote to `counts`. Use it for your counts: a new array "
                "has to be zeroed too, and that is the cost in question."
            )
        if writes and not patches.needs_counts(reduce, include_self):
            wasted = wasted or f"{writes} counter writes with {case}, where none are needed"
    if wasted:
        return not_yet(f"Right values, over budget: {wasted}. Who reads them?")
    return passed("Right in every mode, and no counter is touched unless the result depends on it.")


def grade_wide_mean(wide_mean: Function) -> Feedback:
    for data in ROWS:
        note(_describe(data))
        fault, writes = _try_row(wide_mean, data, "mean", True)
        if fault:
            return not_yet(f"With {_describe(data)}: {fault}")
        if writes > (budget := 3 * len(data[1])):
            return not_yet(
                f"Right values, over budget: {writes} counter writes with {_describe(data)}, where "
                f"{budget} are allowed. Which counters will ever be read?"
            )
    return passed("The counters now cost the same on a row of ten cells as on one of ten million.")


def grade_test(test: Function) -> Feedback:
    return mutation.grade_test(test, patches.right, patches.SUSPECTS, "kernel")
