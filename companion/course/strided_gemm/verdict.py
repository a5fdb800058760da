"""The diff under review, and the task of finding its risky lines."""

import re
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.reading import Diff
from companion.kernels.gemm import history


def diff() -> Diff:
    return Diff(history.before, history.merged)


def grade_lines(answer: Any) -> Feedback:
    if isinstance(answer, str) and re.fullmatch(r"[\d\s,]+", answer):
        answer = [int(number) for number in re.findall(r"\d+", answer)]
    chosen = answer if isinstance(answer, list | tuple | set | range) else [answer]
    if not all(isinstance(number, int | np.integer) for number in chosen):
        return not_yet("Give a list of line numbers from the diff's left margin, such as `[1, 2]`.")
    code, lines = diff(), set(chosen)
    faulty, lean = code.numbers_of(".blend("), code.numbers_of(".assign(")
    if lines == faulty:
        return passed(
            "Both compute beta·C even when beta is 0. The first is older than this patch, so the "
            "author did not cause the fault, only copied it. Say so when you report it."
        )
    if lines & lean:
        return not_yet(f"Line {min(lines & lean)} never reads C, so an old NaN cannot survive it.")
    if adding := lines & code.numbers_of(".add("):
        return not_yet(f"Line {min(adding)} runs only when beta is 1, where reading C is right.")
    if extra := lines - faulty:
        return not_yet(f"Line {min(extra)} does no arithmetic on C. Pick the lines that do.")
    if lines == {min(faulty)}:
        return not_yet("That is one. Does the new branch repeat it?")
    if lines:
        return not_yet("That is one. Read the unchanged lines too: is a dense C any safer?")
    return not_yet("There is at least one. Which lines run when alpha is 2 and beta is 0?")
