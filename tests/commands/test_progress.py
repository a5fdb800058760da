import shutil

import nbformat
import pytest
from nbformat.v4 import new_output

from companion.cli import main
from companion.commands.start import copy_lessons
from companion.course import check
from companion.course.checker import tasks
from companion.course.feedback import not_attempted, not_yet, passed
from companion.course.review_exam import grading
from companion.resources import NOTEBOOKS

START, EXAM = "00-start-here.ipynb", "07-review-exam.ipynb"
TOTAL, IN_START = len(tasks()), sum(task.startswith("start.") for task in tasks())


def save(path, lesson, feedback):
    """A lesson as Jupyter saves it, once these tasks have shown their feedback."""
    notebook = nbformat.read(NOTEBOOKS / lesson, 4)
    for task, shown in feedback.items():
        (cell,) = (cell for cell in notebook.cells if f'check("{task}"' in cell.source)
        cell.outputs = [new_output("execute_result", {"text/plain": repr(shown)})]
    nbformat.write(notebook, path)


@pytest.fixture
def line(tmp_path, capsys):
    def run():
        assert main(["progress", str(tmp_path)]) == 0
        return capsys.readouterr().out

    return run


def test_solved_notebooks_are_not_the_learners_work(tmp_path, line):
    copy_lessons(tmp_path)
    shutil.copy(tmp_path / "solutions" / START, tmp_path / "moved-up.ipynb")
    assert line() == f"Kernel Review: 0/{TOTAL} done\n"


def test_a_task_counts_once_from_its_best_copy(tmp_path, line):
    right, wrong = passed("Yes.\nWell done."), not_yet("No.")
    save(tmp_path / START, START, {"start.bytes": right, "start.floor": wrong})
    save(tmp_path / "mine.ipynb", START, {"start.bytes": right, "start.floor": right})
    newer = {"start.bytes": wrong, "start.claim": wrong, "start.read-cuda": not_attempted("Try.")}
    save(tmp_path / "00-start-here.new-abc123.ipynb", START, newer)
    assert line() == f"Kernel Review: 2/{TOTAL} done | L00 2/{IN_START} | not yet: start.claim\n"


@pytest.mark.parametrize("verdict", ["approve", "request changes"])
def test_right_and_wrong_exam_answers_look_the_same(monkeypatch, tmp_path, line, verdict):
    monkeypatch.setattr(grading, "SHEET", {})
    save(tmp_path / EXAM, EXAM, {"exam.gate": check("exam.gate", verdict, None)})
    assert line() == f"Kernel Review: 1/{TOTAL} done | L07 1/10\n"


@pytest.mark.parametrize("damage", ["", '{"cells": [{"ce', "[]", '{"cells": [7]}'])
def test_a_damaged_notebook_is_named_and_costs_no_other(tmp_path, capsys, damage):
    save(tmp_path / START, START, {"start.bytes": passed("Yes.")})
    (tmp_path / "broken.ipynb").write_text(damage)
    assert main(["progress", str(tmp_path)]) == 0
    output, errors = capsys.readouterr()
    assert f"1/{TOTAL} done" in output
    assert "broken.ipynb was not counted" in errors


def test_the_wrong_folder_is_an_error_and_not_a_zero(tmp_path, capsys):
    assert main(["progress", str(tmp_path / "elsewhere")]) == 1
    assert "no lessons of yours" in capsys.readouterr().err
