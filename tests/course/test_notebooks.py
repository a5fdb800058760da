"""The generated notebooks match their source. test_running.py and nbval run them."""

import re

import nbformat
import pytest

from companion.course import build
from companion.course.checker import tasks
from companion.resources import NOTEBOOKS
from tests.course.lessons import edits

each_lesson = pytest.mark.parametrize("source", build.sources(), ids=lambda path: path.stem)


def saved(source, solved):
    return nbformat.read(build.destination(source, solved=solved), as_version=4)


def checks(notebook):
    return [cell for cell in notebook.cells if re.search(r"^check\(", cell.source, re.MULTILINE)]


@each_lesson
@pytest.mark.parametrize("solved", [False, True], ids=["learner", "solved"])
def test_no_drift(source, solved):
    notebook = saved(source, solved)
    for cell in notebook.cells:
        if solved and cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    assert notebook == build.generate(source, solved=solved), "run python -m companion.course.build"


def test_every_notebook_has_a_source():
    lessons = [source.stem for source in build.sources()]
    for folder in NOTEBOOKS, NOTEBOOKS / "solutions":
        assert sorted(path.stem for path in folder.glob("*.ipynb")) == lessons


@each_lesson
def test_every_solution_passes(source):
    """Each run compares these saved outputs with fresh ones."""
    cells = checks(saved(source, solved=True))
    assert len(cells) >= 5 or source.stem == "14-your-own-review"  # a template, with no marks
    for cell in cells:
        assert "nbval-check-output" in cell.metadata.tags
        assert cell.outputs[-1].data["text/plain"].startswith(("Passed", "Noted"))


@each_lesson
def test_each_coding_task_has_three_hints_and_an_explained_solution(source):
    cells = build.generate(source, solved=True).cells
    learners = {cell.id: cell.source for cell in saved(source, solved=False).cells}
    assert not any("SOLUTION" in text or "**Why.**" in text for text in learners.values())
    for before, cell, after in zip(cells, cells[1:], cells[2:], strict=False):
        is_coding = re.search("NotImplementedError|your cases here", learners.get(cell.id, ""))
        if is_coding and cell.cell_type == "code":
            assert before.source.count("<summary>Hint") == 3
            assert after.source.startswith("**Why.**")


@pytest.mark.parametrize("name", edits())
def test_each_kernel_to_edit_has_three_hints_and_an_explained_solution(name):
    (source,) = (path for path in build.sources() if f'"{name}"' in path.read_text("utf-8"))
    texts = [cell.source for cell in build.generate(source, solved=True).cells]
    place = texts.index(edits()[name].cell.solved.text)
    assert texts[place - 1].count("<summary>Hint") == 3
    assert f'check("{name}"' in texts[place + 1] and texts[place + 2].startswith("**Why.**")


def test_every_task_is_in_a_lesson():
    text = "".join(source.read_text("utf-8") for source in build.sources())
    assert sorted(re.findall(r'^check\("(.+?)"', text, re.MULTILINE)) == sorted(tasks())
