"""Lesson 09's tables: the emulator's counts, and what a GPU made of the same launches."""

import math
from dataclasses import asdict, astuple

from companion.course import reading
from companion.course.figures import EMULATED
from companion.course.memory_traffic.kernels import VERSIONS, Shape, as_shape, grid_and_block, trial
from companion.course.memory_traffic.on_a_gpu import COUNTED, LARGE, METRICS, RUNS
from companion.course.reading import Markdown
from companion.course.recording import label, recorded
from companion.emulator.report import HEADS

LESSON = "memory_traffic"


def counts(matrices: int, rows: int, cols: int) -> Markdown:
    """Of each version, on that shape."""
    shape, table = as_shape((matrices, rows, cols)), []
    for version, cell in VERSIONS.items():
        kernel, block = cell.load(), grid_and_block(version, shape)[1]
        figures = [*astuple(trial(version, shape).run.counts), kernel.registers]
        table.append([version, *(f"{x:,}" for x in figures), f"{kernel.occupancy(block):.1%}"])
    # The longest word may break, so that eight columns fit on a slide.
    heads = [head.replace("instructions", "instruc\N{SOFT HYPHEN}tions") for head in HEADS]
    return reading.table([str(shape), *heads, "registers", "occupancy"], table, EMULATED)


def emulated(version: str, shape: Shape) -> dict[str, int]:
    """The large matrix has only whole tiles, so one tile's counts are multiplied."""
    if shape != LARGE:
        return asdict(trial(version, shape).run.counts)
    blocks = math.prod(grid_and_block(version, shape)[0])
    return {name: blocks * x for name, x in emulated(version, Shape(1, 32, 32)).items()}


def against_ncu() -> Markdown:
    small = (shape for shape in COUNTED if shape != LARGE)
    launches = [(x, shape) for shape in small for x in ("before", "unpadded", "merged")]
    table = []
    for version, shape in [*launches, ("merged", LARGE)]:
        ours, theirs = emulated(version, shape), recorded(LESSON)["counts"][str(shape)][version]
        pairs = (
            f"{ours[x]:,} {'=' if ours[x] == theirs[x] else '≠'} {theirs[x]:,}" for x in METRICS
        )
        table.append([f"{version}, {shape}", *pairs])
    source = (
        f"Left of each sign: {EMULATED} (in the last row, one block times their number). "
        f"Right: Nsight Compute, {label(LESSON)}"
    )
    return reading.table(["Launch", *HEADS[1:]], table, source)


def wrong_runs() -> Markdown:
    versions = ["merged", "unpadded", "barrier", "second tile"]
    table = [
        [shape, *(f"{wrong[version]:,}" for version in versions)]
        for shape, wrong in recorded(LESSON)["wrong runs"].items()
    ]
    return reading.table([f"Wrong runs in {RUNS:,}", *versions], table, label(LESSON))
