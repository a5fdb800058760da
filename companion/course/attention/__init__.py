"""Lesson 12, attention: what its notebook calls."""

import ast
import textwrap
from collections.abc import Sequence

from companion.course import panels, reading, recording
from companion.course.attention import grading, inputs, kernels, tables
from companion.course.attention.fragments import explore_fragments
from companion.course.attention.ranges import explore_range
from companion.course.attention.tables import measure, recorded_values, timings
from companion.course.attention.tiles import explore_tiles
from companion.course.cells import Patches
from companion.course.reading import Diff, Markdown
from companion.emulator import Finding
from companion.resources import PACKAGE

__all__ = [
    "against_pytorch",
    "average",
    "compare",
    "diff",
    "explore_fragments",
    "explore_range",
    "explore_tiles",
    "findings",
    "inner_loop",
    "measure",
    "recorded_values",
    "review",
    "suspects",
    "timings",
    "transcript",
]


def diff() -> Diff:
    return kernels.BEFORE.diff(kernels.MERGED, "before → merged")


def average(keys: int, value: float) -> Markdown:
    """What the old and the merged kernel make of equal scores and equal values."""
    keys, value = grading.as_level((keys, value))
    title = f"{keys:,} values of {value:g}"
    return tables.results(title, inputs.level(keys, value), ["before", "merged"])


def suspects() -> Patches:
    return Patches(kernels.CORRECTED, kernels.SUSPECTS)


def compare(scores: Sequence[float]) -> Markdown:
    """What the corrected kernel and each suspect make of those scores."""
    given = grading.as_scored(scores)
    letters = (title[0] for title in kernels.SUSPECTS)
    return tables.results(f"{len(given.k)} scores", given, ["corrected", *letters])


def findings(version: str, keys: int, value: float) -> list[Finding]:
    return kernels.attend(version, inputs.level(*grading.as_level((keys, value))))[0].findings


def transcript(*runs: str) -> recording.Transcript:
    return recording.transcript(tables.LESSON, *runs)


def against_pytorch() -> Markdown:
    return panels.by_the_wall_clock("causal attention, 2,048 tokens, bfloat16")


def inner_loop() -> Markdown:
    """The tuned GPU kernel's online softmax. It is read as text, so that it needs no compiler."""
    text = (PACKAGE / "kernels/nn/ops/attention/gpu_tiled.py").read_text(encoding="utf-8")
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    (weigh,) = (function for function in functions if function.name == "weigh")
    body = textwrap.dedent(
        "\n".join(text.splitlines()[weigh.body[0].lineno - 1 : weigh.end_lineno])
    )
    header = f"def weigh({', '.join(each.arg for each in weigh.args.args)}):"
    return Markdown(f"```python\n{header}\n{textwrap.indent(body, '    ')}\n```")


def review() -> Markdown:
    return reading.review("attention")
