"""Grading the two pieces that the learner builds: the online softmax, and a row's maximum."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from companion.course.attention.inputs import QUERIES, TILE
from companion.course.attention.kernels import ROW_MAXIMA
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.launches import kernel_fault, launch
from companion.course.specification import Fault, Function, Specification, as_number
from companion.hardware.limits import WARP

STATE = "maximum", "total", "acc"


@dataclass(frozen=True)
class Step:
    state: tuple[float, float, float]
    scores: list[float]

    def __str__(self) -> str:
        state = ", ".join(f"{name}={x:g}" for name, x in zip(STATE, self.state, strict=True))
        return f"{state}, scores {self.scores} and values {self.values}"

    @property
    def values(self) -> list[float]:
        return [3, -1.5, 7, 0.25, 2][: len(self.scores)]


STEPS = [
    Step((-np.inf, 0, 0), [0.5, 2]),
    Step((1, 1.5, 4), [3, 2]),
    Step((4, 2.5, -3), [1, 3.5, -2]),
    Step((990, 1.25, 6), [991, 989.5, 992, 0, 990]),
    Step((-np.inf, 0, 0), [-1001, -1000, -1003]),
]


def _update(
    maximum: float, total: float, acc: float, scores: Any, values: Any, *, slip: str = ""
) -> tuple[float, float, float]:
    new = scores.max() if slip == "forgets" else max(maximum, scores.max())
    rescale = np.exp(new - maximum if slip == "inverts" else maximum - new)
    weights = np.exp(scores - (scores.max() if slip == "local" else new))
    total = total * (1 if slip in ("total", "both") else rescale) + weights.sum()
    acc = acc * (1 if slip in ("acc", "both") else rescale) + weights @ values
    return new, total, acc / total if slip == "divides" else acc


def _state_after(function: Function, step: Step) -> np.ndarray:
    result = function(*step.state, np.array(step.scores, float), np.array(step.values, float))
    if not isinstance(result, tuple | list | np.ndarray) or np.size(np.array(result, object)) != 3:
        raise Fault("did not return three numbers: the new `maximum`, `total` and `acc`")
    return np.array([as_number(each) for each in result])


_SLIPS = {
    "forgets": "takes the maximum of this tile alone. The earlier tiles count too.",
    "inverts": "rescales by exp(new − old). When the maximum rises, should old weights grow?",
    "local": "subtracts this tile's own maximum from its scores. Subtract the running one.",
    "total": "rescales `acc`, but not `total`. Both hold weights that used the old maximum.",
    "acc": "rescales `total`, but not `acc`. Both hold weights that used the old maximum.",
    "both": "never rescales. The old sums hold weights that used the old maximum.",
    "divides": "divides `acc` by `total`. That happens once, after the last tile.",
}
UPDATE = Specification(
    STEPS,
    _state_after,
    _update,
    {partial(_update, slip=slip): text for slip, text in _SLIPS.items()},
    "item {} of (maximum, total, acc), counted from 0,",
)


def grade_update(function: Function) -> Feedback:
    if fault := UPDATE.fault(function):
        return not_yet(fault)
    return passed(f"It is right on all {len(STEPS)} tiles, with scores from −1,003 to 992.")


def _scores(shift: int) -> np.ndarray:
    """Row i has its largest score in column i mod 8."""
    scores = np.random.default_rng(0).uniform(0, 9, (QUERIES, TILE)).round(1)
    scores[np.arange(QUERIES), np.arange(QUERIES) % TILE] = 10 + np.arange(QUERIES) * 7 % QUERIES
    return (scores + shift).astype(np.float32)


_SCORES = {"positive scores": _scores(0), "negative scores": _scores(-40)}


def _maxima(kernel: Function, case: str) -> np.ndarray:
    out = np.full(2 * WARP, np.nan, np.float32)
    launch(kernel, 1, WARP, _SCORES[case].flatten(), out)
    return out.reshape(QUERIES, -1)


def grade_row_max(kernel: Function) -> Feedback:
    place = "the maximum of row {}, in lane {} of that row's four,"
    maxima = Specification(list(_SCORES), _maxima, ROW_MAXIMA.solved.load(), {}, place)
    if fault := kernel_fault(maxima, kernel):
        return not_yet(f"{fault}\nAll four lanes of a row need its maximum, and no other row's.")
    return passed("Every lane has the maximum of each of its two rows.")
