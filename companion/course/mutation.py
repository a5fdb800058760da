"""Grading a learner's test: it must accept the right code, and reject each wrong version."""

import contextlib
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note


def _fails(test: Callable[[Any], Any], candidate: Any) -> bool:
    try:
        with contextlib.redirect_stdout(None):  # the learner has seen it print, on the right code
            test(candidate)
    except AssertionError:
        return True
    return False


def _must_accept(test: Callable[[Any], Any], right: Callable[..., Any], noun: str) -> None:
    """A bare `assert` says nothing of the value that it refused, so the message does."""
    case = f"the correct {noun}, which your test must accept"
    latest: list[Any] = []

    def watched(*args: Any, **kwargs: Any) -> Any:
        latest[:] = [right(*args, **kwargs)]
        return latest[0]

    note(case)
    try:
        test(watched)
    except AssertionError:
        for result in latest:
            note(f"{case} (its last call gave `{textwrap.shorten(repr(result), 120)}`)")
        raise


def grade_test(
    test: Callable[[Any], Any], right: Any, suspects: Mapping[Any, tuple[str, str]], noun: str
) -> Feedback:
    """Each suspect has its fault, and a pointer towards it that stops short of the answer."""
    _must_accept(test, right, noun)
    note(f"one of the wrong {noun}s")
    caught = [fault for wrong, (fault, _) in suspects.items() if _fails(test, wrong)]
    pointers = [pointer for fault, pointer in suspects.values() if fault not in caught]
    lines = [f"Your test caught {len(caught)} of {len(suspects)}."]
    lines += [f"Caught: one that {fault}." for fault in caught]
    if not caught:
        lines.append("A test must `assert` something about the result.")
    if pointers:
        return not_yet("\n".join([*lines, f"One that still passes {pointers[0]}"]))
    return passed("\n".join(lines))
