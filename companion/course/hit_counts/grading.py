"""Grading lesson 02's functions."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.course import mutation
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.course.hit_counts import patches
from companion.course.specification import Function, Specification, as_truth
from companion.course.tracing import TracedStores, lines_run, peak_bytes

ROWS = [  # the cells, an index and its values
    ([9.0, 2.5, -4.0], [0, 2, 0], [1.5, -7.0, 3.0]),
    ([-3.0, 8.5, 1.0, 6.0, 0.5], [4, 1, 4, 4, 0, 1, 4], [2.0, -1.5, 7.0, 0.0, -9.0, 3.5, 1.0]),
    ([0.25 * cell - 9 for cell in range(101)], [77, 3, 77], [4.0, -20.0, 6.5]),
]
LEFTOVERS = 5  # in each counter, from an earlier row
WIDE = 200_000  # cells, so that any cost for each stands out from Python's own


class Mode(NamedTuple):
    reduce: str
    include_self: bool

    def __str__(self) -> str:
        return f'`reduce="{self.reduce}", include_self={self.include_self}`'


def _modes(*reductions: str) -> list[Mode]:
    return [Mode(*mode) for mode in itertools.product(reductions, (True, False))]


TABLE = Specification(
    _modes("sum", "mean", "prod", "amax", "amin", "replace"),
    lambda needs_counts, mode: as_truth(needs_counts(*mode)),
    patches.needs_counts,
    {
        lambda reduce, own: reduce != "replace": "counts for every reduction, as the old kernel "
        "did. In a sum that includes self, who would read the count?",
        lambda reduce, own: reduce == "mean": "counts only for a mean. Without self, how is a hit "
        "known to be the first?",
        lambda reduce, own: (
            not own
        ): "counts only when self is left out. What does a mean divide by?",
        lambda reduce, own: reduce != "replace" and not own: "forgets the mean that includes self. "
        "What does it divide by?",
        lambda reduce, own: reduce == "mean" or not own: 'has no case for "replace", where every '
        "update overwrites the cell, first hit or not.",
        lambda reduce, own: reduce == "mean" and not own: "needs both reasons at once. Either is "
        "enough.",
    },
)


def grade_table(needs_counts: Function) -> Feedback:
    if fault := TABLE.fault(needs_counts):
        return not_yet(fault)
    return passed(
        "6 of the 12 modes need counts. The old kernel kept them for 10, including the commonest "
        "call of all: a sum that includes self."
    )


class Scatter(NamedTuple):
    row: Sequence[float]
    cells: Sequence[int]
    src: Sequence[float]
    mode: Mode | tuple[()] = ()  # the wide mean takes none

    def __str__(self) -> str:
        row = self.row if len(self.row) < 9 else f"{len(self.row):,} cells"
        mode = f"{self.mode}, " if self.mode else ""
        return f"{mode}row = {row}, index = {self.cells}, src = {self.src}"

    def arguments(self) -> list[Any]:
        arrays = map(np.array, (self.row, self.cells, self.src))
        return [*arrays, *self.mode, np.full(len(self.row), LEFTOVERS)]


def _row_after(function: Function, case: Scatter) -> np.ndarray:
    function(*(arguments := case.arguments()))
    return arguments[0]


def _counter_writes(function: Function, case: Scatter) -> int:
    *others, counts = case.arguments()
    function(*others, traced := TracedStores.of(counts))
    return max(len(traced.stores), int((np.asarray(traced) != LEFTOVERS).sum()))


def _cost_of_width(function: Function, mode: Mode | tuple[()]) -> str | None:
    """Work for each cell that does not go through `counts`, if there is any."""
    case = Scatter([0.5] * WIDE, [WIDE - 1, 3, WIDE - 1], [4.0, -20.0, 6.5], mode)
    note(str(case))
    if lines_run(partial(function, *case.arguments()), WIDE // 10) > WIDE // 10:
        return f"with {case}, your code runs over {WIDE // 10:,} lines"
    if (held := peak_bytes(partial(function, *case.arguments()))) > WIDE // 2:
        return f"with {case}, your code allocates {held // 1000:,} kB of its own"
    return None


def _scatter_row(
    row: Any, index: Any, src: Any, reduce: str, include_self: bool, counts: Any, bug: str = ""
) -> None:
    if bug != "leftovers":
        counts[:] = 0
    for cell, value in zip(index, src, strict=True):
        keeps_self = {"drops self": False, "keeps self": True}.get(bug, include_self)
        replaces = not keeps_self and counts[cell] == 0
        row[cell] = value if replaces else patches.COMBINE[reduce](row[cell], value)
        counts[cell] += 1
    if reduce == "mean" and bug != "undivided":
        row /= np.maximum(counts + (include_self and bug != "hits alone"), 1)


def _wide_mean(row: Any, index: Any, src: Any, counts: Any, bug: str = "") -> None:
    if bug == "each hit":
        _scatter_row(row, index, src, "mean", True, counts, "undivided")
        np.divide.at(row, index, counts[index] + 1)
    elif bug == "leftovers":  # in the cells that are hit; the others' counters are never read
        counts[np.isin(np.arange(len(row)), index, invert=True)] = 0
        _scatter_row(row, index, src, "mean", True, counts, bug)
    elif bug == "last hit":
        row[index] = (row[index] + src) / 2
    else:
        _scatter_row(row, index, src, "mean", True, counts, bug)


_NO_CHANGE = "changes nothing. Update `row` in place; a returned value is ignored."
_MEAN_SLIPS = {
    "undivided": "never divides a mean. Change `row` in place, as in `row[cell] /= ...`.",
    "hits alone": "divides a mean by its hits alone. Add one, if self is included.",
}
ELISION = Specification(
    [Scatter(*row, mode) for row in ROWS for mode in _modes("sum", "amax", "mean")],
    _row_after,
    _scatter_row,
    {
        partial(_scatter_row, bug=bug): text
        for bug, text in {
            **_MEAN_SLIPS,
            "leftovers": "never zeroes `counts`, which holds an earlier row's leftovers.",
            "drops self": "always lets the first hit replace the cell. It should only when self "
            "is left out.",
            "keeps self": "always includes self. Without self, a first hit replaces the cell.",
        }.items()
    }
    | {lambda *args: None: _NO_CHANGE},
    "row[{}]",
)
WIDE_MEAN = Specification(
    [Scatter(*row) for row in ROWS],
    _row_after,
    _wide_mean,
    {
        partial(_wide_mean, bug=bug): text
        for bug, text in {
            **_MEAN_SLIPS,
            "leftovers": "never zeroes the counters that it uses, which hold an earlier row's "
            "leftovers.",
            "each hit": "divides a cell again for each of its hits. Divide it once.",
            "last hit": "takes only each cell's last hit, as `row[index] += src` does. Use a loop.",
        }.items()
    }
    | {lambda *args: None: _NO_CHANGE},
    "row[{}]",
)


def grade_elision(scatter_row: Function) -> Feedback:
    if fault := ELISION.fault(scatter_row):
        return not_yet(fault)
    for case in ELISION.cases:
        writes = _counter_writes(scatter_row, case)
        if not writes and "mean" in case.mode:
            return not_yet(
                f"Right values, but with {case}, you never wrote to `counts`. Use it for your "
                "counts: a new array has to be zeroed too, and that is the cost in question."
            )
        if writes and not patches.needs_counts(*case.mode):
            return not_yet(
                f"Right values, over budget: {writes} counter writes with {case}, where none are "
                "needed. Who reads them?"
            )
    for mode in Mode("sum", True), Mode("amax", True):
        if cost := _cost_of_width(scatter_row, mode):
            return not_yet(f"Right values, over budget: {cost}. Touch only the cells that are hit.")
    return passed("Right in every mode, and no counter is touched unless the result depends on it.")


def grade_wide_mean(wide_mean: Function) -> Feedback:
    if fault := WIDE_MEAN.fault(wide_mean):
        return not_yet(fault)
    for case in WIDE_MEAN.cases:
        if (writes := _counter_writes(wide_mean, case)) > (budget := 3 * len(case.cells)):
            return not_yet(
                f"Right values, over budget: {writes} counter writes with {case}, where "
                f"{budget} are allowed. Which counters will ever be read?"
            )
    if cost := _cost_of_width(wide_mean, ()):
        return not_yet(
            f"Right values, over budget: {cost}. A cost for each cell is the very thing in "
            "question, so touch only the cells that are hit."
        )
    return passed("The counters now cost the same on a row of ten cells as on one of ten million.")


def grade_test(test: Function) -> Feedback:
    return mutation.grade_test(test, patches.right, patches.SUSPECTS, "kernel")
