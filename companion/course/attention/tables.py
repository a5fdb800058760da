"""Lesson 12's tables: what its kernels give on the emulator, and what they gave on a GPU."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from companion.course.attention.inputs import QUERIES, Inputs, ordinary
from companion.course.attention.kernels import VERSIONS, attend, error, first_result
from companion.course.attention.on_a_gpu import TIMED_KEYS
from companion.course.figures import EMULATED
from companion.course.reading import Markdown, table
from companion.course.recording import label, recorded

LESSON = "attention"
SHORT, LONG = 256, 2048  # keys


def results(title: str, inputs: Inputs, versions: Iterable[str]) -> Markdown:
    got = {"should be": inputs.expected()[0, 0]} | {x: first_result(x, inputs) for x in versions}
    return table(["Input", *got], [[title, *(f"{x:.4g}" for x in got.values())]], EMULATED)


class Measured(NamedTuple):
    errors: tuple[float, float]  # on the short input, and on the long
    instructions: int  # on the short
    registers: int


def measured(version: str) -> Measured:
    short, long = (ordinary(keys, QUERIES) for keys in (SHORT, LONG))
    run, out = attend(version, short)
    errors = short.error_of(out), error(version, long)
    return Measured(errors, run.counts.instructions, VERSIONS[version].load().registers)


def measure() -> Markdown:
    rows = []
    for version in VERSIONS:
        errors, instructions, registers = measured(version)
        rows.append([version, *(f"{x:.5f}" for x in errors), f"{instructions:,}", str(registers)])
    errors_at = (f"error, {keys:,} keys" for keys in (SHORT, LONG))
    heads = ["Version", *errors_at, f"PTX instructions, {SHORT} keys", "registers"]
    return table(heads, rows, EMULATED)


def recorded_values() -> Markdown:
    rows = []
    for case, got in recorded(LESSON)["level"].items():
        keys, value = map(int, case.split(","))
        rows.append([f"{keys:,} values of {value:,}", *(f"{float(x):.4g}" for x in got.values())])
    return table(["Average of", *VERSIONS], rows, label(LESSON))


def timings() -> Markdown:
    rows = [
        [f"{int(queries):,} queries", *(f"{np.median(times):.0f} µs" for times in each.values())]
        for queries, each in recorded(LESSON)["times_us"].items()
    ]
    return table([f"Time for {TIMED_KEYS:,} keys", *VERSIONS], rows, label(LESSON))
