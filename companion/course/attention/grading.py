"""Grading lesson 12's inputs and its tolerance, by running the kernels on the emulator."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from companion.course.attention.inputs import LARGEST, TILE, Inputs, led_by, level, ordinary, scored
from companion.course.attention.kernels import error, first_result
from companion.course.attention.wording import grounds_missing
from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.rubric import MOST_CHARACTERS
from companion.course.wholes import listed, whole

MOST_KEYS, MOST_TESTS, MOST_SCORES, LARGEST_SCORE = 1024, 6, 128, 1000
EXPOSED = 0.02  # an error that rounding cannot explain, over so few tiles
TESTED_KEYS, MARGIN = 256, 1.5


def as_real(given: Any, name: str, largest: float) -> float:
    """The text of its error is for the learner, as in the next two."""
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= largest:
        raise ValueError(f"{name} must be a number no further from zero than {largest:,g}")
    return number


def as_level(given: Any) -> tuple[int, float]:
    if (pair := listed(given, 2)) is None or len(pair) != 2:
        raise ValueError("it must be a pair, `(keys, value)`")
    if (keys := whole(pair[0])) is None or keys not in range(TILE, MOST_KEYS + 1, TILE):
        raise ValueError(f"the number of keys must be a multiple of 8, from 8 to {MOST_KEYS:,}")
    return keys, as_real(pair[1], "the value, which is stored as a float16,", LARGEST)


def as_scored(given: Any) -> Inputs:
    """The values are ours: irregular, from 1 to 9."""
    scores = listed(given, MOST_SCORES)
    if not scores or len(scores) % TILE:
        raise ValueError(f"it must be a list of 8, 16, 24 or more scores, up to {MOST_SCORES}")
    values = np.random.default_rng(1).uniform(1, 9, len(scores))
    return scored([as_real(score, "each score", LARGEST_SCORE) for score in scores], values)


@dataclass(frozen=True)
class Overflow:
    """A level input on which one version overflows, and the next should not."""

    fails: str
    survives: str
    if_too_small: str
    if_too_large: str
    lesson: str
    promised: float | None = None  # the largest sum that counts, if not the largest that survives

    def __call__(self, given: Any) -> Feedback:
        try:
            keys, value = as_level(given)
        except ValueError as refusal:
            return not_yet(f"That cannot be run, because {refusal}.")
        old, new = (first_result(x, level(keys, value)) for x in (self.fails, self.survives))
        said = f"With {keys:,} values of {value:g}, `{self.fails}` gives {old:.5g}"
        if math.isfinite(old):
            return not_yet(f"{said}, so it has not overflowed. {self.if_too_small}")
        is_too_large = keys * abs(value) > self.promised if self.promised else not np.isfinite(new)
        if is_too_large:
            return not_yet(f"{said}. {self.if_too_large}")
        note = "" if math.isfinite(new) else " This near its limit, rounding overflows that too."
        return passed(f"{said}, and `{self.survives}` gives {new:.5g}.{note} {self.lesson}")


def grade_underflow(given: Any) -> Feedback:
    try:
        inputs = led_by(lead := as_real(given, "the lead", LARGEST_SCORE))
    except ValueError as refusal:
        return not_yet(f"That cannot be run, because {refusal}.")
    old, new = (first_result(version, inputs) for version in ("before", "corrected"))
    said = (
        f"With a lead of {lead:g}, the result should be {inputs.expected()[0, 0]:.4g}. `before` "
        f"gives {old:.4g}, and `corrected` gives {new:.4g}."
    )
    if not math.isfinite(old):
        return not_yet(f"{said} An inf is an overflow. A larger lead makes the weights smaller.")
    if new != 0:
        return not_yet(f"{said} A trailing weight is exp(−lead) / 8. When is that below 2⁻²⁵?")
    if old == 0:
        return not_yet(f"{said} Both have lost the weights, so the offset is not to blame.")
    return passed(
        f"{said} Without the offset, weights vanish at a lead of 25 ln 2 = 17.33. With it, they "
        "vanish at 22 ln 2 = 15.25."
    )


# For each suspect: what scores that expose it have shown, and a pointer if none have.
_LESSONS = {
    "A": (
        "raises the maximum again on every tile, until the weights underflow",
        "Follow its maximum through several tiles of equal scores. Where is it after ten?",
    ),
    "B": (
        "never lets the maximum fall below 0, so very negative scores all underflow",
        "For which scores is 0 not a harmless start? Small ones only lose a few bits.",
    ),
    "C": (
        "gives the two halves of a row different maxima, so their weights do not compare",
        "Which lanes no longer hear from each other? Give their columns different scores.",
    ),
    "D": (
        "rescales the sum, but not the accumulator, when the maximum rises by less than ln 2",
        "When is `rescale` between 0.5 and 1? It takes a second tile.",
    ),
}


def grade_tests(given: Any) -> Feedback:
    if not (items := listed(given, MOST_TESTS)):
        return not_yet(f"Give a list of 1 to {MOST_TESTS} tests, each a list of scores.")
    tests = {}
    for place, each in enumerate(items, 1):
        try:
            tests[place] = as_scored(each)
        except ValueError as refusal:
            return not_yet(f"The check cannot run test {place}, because {refusal}.")
    if all(len(test.k) == TILE and not test.k.any() for test in tests.values()):
        return not_attempted("All four patches are right on one tile of zeros. Add some tests.")
    caught, survivors = [], []
    for letter, (fault, pointer) in _LESSONS.items():
        exposing = (place for place, test in tests.items() if error(letter, test) > EXPOSED)
        if place := next(exposing, 0):
            caught.append(f"Test {place} exposes patch {letter}. It {fault}.")
        else:
            survivors.append(f"Patch {letter} survives. {pointer}")
    tally = f"Your tests caught {len(caught)} of {len(_LESSONS)}."
    return (not_yet if survivors else passed)("\n".join([tally, *caught, *survivors[:1]]))


@cache
def ordinary_error(version: str) -> float:
    return error(version, ordinary(TESTED_KEYS))


def grade_tolerance(given: Any, reason: Any) -> Feedback:
    try:
        tolerance = as_real(given, "the tolerance", 1)
    except ValueError as refusal:
        return not_yet(f"That cannot be used, because {refusal}. For 1%, write `0.01`.")
    sound, faulty = ordinary_error("corrected"), ordinary_error("short")
    if tolerance < sound:
        return not_yet(
            f"At {tolerance:.2g}, the test fails the sound kernel. How large is one rounding to "
            "float16, and how many does the accumulator go through?"
        )
    if tolerance < MARGIN * sound:
        return not_yet(
            f"The sound kernel's error is {sound:.2g}, which only just passes. Allow at least "
            f"{MARGIN} times that, to leave room for another seed, or another GPU."
        )
    if tolerance >= faulty:
        return not_yet(f"At {tolerance:.2g}, the test passes a kernel that skips its last tile.")
    if not isinstance(reason, str) or len(reason) > MOST_CHARACTERS:
        return not_yet(
            "That tolerance works. Give your reason too, as a string of a sentence or two."
        )
    if lacks := grounds_missing(reason):
        return not_yet(
            f"That tolerance works. In your reason, the check could not find {', or '.join(lacks)}."
        )
    return passed(
        f"The sound kernel's error is {sound:.2g}, and one that skips its last tile has "
        f"{faulty:.2g}. Your {tolerance:.2g} tells them apart. Your reason names a type and a "
        "count, which is all that the check can see. Here is ours: 32 tiles make up to 64 "
        "roundings of 2⁻¹¹. That is about 0.03 if they all go one way, and √64 × 2⁻¹¹ = 0.004 if "
        "they fall at random. Take something between, and work it out again for a longer test."
    )
