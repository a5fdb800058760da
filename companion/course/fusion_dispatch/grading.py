"""Grading lesson 04's matcher, its flag table and its formula."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from companion import Graph
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note
from companion.graph import flag
from companion.graph.nodes import schedule

# The outputs, as a learner would write them; whether their first two nodes fuse; and why.
PAIRS = [
    ("[norm * w + x]", True, "This is the pattern itself. The mul is stored, so it may be used."),
    ("[norm * w]", True, "The mul may be an output, because the kernel stores it."),
    ("[norm + w]", False, "Check both ops' names: the kernel would multiply."),
    ("[g.tanh(x) * w]", False, "Check both ops' names: the kernel would normalise."),
    ("[w * norm]", True, "A product is the same with its operands swapped."),
    ("[norm * x]", True, "The weight may have any shape that broadcasts to the norm's."),
    ("[norm + x * w]", False, "They are neighbours, but the mul does not read the norm."),
    ("[norm * w + norm]", False, "A later node needs the norm, which the kernel never stores."),
    ("[norm * norm]", False, "The kernel would look for its weight in memory, in vain."),
    ("[norm * w, norm]", False, "The caller wants the norm, which `uses` does not count."),
    ("[(y := norm * w) + y]", True, "The mul is stored, so it may be used any number of times."),
    ("[norm * taller]", False, "`x` is 3×5 and `taller` 3×3×5: this product has more rows than x."),
    ("[norm * w16]", False, "It would misread float16 weights. Check each operand's `dtype`."),
    ("[x16 * norm]", False, "The weight may be either operand, so check the types of both."),
]


def grade_matcher(can_fuse: Callable[[Any, Any], Any]) -> Feedback:
    for text, want, reason in PAIRS:
        g = Graph()
        x = g.input("x", (3, 5))
        names = {"g": g, "x": x, "norm": g.rms_norm(x), "w": g.input("w", 5)}
        names |= {"taller": g.input("taller", (3, 3, 5)), "w16": g.input("w16", 5, np.float16)}
        names |= {"x16": g.input("x16", x.shape, np.float16)}
        first, second = schedule(eval(text, names)).nodes[:2]
        case = f"`norm = g.rms_norm(x)` and the outputs `{text}`"
        note(case)
        got = can_fuse(first, second)
        if not isinstance(got, int | np.bool_):
            return not_yet(f"With {case}, you gave `{reprlib.repr(got)}`. Return True or False.")
        if bool(got) != want:
            return not_yet(
                f"With {case}, nodes 0 and 1 {'may' if want else 'must not'} fuse. {reason}"
            )
    return passed(
        "One condition finds the pattern, and five more keep it from changing the answer."
    )


READINGS = {
    "before": (flag.is_present, "It asks only whether the variable is set, to anything at all."),
    "draft": (flag.equals_one, "It compares what `atoi` gives with 1."),
    "merged": (flag.is_nonzero, "Any number but 0 counts. What does `atoi` make of a word?"),
}
VALUES = "0", "2", "true"


def grade_flag(before: Any, draft: Any, merged: Any) -> Feedback:
    for (name, (is_disabled, reason)), answer in zip(
        READINGS.items(), (before, draft, merged), strict=True
    ):
        answer = [answer] if isinstance(answer, str | int) else answer
        if not isinstance(answer, list | tuple | set) or not (
            given := {str(x).lower() for x in answer}
        ) <= {*VALUES}:
            return not_yet(
                f'For `{name}`, give a list of some of `"0"`, `"2"` and `"true"`, or `[]`.'
            )
        for value in VALUES:
            if (value in given) != is_disabled(value):
                return not_yet(f'Look again at "{value}" under `{name}`. {reason}')
    return passed(
        'The draft mended "0" and broke "2", which the review caught. But "true" used to disable '
        "fusion, and now silently does not."
    )


def grade_formula(formula: Callable[[tuple, tuple], Any]) -> Feedback:
    for a, b, factor, bias in (3, 1, 2, 0), (1.5, -0.25, 0.5, 4), (-7, 2.5, -3, 0.125):
        case = f"a = {a}, b = {b}, factor = {factor} and bias = {bias}"
        note(case)
        got = formula(tuple(map(np.float32, (a, b))), tuple(map(np.float32, (factor, bias, 0))))
        want = (a - b) ** 2 * factor + bias
        if not isinstance(got, int | float | np.number):
            return not_yet(f"With {case}, you gave `{reprlib.repr(got)}`. Return one number.")
        if not np.isclose(got, want):
            cause = "Subtract, square, and then scale."
            if np.isclose(got, want - bias):
                cause = (
                    "`scale` has a bias too. A kernel must apply it, or its pattern must refuse."
                )
            return not_yet(f"With {case}, it should give {want:g} and gave {got:g}. {cause}")
    return passed("Three launches and seven arrays have become one and three.")
