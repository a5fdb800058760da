import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from companion.cli import main
from companion.commands.progress import MOST_BYTES
from companion.commands.start import copy_lessons
from companion.course import check
from companion.course.checker import tasks
from companion.course.feedback import not_attempted, not_yet, passed
from companion.resources import NOTEBOOKS

START, EXAM = "00-start-here.ipynb", "07-review-exam.ipynb"
TOTAL, IN_START = len(tasks()), sum(task.startswith("start.") for task in tasks())


def save(path, lesson, feedback):
    """A lesson as release 0.1 saved it, once these tasks have shown their feedback."""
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
def test_right_and_wrong_exam_answers_look_the_same(tmp_path, line, verdict):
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


@pytest.mark.parametrize(
    "cell",
    [
        "check('start.bytes', 12_000)",
        "check('start.bytes', 12_000);",
        "check('start.bytes', 12_000)\nprint('done')\n5",
        "if True:\n    reply = check('start.bytes', 12_000)",
        "check('start.bytes', 12_000)\ncheck('start.claim', ...)",
        "check('start.bytes', 12_000)\n1 / 0",
    ],
)
def test_a_verdict_is_shown_once_and_counted_wherever_it_stands(tmp_path, line, shell, cell):
    shell("from companion.course import check")
    outputs = shell(cell)
    assert str(outputs).count("✓ Passed") == 1
    nbformat.write(new_notebook(cells=[new_code_cell(cell, outputs=outputs)]), tmp_path / START)
    assert f"L00 1/{IN_START}" in line()


def test_the_suffix_may_be_in_capitals(tmp_path, line):
    save(tmp_path / START.upper(), START, {"start.bytes": passed("Yes.")})
    assert f"1/{TOTAL} done" in line()


def test_another_encoding_and_a_huge_file_are_named(tmp_path, capsys):
    save(tmp_path / START, START, {"start.bytes": passed("Yes.")})
    (tmp_path / "old.ipynb").write_text((tmp_path / START).read_text("utf-8"), "cp1252", "replace")
    with (tmp_path / "huge.ipynb").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    assert main(["progress", str(tmp_path)]) == 0
    errors = capsys.readouterr().err
    assert "old.ipynb was not counted: its encoding is not UTF-8" in errors
    assert "huge.ipynb was not counted: it has 200 MiB, and the limit is 200 MiB" in errors


def test_the_wrong_folder_is_an_error_and_not_a_zero(tmp_path, capsys):
    assert main(["progress", str(tmp_path / "elsewhere")]) == 1
    assert "no lessons of yours" in capsys.readouterr().err
