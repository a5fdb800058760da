"""Grading a learner's test: it must accept the right code, and reject each wrong version."""

import contextlib
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note, raised


def _trial(test: Callable[[Any], Any], version: Any) -> tuple[BaseException | None, list[Any]]:
    """How the test failed, if it did, and the result of its last call, if it made one."""
    latest: list[Any] = []

    def watched(*args: Any, **kwargs: Any) -> Any:
        latest.clear()
        latest.append(version(*args, **kwargs))
        return latest[0]

    try:
        test(watched)
    except BaseException as error:  # as in pytest, whose own `fail` raises no mere Exception
        return error, latest
    return None, latest


def _refusal(case: str, error: BaseException, latest: list[Any]) -> Feedback:
    """A bare `assert` says nothing of the value that it refused, so the message does."""
    results = (f" Its last call gave `{textwrap.shorten(repr(x), 120)}`." for x in latest)
    return not_yet(f"With {case}, your code {raised(error)}.{''.join(results)}")


def grade_test(
    test: Callable[[Any], Any], right: Any, suspects: Mapping[Any, tuple[str, str]], noun: str
) -> Feedback:
    """Each suspect has its fault, and a pointer towards it that stops short of the answer."""
    note(case := f"the correct {noun}, which your test must accept")
    error, latest = _trial(test, right)
    if error:
        return _refusal(case, error, latest)
    if not latest:
        return not_yet(f"Your test never gets a result from the {noun} that it is given.")
    with contextlib.redirect_stdout(None):  # the learner has seen it print, on the right code
        note(f"one of the wrong {noun}s")
        caught = [fault for wrong, (fault, _) in suspects.items() if _trial(test, wrong)[0]]
        note(case := f"the correct {noun} again, after the wrong ones")
        error, latest = _trial(test, right)
    if error:  # so the failures above may have had nothing to do with the versions
        return _refusal(case, error, latest)
    pointers = [pointer for fault, pointer in suspects.values() if fault not in caught]
    lines = [f"Your test caught {len(caught)} of {len(suspects)}."]
    lines += [f"Caught: one that {fault}." for fault in caught]
    if not caught:
        lines.append("A test catches a version by raising an error, as a false `assert` does.")
    if pointers:
        return not_yet("\n".join([*lines, f"One that still passes {pointers[0]}"]))
    return passed("\n".join(lines))
