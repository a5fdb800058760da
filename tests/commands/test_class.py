"""A row for each folder: its name, the CSV, and where the room is stuck."""

import codecs
import json
import sys

import pytest

from companion.cli import main
from companion.commands.table import Row, Table
from tests.commands.saved import START, code_cell, rows


def learner(folder, **feedback):
    cells = [code_cell(f'check("start.{task}", x)') for task in feedback]
    for cell, word in zip(cells, feedback.values(), strict=True):
        cell["outputs"] = [
            {"output_type": "execute_result", "data": {"text/plain": f"{word}. So."}}
        ]
    folder.mkdir(parents=True)
    (folder / START).write_text(json.dumps({"cells": cells}))


@pytest.fixture
def progress(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *folders, csv="out.csv": main(["progress", *folders, "--csv", csv])


def test_the_commonest_failure_comes_first(tmp_path, progress, capsys):
    learner(tmp_path / "ana", bytes="Passed", floor="Not yet", claim="Not yet")
    learner(tmp_path / "bo/kernel-review-lessons", bytes="Passed", floor="Passed", claim="Not yet")
    assert progress("ana/", "bo", "gone") == 0
    found = rows(tmp_path / "out.csv")
    assert {name: row["00"] for name, row in found.items()} == {"ana": "1", "bo": "2", "gone": "0"}
    output = capsys.readouterr().out
    assert output.endswith(
        "stuck on:\n  start.claim  2 of 3: ana, bo\n  start.floor  1 of 3: ana\n"
    )
    assert "gone: there is no such folder" in output


def test_one_folder_keeps_its_line_and_can_have_a_table(tmp_path, progress, capsys):
    learner(tmp_path / "Zoë Ng", bytes="Passed")
    assert progress("Zoë Ng") == progress("Zoë Ng") == 0
    assert capsys.readouterr().out.startswith("Kernel Review: 1/")
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8 + b'"folder","00-')
    assert rows(tmp_path / "out.csv")["Zoë Ng"]["total"] == "1"


def test_rows_are_told_apart(tmp_path, progress):
    names = ["a/kernel-review-lessons", "b/kernel-review-lessons", "x/c/sam", "y/c/sam", "x/di"]
    for name in names:
        learner(tmp_path / name, bytes="Passed")
    assert progress("?/kernel-review-lessons", *names[2:], "x/di/") == 0
    assert list(rows(tmp_path / "out.csv")) == [*names[:4], "di"]


@pytest.mark.skipif(sys.platform == "win32", reason="it forbids such names")
def test_a_name_sends_no_code_to_the_terminal(tmp_path, progress, capsys):
    learner(tmp_path / "\x1b[2Jeve\n", bytes="Not yet")
    (tmp_path / "\x1b[2Jeve\n/\x1b[0m.ipynb").touch()
    assert progress("\x1b[2Jeve\n", "other") == 0
    shown = "".join(capsys.readouterr())
    assert "\x1b" not in shown
    assert r"\x1b[2Jeve\n" in shown


@pytest.mark.parametrize(
    ("names", "prefix"),
    [
        (
            ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "007", "3-7", "1e5", "mar-1", "1 May"],
            "'",
        ),
        (["$5", "(3)", "50%", "12 PM", "March 3, 2020", "2 September", "TRUE"], "'"),
        (["ana", "mark", "april", "jan", "1234", "s007", 'a,"b";=1', "李"], ""),
    ],
)
def test_a_name_stays_text_and_a_mark_a_number(tmp_path, names, prefix):
    Table("marks", {"07-exam": 20}, [Row(x, [-1], ["=2"]) for x in names]).save(tmp_path / "t.csv")
    found = rows(tmp_path / "t.csv")
    assert list(found) == [prefix + name for name in names]
    assert {(row["07"], row["notes"]) for row in found.values()} == {("-1", "'=2")}


@pytest.mark.parametrize("content", ["folder,notes\nmine,too\n", ""])
def test_a_learners_file_is_never_the_table(tmp_path, progress, capsys, content):
    learner(tmp_path / "ana", bytes="Passed")
    (tmp_path / "ana/data.csv").write_text(content)
    assert progress("ana", csv="ana/data.csv") == 1
    assert "left alone" in capsys.readouterr().err
    assert (tmp_path / "ana/data.csv").read_text() == content


def test_a_table_whose_place_has_gone_is_saved_elsewhere(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert not Table("marks", {"00": 7}, [Row("ana", [3], [])]).save(tmp_path / "gone/t.csv")
    (spare,) = tmp_path.glob("*.csv")
    assert str(spare) in capsys.readouterr().err
    assert rows(spare)["ana"]["00"] == "3"
