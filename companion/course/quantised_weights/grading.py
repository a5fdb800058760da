"""Grading lesson 11's words: those that break a patch, and those that prove the merged lookup."""

from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.quantised_weights import kernels

FRIENDLY, MOST_TESTS, HALF = 0x32103210, 8, 1 << 16
# For each suspect: what a word that exposes it has shown, and a pointer if none has.
_LESSONS = {
    "A": (
        "lets a code's top bit reach `prmt`, which takes it to mean: fill the byte with its sign",
        "Which bit of each code does `__byte_perm` ignore? Do your words ever set it?",
    ),
    "B": (
        "has a mask that is a digit short, so the top code of each half never picks from `upper`",
        "Count the digits of its mask. Which codes does it leave out?",
    ),
    "C": (
        "takes the word's two halves in the wrong order",
        "Which half does it take when `h` is 0? Could your words tell?",
    ),
    "D": (
        "takes a code of 0 for a weight of zero, but its level is −127",
        "Which word takes its new path, and what should that word give?",
    ),
}


def grade_tests(given: Any) -> Feedback:
    try:
        words = kernels.as_words(given, MOST_TESTS)
    except ValueError as error:
        return not_yet(f"That cannot be run, because {error}.")
    if (words == FRIENDLY).all():
        return not_attempted("All four patches are right for that word. Add some to the list.")
    caught, survivors = [], []
    for letter, (fault, pointer) in _LESSONS.items():
        if len(wrong := kernels.look_up(letter, words).wrong):
            caught.append(f"`0x{words[wrong[0]]:08X}` exposes patch {letter}. It {fault}.")
        else:
            survivors.append(f"Patch {letter} survives. {pointer}")
    tally = f"Your words caught {len(caught)} of {len(_LESSONS)}."
    return (not_yet if survivors else passed)("\n".join([tally, *caught, *survivors[:1]]))


def grade_proof(given: Any) -> Feedback:
    try:
        words = kernels.as_words(given)
    except ValueError as error:
        return not_yet(f"That cannot be run, because {error}.")
    halves = {"low": words % HALF, "high": words // HALF}
    for name, values in halves.items():
        if len(missing := np.setdiff1d(np.arange(HALF), values)):
            return not_yet(
                f"The {name} half of your words takes {HALF - len(missing):,} of its {HALF:,} "
                f"values. It is never `0x{missing[0]:04X}`, so a fault there would go unseen."
            )
    if (halves["low"] == halves["high"]).all():
        return not_yet(
            "Each half takes every value, but the two are always equal. A lookup that mixed them "
            "up, as patch C does, would pass. Let them differ."
        )
    lookup = kernels.look_up("merged", words)
    if len(lookup.wrong) or lookup.run.findings:
        return not_yet("The merged lookup failed on the emulator. That is our fault, not yours.")
    return passed(
        f"The emulator ran the merged C++ on your {len(words):,} words, with no finding, and all "
        f"{lookup.got.size:,} levels equal the table's. Each half took all {HALF:,} values, and no "
        "level depends on the other half, so the lookup is right for all 2³² words."
    )


def grade_constant(given: Any) -> Feedback:
    """On every four nibbles, a byte each."""
    if not isinstance(given, int | np.integer) or not 0 <= given < 2**32:
        return not_yet("Give one whole number from 0 to 0xFFFFFFFF, such as `0x01010101`.")
    codes = kernels.codes_of(np.arange(HALF, dtype=np.uint32))[:, :4].astype(np.uint8)
    got = ((codes.view("<u4") + np.uint32(given)) ^ np.uint32(0x80808080)).view(np.int8)
    if len(wrong := np.argwhere(got != codes.astype(np.int8) - 8)):
        row, place = wrong[0]
        code = int(codes[row, place])
        return not_yet(
            f"With code {code} in byte {place}, that byte should be {code - 8} and is "
            f"{got[row, place]}. What does flipping a byte's top bit do to its signed value?"
        )
    return passed(
        f"It is right for all {HALF:,} inputs. Adding 120 never carries out of a byte, and "
        "flipping the top bit then takes off 128."
    )
