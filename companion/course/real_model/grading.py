"""Grading lesson 06's functions, and working out why a wrong one is wrong."""

import math
import numbers
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.graph.walk import Dispatch

Function = Callable[..., Any]


def _fault(case: str, got: Any, want: float, slips: Mapping[str, float], nudge: str) -> str | None:
    """`slips` has the cause of each likely mistake, and the value that it gives."""
    if not isinstance(got, numbers.Real):
        return f"With {case}, it gave `{reprlib.repr(got)}`. Return one number."
    if math.isclose(got, want, rel_tol=1e-6):
        return None
    causes = (cause for cause, slip in slips.items() if math.isclose(got, slip, rel_tol=1e-6))
    return (
        f"With {case}, it should give {want:.6g} and gives {float(got):.6g}. {next(causes, nudge)}"
    )


def grade_prediction(predict_us: Function) -> Feedback:
    for sizes, launch_us, bytes_per_us in (
        ([6000, 1700], 7, 500),
        ([700], 2.5, 3000),
        ([40, 40, 81_001, 9, 40], 0.3, 70),
    ):
        case = f"launches of {sizes} bytes, {launch_us=} and {bytes_per_us=}"
        note(case)
        launches = [Dispatch("add", (i,), ("add",), size) for i, size in enumerate(sizes)]
        launching, moving = len(sizes) * launch_us, sum(sizes) / bytes_per_us
        slips = {
            "That is only the bytes. Add the launches, and let nothing overlap.": moving,
            "That is only the launches. Add the time for the bytes.": launching,
            "Every launch pays `launch_us`, not only the first.": launch_us + moving,
            "Divide the bytes by the rate.": launching + sum(sizes) * bytes_per_us,
            "That is only the last launch. Add them all up.": launch_us + sizes[-1] / bytes_per_us,
            "Use `/`, since `//` drops the fraction.": launching + sum(sizes) // bytes_per_us,
        }
        got = predict_us(launches, launch_us, bytes_per_us)
        nudge = "Work out the cost of one launch by hand, in µs."
        if fault := _fault(case, got, launching + moving, slips, nudge):
            return not_yet(fault)
    return passed("Two counts and two prices. You can do this for a patch before anything runs.")


def grade_overall(overall_gain: Function) -> Feedback:
    for share, gain in (0.3, 4), (0.03, 7), (1, 3), (0, 5), (0.9, 0.5):
        note(case := f"{share=} and {gain=}")
        after = 1 - share + share / gain
        slips = {
            "That is the new time. A speed-up is the old time over the new.": after,
            "That averages the speeds, but it is times that add up.": 1 - share + share * gain,
            "The rest of the program still takes as long as it did.": share * gain,
            "That is the limit, if the part took no time at all.": 1 / ((1 - share) or 1),
            "`share` is the part that changes, not the rest.": 1 / (share + (1 - share) / gain),
        }
        nudge = "Let the whole take 1 before. What do its two parts take afterwards?"
        if fault := _fault(case, overall_gain(share, gain), 1 / after, slips, nudge):
            return not_yet(fault)
    return passed("That is Amdahl's law: a patch can save no more than its kernel was taking.")


def grade_penalty(penalised: Function) -> Feedback:
    texts: tuple[tuple[list[float], list[int]], ...] = (
        ([2.0, -1.0, 0.5], [2, 0]),
        ([1.5, 4.0, -3.0, 0.25, 7.0], [1, 2, 1, 1]),
        ([3.0, -2.0], []),
    )
    for values, tokens in texts:
        note(case := f"logits = {values}, tokens = {tokens} and penalty = 0.75")
        logits, hits = np.array(values), np.array([tokens.count(i) for i in range(len(values))])
        got, want = penalised(logits, np.array(tokens, np.int64), 0.75), values - 0.75 * hits
        if logits.tolist() != values:
            return not_yet(f"With {case}, it changed `logits`. Return a new array.")
        if np.shape(got) != want.shape:
            return not_yet(f"With {case}, it gave `{reprlib.repr(got)}`. Return every logit.")
        for token in np.flatnonzero(~np.isclose(got, want))[:1]:
            cause = "Take `penalty` off once for each time that the token appears."
            if np.allclose(got, values + 0.75 * hits):
                cause = "That rewards a repeat. Subtract."
            elif np.allclose(got, values - 0.75 * (hits > 0)):
                cause = "A repeated token was penalised only once, as by `tally[tokens] += 1`."
            return not_yet(
                f"With {case}, logit {token} should be {want[token]:g} and is {got[token]:g}. "
                + cause
            )
    return passed("It is a scatter that sums into a wide row: the very case of lesson 02.")
