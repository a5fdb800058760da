"""Comparing an answer with the right code, and naming a mistake only when the results prove it."""

import contextlib
import numbers
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from companion.course.guard import note, raised, where

Case = TypeVar("Case")
Function = Callable[..., Any]


class Fault(Exception):
    """Something that a grader saw the answer do. Its text follows "With <case>, your code"."""

    def __init__(self, text: str, evidence: Any = None) -> None:
        super().__init__(text)
        self.evidence = evidence or text  # equal for two answers that behaved alike


def as_number(result: Any) -> np.ndarray:
    result = result[()] if isinstance(result, np.ndarray) else result
    if not isinstance(result, numbers.Real):
        raise Fault(f"gave `{reprlib.repr(result)}`, where one number is needed")
    return np.array(float(result))


def as_truth(result: Any) -> np.ndarray:
    if not isinstance(result, int | np.integer | np.bool_):
        raise Fault(f"gave `{reprlib.repr(result)}`, where True or False is needed")
    return np.array(bool(result))


def _agree(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return np.isclose(got, want, rtol=1e-5, atol=0, equal_nan=True)


def _are_alike(first: np.ndarray | Exception, second: np.ndarray | Exception) -> bool:
    if isinstance(first, Fault) and isinstance(second, Fault):
        return bool(first.evidence == second.evidence)
    if isinstance(first, Exception) or isinstance(second, Exception):
        return (type(first), str(first)) == (type(second), str(second))
    return bool(_agree(first, second).all())


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, np.bool_) else f"{value:.7g}"


@dataclass(frozen=True)
class Specification(Generic[Case]):
    """What a function must do. A test makes sure that the cases tell all the mistakes apart."""

    cases: Sequence[Case]  # the smallest first. As a string, each follows the word "With"
    observe: Callable[[Function, Case], np.ndarray]  # calls it on fresh inputs; may raise `Fault`
    right: Function
    mistakes: Mapping[Function, str]  # each text follows "code that", and ends with a next step
    place: str = "the result"  # of one observed value, with a {} for each index
    _wanted: dict[int, np.ndarray] = field(default_factory=dict, init=False)  # by the case's place

    def behaviour(self, function: Function, case: Case) -> np.ndarray | Exception:
        try:
            with np.errstate(all="ignore"):
                return self.observe(function, case)
        except Exception as error:
            return error

    def fault(self, answer: Function) -> str | None:
        """The smallest case that fails, and the cause if it is proven. None if all pass."""
        for at, case in enumerate(self.cases):
            note(str(case))
            if at not in self._wanted:
                self._wanted[at] = self.observe(self.right, case)
            got, want = self.behaviour(answer, case), self._wanted[at]
            if not _are_alike(got, want):
                difference = self._difference(got, want)
                stop = "" if difference.endswith(".") or "\n" in difference else "."
                return f"With {case}, {difference}{stop}{self._cause(answer)}"
        return None

    def _difference(self, got: np.ndarray | Exception, want: np.ndarray) -> str:
        if isinstance(got, Fault):
            return " ".join([f"your code {got}", *getattr(got, "__notes__", [])]) + where(got)
        if isinstance(got, Exception):
            return f"your code {raised(got)}"
        at = tuple(np.argwhere(~_agree(got, want))[0])
        return f"{self.place.format(*at)} should be {_shown(want[at])} and is {_shown(got[at])}"

    def _cause(self, answer: Function) -> str:
        suspects = list(self.mistakes)
        with contextlib.redirect_stdout(None):  # the learner has seen what it prints
            for case in self.cases:
                if suspects:
                    note(str(case))
                    got = self.behaviour(answer, case)
                    suspects = [x for x in suspects if _are_alike(got, self.behaviour(x, case))]
        if not suspects:
            return ""
        return f"\nOn every case, it behaves exactly like code that {self.mistakes[suspects[0]]}"
