"""The kinds of exercise. A task is any function from the learner's answers to `Feedback`."""

import inspect
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from companion.course.cells import Cell
from companion.course.feedback import Feedback, Status, not_attempted, not_yet, passed
from companion.course.guard import guarded, is_stub
from companion.course.wholes import listed
from companion.emulator.compilers.shipped import tidied

Task = Callable[..., Feedback]


def _shown(answer: Any) -> str:
    try:
        return reprlib.repr(answer)
    except ValueError:  # Python will not write out an integer of over 4,300 digits
        return "…"


@dataclass(frozen=True)
class Number:
    right: float
    working: str  # the arithmetic, shown once the learner has it
    slips: Mapping[float, str]  # each likely wrong answer, and the thought behind it
    nudge: str  # for any other; it names no cause
    tolerance: float = 1e-9  # relative, for a question whose figures are rounded

    def __call__(self, answer: Any) -> Feedback:
        if isinstance(answer, tuple) or (isinstance(answer, str) and "," in answer):
            return not_yet("Give one number, without commas. Python allows `1_000` for a thousand.")
        if alone := listed(answer, 1):  # as when several lines were asked for
            answer = alone[0]
        try:
            is_hexadecimal = isinstance(answer, str) and "0x" in answer.lower()
            value = float.fromhex(answer) if is_hexadecimal else float(answer)
        except (TypeError, ValueError, OverflowError):
            return not_yet(f"`{_shown(answer)}` is not a number. Give one, with no unit.")
        is_near = partial(math.isclose, value, rel_tol=self.tolerance)
        if is_near(self.right):
            return passed(self.working)
        causes = (cause for slip, cause in self.slips.items() if is_near(slip))
        return not_yet(next(causes, self.nudge))


def _words(text: Any) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold()) if isinstance(text, str) else []


@dataclass(frozen=True)
class Choice:
    replies: Mapping[str, str]  # each option, and what to say about it
    right: str | None = None  # None for an opinion

    def __call__(self, answer: Any) -> Feedback:
        for option, reply in self.replies.items():
            if _words(option) == _words(answer):
                if self.right is None:
                    return Feedback(Status.NOTED, reply)
                return passed(reply) if option == self.right else not_yet(reply)
        options = ", ".join(f'`"{option}"`' for option in self.replies)
        return not_yet(f"`{_shown(answer)}` is not one of the options: {options}.")


@dataclass(frozen=True)
class Code:
    """A function of the learner's, which `grade` tries out in a child process."""

    parameters: str  # as in the stub
    grade: Task

    def __call__(self, function: Any) -> Feedback:
        if not callable(function):
            return not_yet("Give `check` the function itself: its name, with no brackets after it.")
        try:
            inspect.signature(getattr(function, "py_func", function)).bind(*self.parameters.split())
        except (TypeError, ValueError):
            return not_yet(f"The function must take `({self.parameters})`, in that order.")
        if is_stub(function):
            return not_attempted("Replace the `raise` line with your code, and run the cell again.")
        outcome = guarded(self.grade, function)
        feedback = not_yet(outcome.problem) if outcome.problem else outcome.value
        return replace(feedback, printed=outcome.printed)


@dataclass(frozen=True)
class Edit:
    """A kernel to mend in a `%%cuda` or `%%triton` cell or, with no compiler, its Python twin.

    A cell's kernel needs no child process: the emulator contains whatever it does.
    """

    cell: Cell  # with its solution marked
    twin: Code
    grade: Task

    def __call__(self, kernel: Any) -> Feedback:
        if not isinstance(getattr(kernel, "source", None), str):
            if not callable(kernel):
                return not_yet("Give `check` the kernel itself: its name, with nothing after it.")
            if type(kernel).__module__.startswith("triton."):
                return not_yet(f"Keep `{self.cell.lines[0]}` as the first line of its cell.")
            return self.twin(kernel)
        if tidied(kernel.source) == tidied(self.cell.unsolved.source):
            return not_attempted("Edit the kernel's cell and run it. Then run this one again.")
        return self.grade(kernel)
