"""Lesson 12's tables: what its kernels give on the emulator, and what they gave on a GPU."""

from collections.abc import Iterable, Mapping

import numpy as np

from companion.course.attention.inputs import Inputs, led_by
from companion.course.attention.kernels import VERSIONS, first_result
from companion.course.attention.on_a_gpu import LEADS, LEVEL, TIMED_KEYS
from companion.course.figures import EMULATED
from companion.course.reading import Markdown, table
from companion.course.recording import label, recorded

LESSON = "attention"


def results(title: str, inputs: Inputs, versions: Iterable[str]) -> Markdown:
    got = {"should be": inputs.expected()[0, 0]} | {x: first_result(x, inputs) for x in versions}
    return table(["Input", *got], [[title, *(f"{x:.4g}" for x in got.values())]], EMULATED)


def _row(title: str, want: float, got: Mapping[str, str]) -> list[str]:
    return [title, f"{want:.4g}", *(f"{float(x):.4g}" for x in got.values())]


def plain_runs() -> Markdown:
    level, led = recorded(LESSON)["level"], recorded(LESSON)["led"]
    rows = [_row(f"{n:,} values of {x}", x, level[f"{n}, {x}"]) for n, x in LEVEL]
    rows += [_row(f"A lead of {x}", led_by(x).expected()[0, 0], led[str(x)]) for x in LEADS]
    return table(["Input", "should be", *VERSIONS], rows, label(LESSON))


def errors() -> Markdown:
    rows = [
        [f"{int(keys):,} keys", *(f"{error:.2g}" for error in each.values())]
        for keys, each in recorded(LESSON)["errors"].items()
    ]
    return table(["Error on random inputs", *VERSIONS], rows, label(LESSON))


def timings() -> Markdown:
    times_us = recorded(LESSON)["times_us"]
    rows = [
        [f"{int(queries):,} queries", *(f"{np.median(times):.1f} µs" for times in each.values())]
        for queries, each in times_us.items()
    ]
    spread = max(np.ptp(x) / np.median(x) for each in times_us.values() for x in each.values())
    source = f"{label(LESSON)}; medians of rounds that differ by at most {spread:.1%}"
    return table([f"With {TIMED_KEYS:,} keys", *VERSIONS], rows, source)
