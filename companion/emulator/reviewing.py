"""`review`: two versions of some code, on the same cases, as evidence for a pull request."""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from companion.emulator.comparing import Side
from companion.emulator.copies import Copies
from companion.emulator.evidence import Outcome, Review
from companion.hardware.timing import Ratio, format_time, time_on_cpu

Function = Callable[..., Any]
ROUNDS = 16


def _speed(times_us: dict[str, list[float]]) -> str:
    old, new = times_us["before"], times_us["after"]
    gain = Ratio.of(old, new)
    reading = "faster" if gain.value > 1 else "slower"
    if gain.within_noise:
        reading = "no difference that this run can show"
    before, after = format_time(statistics.median(old)), format_time(statistics.median(new))
    return f"Measured on this CPU: {before} before, {after} after. Speed {gain}: {reading}."


def _try(
    before: Function, after: Function, reference: Function | None, arguments: tuple,
    tolerance: float | None,
) -> Outcome:  # fmt: skip
    old, new = Side.of(before, arguments), Side.of(after, arguments)
    differences = {"after and before": new.difference_from(old, tolerance)}
    right = Side.of(reference, arguments) if reference else None
    if right:
        differences["before and the reference"] = old.difference_from(right, tolerance)
        differences["after and the reference"] = new.difference_from(right, tolerance)
    old.values = new.values = {}  # a report need not keep every case's arrays alive
    if old.launches or new.launches or any(differences.values()):
        return Outcome(
            old, new, differences, {}, "", has_broken_reference=bool(right and right.error)
        )
    calls = {
        "before": partial(before, *Copies(arguments).arguments),
        "after": partial(after, *Copies(arguments).arguments),
    }
    times_us = time_on_cpu(calls, ROUNDS)
    return Outcome(old, new, differences, times_us, _speed(times_us))


def _check_function(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(
            f"{name} is {function!r:.80}; it must be a function, such as "
            "`lambda x: kernel[1, 32](x)`"
        )


def check_cases(cases: object) -> None:
    if not isinstance(cases, Mapping) or not cases:
        raise TypeError(
            'cases must be a dict of at least one name and its arguments, as in {"ragged": (x, 33)}'
        )
    for name, arguments in cases.items():
        if not isinstance(arguments, tuple | list):
            raise TypeError(
                f"the case {name!r} is a {type(arguments).__name__}; it must be a tuple of "
                "arguments, as in (x,)"
            )


def review(
    before: Function, after: Function, cases: Mapping[str, tuple], *,
    reference: Function | None = None, tolerance: float | None = None,
) -> Review:  # fmt: skip
    """Call each function on fresh copies of each case's arguments, and compare all that it did."""
    _check_function("before", before)
    _check_function("after", after)
    if reference is not None:
        _check_function("reference", reference)
    check_cases(cases)
    outcomes = {}
    for name, arguments in cases.items():
        outcomes[str(name)] = _try(before, after, reference, tuple(arguments), tolerance)
    return Review(outcomes)
