"""The lessons run, and so do the released ones' calls.

This is the quick way: in this process, with no child and with the fewest timings. With `--slow`,
nbval also runs every notebook as a learner would.
"""

import ast
import re
from pathlib import Path

import nbformat
import pytest

from companion.course import build, guard, measure
from companion.hardware import timing

_PARTS = re.split(
    r"\n\[(.+)\]\n", Path(__file__).with_name("released_calls.txt").read_text("utf-8")
)
RELEASED_CALLS = dict(zip(_PARTS[1::2], map(str.splitlines, _PARTS[2::2]), strict=True))


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(guard, "_in_a_child", lambda function, args: guard.Outcome(function(*args)))
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-9)
    monkeypatch.setattr(measure, "BENCHMARK_ROUNDS", 2)
    monkeypatch.setattr(measure, "SUITE_ROUNDS", 1)


def verdicts(outputs):
    assert [x.traceback for x in outputs if x.output_type == "error"] == []
    return [x.data["text/plain"] for x in outputs if "kernel-review" in x.get("metadata", {})]


def statements(text):
    return [] if text.startswith("%") else [*map(ast.unparse, ast.parse(text).body)]


@pytest.mark.parametrize("source", build.sources(), ids=lambda path: path.stem)
def test_a_lesson_runs_with_its_saved_verdicts(source, shell):
    learners = {cell.id: cell.source for cell in build.generate(source, solved=False).cells}
    solved, have_run = nbformat.read(build.destination(source, solved=True), 4), set()
    for cell in (cell for cell in solved.cells if cell.cell_type == "code"):
        if learners.get(cell.id, cell.source) != cell.source:
            assert not any(x.startswith("Passed") for x in verdicts(shell(learners[cell.id])))
        assert verdicts(shell(cell.source)) == verdicts(cell.outputs)
        have_run.update(statements(cell.source))
    for call in RELEASED_CALLS.get(source.stem, []):
        if call not in have_run:
            assert all(x.startswith(("Passed", "Noted")) for x in verdicts(shell(call))), call


def test_no_released_lesson_has_gone():
    assert len(RELEASED_CALLS) == 8
    assert set(RELEASED_CALLS) <= {source.stem for source in build.sources()}
