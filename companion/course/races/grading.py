"""Grading lesson 08's schedule, its launches and its two kernels."""

import re
from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.launches import Accesses, kernel_fault, launch
from companion.course.races import kernels, schedules
from companion.course.specification import Fault, Function, Specification
from companion.course.tasks import Choice
from companion.course.wholes import listed, whole, wholes

WARPS, TO_MISLEAD = 4, [1, 2]
ACCESSES = "W1", "R1", "W2", "R2"
FRIENDLY, MOST_LAUNCHES, LONGEST = (32, 64), 16, 10_000
MOST_SLOTS = 16


class Pair(Choice):
    """Two of `ACCESSES`, in any spelling."""

    def __call__(self, answer: Any) -> Feedback:
        parts = listed(answer, 2, any_order=True) or [answer]
        text = " ".join(part if isinstance(part, str) else "?" for part in parts)
        found = re.fullmatch(r"\W*([WR][12])\W*(?:AND\W+)?([WR][12])\W*", text[:100].upper())
        if not found or found[1] == found[2]:
            return not_yet('Name two of W1, R1, W2 and R2, in the form `"W1 R1"`.')
        return super().__call__(" ".join(sorted(found.groups(), key=ACCESSES.index)))


def _as_order(given: Any) -> list[list[int]] | None:
    order = []
    for item in listed(given, WARPS) or []:
        warp = whole(item)
        order.append((wholes(item, WARPS, any_order=True) or [-1]) if warp is None else [warp])
    return order if sorted(x for group in order for x in group) == [*range(WARPS)] else None


def grade_order(given: Any) -> Feedback:
    if not (order := _as_order(given)):
        return not_yet(
            "That is not an order. Give a list that names each of the warps 0 to 3 once, as in "
            "`[2, [0, 1], 3]`."
        )
    trial = kernels.trial(kernels.BEFORE, 128, 300, order=order, trace=True)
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


def _objection(launch: list[int]) -> str | None:
    if len(launch) != 2:
        return "is not a pair of whole numbers, such as `(32, 64)`"
    if launch[0] not in kernels.THREADS:
        return f"has the wrong threads: they come first, and must be one of {kernels.THREADS}"
    if not 1 <= launch[1] <= LONGEST:
        return f"needs a length from 1 to {LONGEST:,}"
    return None


def grade_launches(given: Any) -> Feedback:
    if (items := listed(given, MOST_LAUNCHES, any_order=True)) is None:
        return not_yet(f"Give a list of at most {MOST_LAUNCHES} launches.")
    launches = [wholes(item, 2) or [] for item in items]
    for place, each in enumerate(launches, 1):
        if objection := _objection(each):
            return not_yet(f"Launch {place} {objection}.")
    pairs = dict.fromkeys((threads, length) for threads, length in launches)
    if set(pairs) <= {FRIENDLY}:
        return not_attempted(f"All five patches are clean on {FRIENDLY}. Add launches to the list.")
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
    given, y = x.flatten(), np.full_like(x, np.nan)
    accesses = launch(kernel, 1, rows.threads, given, y.ravel(), rows.height)
    if not np.array_equal(given, x.ravel()):
        raise Fault("changes `x`, which it should only read")
    return y, accesses


def grade_shares(kernel: Function) -> Feedback:
    """The cases are few, and each runs once, because a twin is slow and has a time limit."""
    cases, seen = [Rows(1, 32), Rows(2, 64), Rows(6, 96), Rows(5, 128)], {}

    def observe(function: Function, rows: Rows) -> np.ndarray:
        y, accesses = _shares(function, rows)
        if function is kernel:
            seen[rows] = accesses
        return y

    shares = Specification(cases, observe, kernels.SHARES.solved.load(), {}, "row {}'s share {}")
    if fault := kernel_fault(shares, kernel):
        return not_yet(fault)
    rows = cases[-1]
    accesses, opening = seen[rows], f"Right and free of races, but with {rows}"
    if (barriers := max(accesses.at_barriers().values(), default=0)) > rows.height:
        return not_yet(
            f"{opening} a thread passes {barriers} barriers, and the budget is {rows.height}. How "
            "else can one row's reads be kept apart from the next row's writes?"
        )
    if (reads := max(accesses.count("read", 0).values(), default=0)) > 2 * rows.height:
        return not_yet(f"{opening} a thread reads {reads:,} values of `x`. Keep `block_sum`.")
    scratch = [event for event in accesses.events if event.array not in accesses.arguments]
    used = {(x.array, slot) for x in scratch for slot in schedules.slots_of(x).tolist()}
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
    blocks = np.arange(grid.blocks, dtype=np.float32)
    values, total = (blocks**2 + 3.25) * (-1) ** blocks, np.full(1, 1000, "f4")  # sums are exact
    launch(kernel, *grid, values, total, advice="What if both read it before either writes?")
    return total[0]


def grade_total(kernel: Function) -> Feedback:
    cases = [Grid(1, 1), Grid(1, 32), Grid(2, 32), Grid(7, 64), Grid(2, 288)]
    total = Specification(cases, _total, kernels.GRAND_TOTAL.solved.load(), {}, "the total")
    if fault := kernel_fault(total, kernel):
        return not_yet(fault)
    if re.search(r"\b(atom|red)(?!\S*\.shared)\S*\.cta\b", getattr(kernel, "ptx", "")):
        return not_yet(
            "An atomic whose name ends in `_block` is one step only for the threads of its own "
            "block. Who else adds to this total?"
        )
    return passed("Every block's update arrives, and no two of them race.")
