"""Grading lesson 06's functions."""

import reprlib
from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.specification import Fault, Function, Specification, as_number
from companion.graph.walk import Dispatch


class Launches(NamedTuple):
    sizes: list[int]
    launch_us: float
    bytes_per_us: float

    def __str__(self) -> str:
        sizes, launch_us, bytes_per_us = self
        return f"launches of {sizes} bytes, {launch_us=} and {bytes_per_us=}"


def _predicted(predict_us: Function, case: Launches) -> np.ndarray:
    launches = [Dispatch("add", (i,), ("add",), size) for i, size in enumerate(case.sizes)]
    return as_number(predict_us(launches, case.launch_us, case.bytes_per_us))


def _of_sizes(formula: Function) -> Function:
    return lambda launches, *costs: formula(np.array([x.bytes_moved for x in launches]), *costs)


_PREDICTIONS: dict[Function, str] = {
    lambda sizes, each, rate: sum(sizes / rate): "times only the bytes. Add the launches.",
    lambda sizes, each, rate: len(sizes) * each: "times only the launches. Add the bytes' time.",
    lambda sizes, each, rate: (
        each + sum(sizes / rate)
    ): "pays `launch_us` once. Every launch pays it.",
    lambda sizes, each, rate: sum(each + sizes * rate): "multiplies the bytes by the rate. Divide.",
    lambda sizes, each, rate: (
        each + sizes[-1] / rate
    ): "times only the last launch. Add them all up.",
    lambda sizes, each, rate: sum(each + sizes // rate): "drops each launch's fraction, as `//` "
    "does. Use `/`.",
    lambda sizes, each, rate: len(sizes) * each + sum(sizes) // rate: "drops the total's fraction, "
    "as `//` does. Use `/`.",
    lambda sizes, each, rate: max(len(sizes) * each, sum(sizes / rate)): "takes the larger of the "
    "two costs. Here, let nothing overlap.",
}
PREDICTION = Specification(
    [
        Launches([6000, 1700], 7, 500),
        Launches([700], 2.5, 3000),
        Launches([40, 40, 81_001, 9, 40], 0.3, 70),
    ],
    _predicted,
    _of_sizes(lambda sizes, each, rate: sum(each + sizes / rate)),
    {_of_sizes(formula): text for formula, text in _PREDICTIONS.items()},
)


def grade_prediction(predict_us: Function) -> Feedback:
    if fault := PREDICTION.fault(predict_us):
        return not_yet(fault)
    return passed(
        "The prediction needs only two counts and their costs, so you can make it for a patch "
        "before anything runs."
    )


class Patch(NamedTuple):
    share: float
    gain: float

    def __str__(self) -> str:
        return f"share={self.share} and gain={self.gain}"


OVERALL = Specification(
    [Patch(0.3, 4), Patch(0.03, 7), Patch(1, 3), Patch(0, 5), Patch(0.9, 0.5)],
    lambda overall_gain, patch: as_number(overall_gain(*patch)),
    lambda share, gain: 1 / (1 - share + share / gain),
    {
        lambda share, gain: 1 - share + share / gain: "gives the new time. A speed-up is the old "
        "time over the new.",
        lambda share, gain: (
            1 - share + share * gain
        ): "averages the speeds. It is times that add up.",
        lambda share, gain: share * gain: "forgets the rest of the program, which takes as long "
        "as it did.",
        lambda share, gain: (
            1 / (1 - share)
        ): "gives the limit, as if the kernel took no time at all.",
        lambda share, gain: 1 / (share + (1 - share) / gain): "speeds up the rest of the program. "
        "`share` is the part that changes.",
    },
)


def grade_overall(overall_gain: Function) -> Feedback:
    if fault := OVERALL.fault(overall_gain):
        return not_yet(fault)
    return passed("That is Amdahl's law: a patch can save no more time than its kernel took.")


class Step(NamedTuple):
    logits: list[float]
    tokens: list[int]
    penalty: float

    def __str__(self) -> str:
        return f"logits = {self.logits}, tokens = {self.tokens} and penalty = {self.penalty}"


def _penalised(penalised: Function, step: Step) -> np.ndarray:
    logits = np.array(step.logits)
    result = penalised(logits, np.array(step.tokens, np.int64), step.penalty)
    if logits.tolist() != step.logits:
        raise Fault("changed `logits`, where it should return a new array")
    if np.shape(result) != logits.shape:
        raise Fault(f"gave `{reprlib.repr(result)}`, where every logit is needed")
    return np.array(result, float)


def _by_tally(weigh: Function) -> Function:
    def penalised(logits: Any, tokens: Any, penalty: float) -> Any:
        return logits - penalty * weigh(np.bincount(tokens, minlength=len(logits)))

    return penalised


PENALTY = Specification(
    [
        Step([2.0, -1.0, 0.5], [2, 0], 0.75),
        Step([1.5, 4.0, -3.0, 0.25, 7.0], [1, 2, 1, 1], 0.75),
        Step([3.0, -2.0], [], 0.75),
        Step([0.5, 6.0, -1.25, 2.0], [3, 0, 3], 2.5),
    ],
    _penalised,
    _by_tally(np.positive),
    {
        _by_tally(np.negative): "raises the logit of a repeated token. Subtract the penalty.",
        _by_tally(np.sign): "penalises a repeated token only once, as `tally[tokens] += 1` does.",
    },
    "logit {}",
)


def grade_penalty(penalised: Function) -> Feedback:
    if fault := PENALTY.fault(penalised):
        return not_yet(fault)
    return passed("Counting the tokens is a scatter-reduce into a wide row, just as in lesson 02.")
