"""Grading lesson 08's schedule, its launches and its two kernels."""

import reprlib
from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.launches import Accesses, kernel_fault, launch
from companion.course.races import kernels, schedules
from companion.course.specification import Function, Specification

TO_MISLEAD = [1, 2]
FRIENDLY, MOST_LAUNCHES, LONGEST = (32, 64), 8, 10_000
MOST_SLOTS = 16


def grade_order(order: Any) -> Feedback:
    try:
        trial = kernels.trial(
            kernels.BEFORE, 128, 300, order=[] if order is None else order, trace=True
        )
    except (TypeError, ValueError):
        return not_yet(
            f"`{reprlib.repr(order)}` is not an order. Name each of the warps 0 to 3 once, as in "
            "`[2, [0, 1], 3]`."
        )
    misled = schedules.misled_warps(trial.run.trace or [])
    if misled != TO_MISLEAD:
        return not_yet(
            f"In that order, {schedules.in_words(misled)} would read an overwritten slot. Who "
            f"must get to line {kernels.READ} before anyone writes again, and who must not?"
        )
    return passed(
        "Warps 0 and 3 read together, so neither can spoil the other's slots. They have written "
        "their squares by the time that warps 1 and 2 read. A GPU is free to choose this order."
    )


# For each suspect: what a launch that exposes it has shown, and a pointer if none has.
_LESSONS = {
    "A": (
        "still races. `volatile` makes the compiler keep each access, but orders none of them",
        "With 32 threads, does `block_sum` use the slots at all?",
    ),
    "B": (
        "still races. `__syncwarp()` orders the lanes of one warp, and this race is between warps",
        "How many warps does it take to have this race?",
    ),
    "C": (
        "races again, and runs past the slots. With 32 warps, the first sum leaves no spare half",
        "How many slots does the first sum use, for each size of block?",
    ),
    "D": (
        "has a barrier that some threads reach more often than others",
        "When do two threads go round that loop a different number of times?",
    ),
    "E": (
        "adds up slots that no warp has written",
        "When does a block have fewer warps than a warp has lanes, and still use the slots?",
    ),
}


def _objection(launch: Any) -> str | None:
    is_pair = isinstance(launch, list | tuple) and len(launch) == 2
    if not is_pair or not all(isinstance(x, int | np.integer) for x in launch):
        return "is not a pair of whole numbers, such as `(32, 64)`"
    if launch[0] not in kernels.THREADS:
        return f"has {launch[0]} threads; they come first, and must be one of {kernels.THREADS}"
    if not 1 <= launch[1] <= LONGEST:
        return f"has a length of {launch[1]}; it must be from 1 to {LONGEST:,}"
    return None


def grade_launches(launches: Any) -> Feedback:
    if not isinstance(launches, list | tuple) or len(launches) > MOST_LAUNCHES:
        return not_yet(f"Give a list of at most {MOST_LAUNCHES} launches.")
    for place, each in enumerate(launches, 1):
        if objection := _objection(each):
            return not_yet(f"Launch {place} {objection}.")
    pairs = [(int(threads), int(length)) for threads, length in launches]
    if set(pairs) <= {FRIENDLY}:
        return not_attempted("All five patches are clean on that launch. Add some to the list.")
    caught, survivors = [], []
    for (letter, (fault, pointer)), cell in zip(
        _LESSONS.items(), kernels.SUSPECTS.values(), strict=True
    ):
        exposing = (pair for pair in pairs if kernels.trial(cell, *pair).run.findings)
        if pair := next(exposing, None):
            caught.append(f"{pair} shows that patch {letter} {fault}.")
        else:
            survivors.append(f"Patch {letter} survives. {pointer}")
    tally = f"Your launches caught {len(caught)} of {len(_LESSONS)}."
    return (not_yet if survivors else passed)("\n".join([tally, *caught, *survivors[:1]]))


class Rows(NamedTuple):
    height: int
    threads: int

    def __str__(self) -> str:
        return f"{self.height} row{'s' * (self.height > 1)} of {self.threads} values"


def _shares(kernel: Function, rows: Rows) -> tuple[np.ndarray, Accesses]:
    x = np.random.default_rng(1).integers(1, 100, rows).astype(np.float32)  # whose sums are exact
    y = np.full_like(x, np.nan)
    return y, launch(kernel, 1, rows.threads, x.ravel(), y.ravel(), rows.height)


def grade_shares(kernel: Function) -> Feedback:
    cases = [Rows(1, 32), Rows(1, 128), Rows(2, 64), Rows(2, 128), Rows(3, 96), Rows(5, 128)]
    right = kernels.SHARES.solved.load()
    shares = Specification(cases, lambda *both: _shares(*both)[0], right, {}, "row {}'s share {}")
    if fault := kernel_fault(shares, kernel):
        return not_yet(fault)
    rows = cases[-1]
    accesses, opening = _shares(kernel, rows)[1], f"Right and free of races, but with {rows}"
    if (barriers := max(accesses.at_barriers().values(), default=0)) > rows.height:
        return not_yet(
            f"{opening} a thread passes {barriers} barriers, and the budget is {rows.height}. How "
            "else can one row's reads be kept apart from the next row's writes?"
        )
    if (reads := max(accesses.count("read", 0).values())) > 2 * rows.height:
        return not_yet(f"{opening} a thread reads {reads:,} values of `x`. Keep `block_sum`.")
    shared = [event for event in accesses.events if event.is_shared]
    used = {(x.array, slot) for x in shared for slot in schedules.slots_of(x).tolist()}
    if len(used) > MOST_SLOTS:
        return not_yet(
            f"{opening} it uses {len(used)} slots, and the budget is {MOST_SLOTS}. When is a row's "
            "buffer safe to use again?"
        )
    return passed(f"No race, with one barrier for each row and {len(used)} slots in use.")


class Grid(NamedTuple):
    blocks: int
    threads: int

    def __str__(self) -> str:
        return f"the launch [{self.blocks}, {self.threads}], and a total that starts at 1000"


def _total(kernel: Function, grid: Grid) -> np.ndarray:
    values, total = np.arange(grid.blocks, dtype=np.float32) ** 2 + 3, np.full(1, 1000, "f4")
    launch(kernel, *grid, values, total)
    return total[0]


def grade_total(kernel: Function) -> Feedback:
    cases = [Grid(1, 1), Grid(1, 32), Grid(2, 32), Grid(7, 64)]
    total = Specification(cases, _total, kernels.GRAND_TOTAL.solved.load(), {}, "the total")
    if fault := kernel_fault(total, kernel):
        return not_yet(fault)
    return passed("Every block's update arrives, and no two of them race.")
