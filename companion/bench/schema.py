"""What each field of a result file may hold. Whatever passes can be reported and plotted."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

Rule = tuple[Callable[[Any], bool], str]  # a test, and what it asks for

# Far beyond any machine, yet no ratio of two such values overflows. NaN is between nothing.
SMALLEST, LARGEST = 1e-9, 1e24
MAX_ROUNDS = 200


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and SMALLEST <= value <= LARGEST


def _is_series(times: Any) -> bool:
    return (
        isinstance(times, list) and 0 < len(times) <= MAX_ROUNDS and all(map(_is_positive, times))
    )


def _or_null(rule: Rule) -> Rule:
    holds, wanted = rule
    return lambda value: value is None or holds(value), f"{wanted}, or null"


_TEXT: Rule = lambda x: isinstance(x, str), "text"
_LIST: Rule = lambda x: isinstance(x, list), "a list"
_OBJECT: Rule = lambda x: isinstance(x, dict), "an object"
_POSITIVE: Rule = _is_positive, f"a number from {SMALLEST:g} to {LARGEST:g}"
_COUNT: Rule = lambda x: x == 0 or _is_positive(x), f"a number from 0 to {LARGEST:g}"
_THREADS = _or_null((lambda x: type(x) is int and 0 < x < 1 << 16, "a count of threads"))
_SERIES: Rule = _is_series, f"a list of 1 to {MAX_ROUNDS} positive times"

_RUN: dict[str, Rule] = {
    "device": (lambda x: x in ("cpu", "gpu"), '"cpu" or "gpu"'),
    "device_name": _TEXT,
    "date": _TEXT,
    "commit": _or_null(_TEXT),
    "versions": _OBJECT,
    "ceilings": (lambda x: isinstance(x, list) and len(x) > 0, "a list of one or more"),
    "measurements": _LIST,
}
_CEILINGS = {"threads": _THREADS, "bytes_per_s": _POSITIVE, "flops_per_s": _POSITIVE}
_MEASUREMENT = {
    "topic": _TEXT,
    "case": _TEXT,
    "threads": _THREADS,
    "flops": _COUNT,
    "bytes_moved": _COUNT,
    "times_us": _OBJECT,
    "target": _or_null(_POSITIVE),
    "host_us": _or_null(_COUNT),
    "against": _or_null(_TEXT),
}
_OPTIONAL = {"target", "host_us", "against"}


def _check(value: Any, rule: Rule, where: str) -> None:
    holds, wanted = rule
    if not holds(value):
        raise ValueError(f"{where} is {reprlib.repr(value)}, but must be {wanted}")


def _check_fields(fields: Any, rules: Mapping[str, Rule], where: str) -> None:
    _check(fields, _OBJECT, where)
    if odd := sorted((fields.keys() ^ rules.keys()) - _OPTIONAL.intersection(rules)):
        raise ValueError(f"in {where}, a field is missing or unknown: {reprlib.repr(odd)}")
    for name, value in fields.items():
        _check(value, rules[name], f"in {where}, {name}")


def _check_measurement(fields: Any, thread_counts: set[int | None], where: str) -> None:
    _check_fields(fields, _MEASUREMENT, where)
    times = fields["times_us"]
    for contender, series in times.items():
        _check(series, _SERIES, f"in {where}, times_us for {reprlib.repr(contender)}")
    for contender in "tuned", fields.get("against") or "tuned":
        if contender not in times:
            raise ValueError(f"{where} has no times for {reprlib.repr(contender)}")
    if len(set(map(len, times.values()))) > 1:
        raise ValueError(f"in {where}, the contenders have different numbers of rounds")
    if fields["threads"] not in thread_counts:
        raise ValueError(f"{where} has a count of threads for which there are no ceilings")


def check_run(fields: dict[str, Any]) -> None:
    """Raise a ValueError that names the first bad value."""
    _check_fields(fields, _RUN, "the run")
    for name, number in fields["versions"].items():
        _check(number, _TEXT, f"the version of {reprlib.repr(name)}")
    for place, ceilings in enumerate(fields["ceilings"], 1):
        _check_fields(ceilings, _CEILINGS, f"ceilings {place}")
        if (ceilings["threads"] is None) != (fields["device"] == "gpu"):
            raise ValueError(f"in ceilings {place}, threads must be null on a GPU, and only there")
    thread_counts = {ceilings["threads"] for ceilings in fields["ceilings"]}
    for place, measurement in enumerate(fields["measurements"], 1):
        _check_measurement(measurement, thread_counts, f"measurement {place}")
