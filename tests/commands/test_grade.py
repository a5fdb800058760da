import codecs
import json
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from companion.cli import main
from companion.commands.folders import lessons
from companion.commands.start import copy_lessons
from companion.course.marking import supervisor
from companion.course.marking.scale import most_marks
from companion.resources import NOTEBOOKS
from tests.commands.saved import EXAM, RACES, START, rows, save, write

BYTES = "bytes_moved = ...", "bytes_moved = 12_000"
INDEX = "index = ...", "index = 23"
FLOOR_STUB = "raise NotImplementedError  # 1 to 3 lines"
FLOOR = FLOOR_STUB, "return max(flops / flops_per_s, bytes_moved / bytes_per_s)"


def idle(code):
    return "idle_threads = ...", code


@pytest.fixture
def grade(tmp_path):
    def run(*names, status=0):
        folders = [str(tmp_path / name) for name in names]
        assert main(["grade", *folders, "--csv", str(tmp_path / "marks.csv")]) == status
        return rows(tmp_path / "marks.csv")

    return run


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr(supervisor, "run", lambda *_: pytest.fail("there was nothing to run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_gone(pid):
    try:
        for _ in range(100):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.1)
    except psutil.NoSuchProcess:
        return True
    return False


def test_a_troubled_learner_loses_only_the_affected_marks(tmp_path, grade, monkeypatch):
    monkeypatch.setattr(supervisor, "STATEMENT_CPU_S", 1)
    folder = tmp_path / "ana"
    save(
        folder / START,
        (BYTES[0], "from mine import BYTES\nbytes_moved = BYTES + open('mine.py', 'w').write('')"),
        ("conclusion = ...", "conclusion = input()"),
        idle("idle_threads = 0\nwhile idle_threads >= 0:\n    print(idle_threads := 0)"),
        INDEX,
        ('check("start.read-cuda", index)', ""),
        first=["while True:\n    pass", "1 / 0", "exit()", "check('oops"],
    )
    (folder / "mine.py").write_text("BYTES = 12_000")
    (folder / "random.py").write_text("raise SystemExit")
    atomic = "*total += block_totals[blockIdx.x]", "atomicAdd(total, block_totals[blockIdx.x])"
    save(folder / RACES, atomic, ("index = ...", "index = 861"))
    text = (folder / RACES).read_bytes()
    (folder / RACES).write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
    (folder / "01-strided-gemm.ipynb").write_text('{"cells": [{"ce')
    save(
        folder / EXAM,
        ("verdict_1 = ...", "verdict_1 = 'request changes'"),  # right, but unproven: 1
        ("verdict_2 = ...", "verdict_2 = 'request changes'"),  # a false alarm: -1
        ("verdict_6 = ...", "verdict_6 = 'request changes'"),
        ('input_6 = Case(width=9, index=[4], reduce="sum", include_self=False)', "input_6 = ..."),
        ("hand_in = ...", "verdict_6 = 'approve'"),  # a change of mind, for the better: 2
    )
    save(folder / "0-hedge.ipynb", ("verdict_2 = ...", "verdict_2 = 'approve'"), lesson=EXAM)
    before = contents(folder)

    row = grade("ana")["ana"]
    has_compiler = sys.platform != "darwin"
    assert [row[x] for x in ("00", "01", "07", "08")] == ["2", "0", "2", str(1 + has_compiler)]
    for note in (
        r"start.idle-threads: code cell \d+ was still running after 1 s",
        r"start.claim: code cell \d+ raised EOFError",
        "code cell 1 has an endless loop",
        "code cell 4 has a syntax error",
        "01-strided-gemm.ipynb was not marked: it is damaged",
        "missing: 02-hit-counts.ipynb",
    ):
        assert re.search(note, row["notes"])
    assert contents(folder) == before


def test_a_faked_verdict_earns_nothing(tmp_path, grade):
    path = tmp_path / "eve" / START
    fakes = """
from companion.course import feedback, tasks
check = lambda task, *_: feedback.passed("Yes.").shown_for(task)
tasks.Number.__call__ = lambda *_: feedback.passed("Yes.")
bytes_moved = print('{"marks": 1, "problem": null}', "Passed. Yes.") or 5
"""
    save(path, (BYTES[0], fakes), idle("idle_threads = 'Passed. Yes.'"), INDEX)
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        label = {"kernel-review": {"task": "start.floor"}}
        shown = {"text/plain": "Passed. Yes."}
        cell["outputs"] = [{"output_type": "display_data", "data": shown, "metadata": label}]
    path.write_text(json.dumps(notebook))
    row = grade("eve")["eve"]
    assert row["total"] == "1"
    assert "done by the saved feedback, but not when run again: start.floor;" in row["notes"]


def test_a_check_counts_however_it_is_called(tmp_path, grade):
    write(
        tmp_path / "ana/mine.ipynb",
        "from companion.course import check, check as c",
        "task = 'start.bytes'\ncheck(task, 12_000)",
        "for name, n in ('idle-threads', 24), ('read-cuda', 22):\n    check(f'start.{name}', n)",
        "def go():\n    said = 'cannot tell'\n    print(check('start.claim', said))",
        "def again(): go()",
        "again()",
        "c('races.pointer', 861)",
        "for guess in 3, 4, 5:\n    check('races.blocks', guess)",
        "for guess in range(100):\n    check('offsets.lanes', guess)",  # 72, long before the end
        "check('offsets.first-batch', 274)" + "\ncheck('offsets.first-batch', 0)" * 3,
        "if False:\n    check('offsets.first-batch', 274)",
    )
    write(
        tmp_path / "ana" / EXAM,
        "check('exam.block-height', 'request changes', None)",
        "print(check('exam.block-height', 'approve', None))",  # 2
        "for each in 'approve', 'request changes':\n    check('exam.gate', each, None)",  # -1
        "check('exam.reach', 'reject', None)",
    )
    row = grade("ana")["ana"]
    assert [row[x] for x in ("00", "07", "08", "10")] == ["3", "1", "2", "0"]
    assert "only the last of its 4 checks of offsets.first-batch were marked" in row["notes"]
    assert "exam.reach: the exam does not accept it: `'reject'` is not one of" in row["notes"]


def test_a_statement_that_takes_too_much_memory_is_stopped(tmp_path, grade, monkeypatch):
    monkeypatch.setattr(supervisor, "MOST_MEMORY_BYTES", 1 << 30)
    monkeypatch.setattr(supervisor, "STATEMENT_CLOCK_S", 20)
    hoard = "import time\nidle_threads = [b'x' * 2**30, time.sleep(999)]"
    save(tmp_path / "ana" / START, BYTES, idle(hoard), INDEX)
    row = grade("ana")["ana"]
    assert row["00"] == "2"
    assert re.search(r"start.idle-threads: code cell \d+ took more than 1 GB of mem", row["notes"])


def test_untouched_lessons_and_solutions_earn_nothing_and_start_nothing(tmp_path, grade, no_worker):
    folder = tmp_path / "home/kernel-review-lessons"
    copy_lessons(folder)
    shutil.copy(folder / "solutions" / START, folder / "moved-up.ipynb")
    row = grade("home")["home"]
    assert row["total"] == "0"
    assert row["notes"] == "moved-up.ipynb was not marked: it is a solved copy"


def test_each_bad_folder_has_a_row_that_says_why(tmp_path, grade, no_worker):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    save(tmp_path / "huge" / START, first=["x = 1\n" * 3000])
    found = grade("file", "gone", "empty", "huge", status=1)
    assert found["file"]["notes"] == "it is a file, not a folder"
    assert found["gone"]["notes"] == "there is no such folder"
    assert found["empty"]["notes"] == "missing: every notebook"
    assert "more than 2,000 cells or statements" in found["huge"]["notes"]


def test_a_bad_path_for_the_table_is_refused_before_any_marking(tmp_path, capsys, no_worker):
    save(tmp_path / START, BYTES)
    assert main(["grade", str(tmp_path), "--csv", str(tmp_path / "no/marks.csv")]) == 1
    assert "cannot write" in capsys.readouterr().err


def test_a_worker_that_cannot_start_is_an_error(tmp_path, capsys, monkeypatch):
    save(tmp_path / START, BYTES)
    monkeypatch.setattr(supervisor.worker, "__name__", "no_such_module")
    assert main(["grade", str(tmp_path)]) == 1
    assert "NOT MARKED: the marking process did not start" in capsys.readouterr().out


@pytest.mark.slow
def test_the_solutions_earn_full_marks(grade):
    row = grade(NOTEBOOKS / "solutions")["solutions"]
    for path, tasks in lessons().items():
        assert int(row[path.name[:2]]) == sum(map(most_marks, tasks)), row["notes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "note"),
    [
        ((FLOOR_STUB, "while True: pass"), "start.floor: its code was still running after 8 s"),
        ((FLOOR_STUB, "import os; return os.abort()"), "start.floor: its code crashed"),
        (idle("import os\nidle_threads = os._exit(0)"), "crashed or ended its process"),
        (idle("import shutil\nidle_threads = shutil.rmtree('../home') + 1"), "raised"),
        (("raise NotImplementedError  # about 3 lines", "while y.size: pass"), "not to end"),
        (idle("import sys\nidle_threads = sys.exit()"), "raised SystemExit"),
        (idle("import time\nidle_threads = time.sleep(999)"), "still running after 5 s"),
        (idle("idle_threads = type('N', (), {'__float__': lambda _: 1 / 0})()"), "ZeroDiv"),
    ],
)
def test_what_stops_one_answer_spares_the_next(tmp_path, grade, monkeypatch, change, note):
    monkeypatch.setattr(supervisor, "STATEMENT_CLOCK_S", 5)
    monkeypatch.setattr(supervisor, "FUNCTION_S", 8)
    save(tmp_path / "ana" / START, BYTES, change, INDEX)
    save(tmp_path / "bo" / START, BYTES, FLOOR, INDEX)
    (tmp_path / "bo/random.py").write_text("raise SystemExit")
    found = grade("ana", "bo")
    assert (found["ana"]["00"], found["bo"]["00"]) == ("2", "3")
    assert note in found["ana"]["notes"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_forked_process_neither_marks_nor_survives(tmp_path, grade):
    forks = f"""import os, time
idle_threads = 24 + 0 * os.fork()
if (child := os.fork()) == 0:
    time.sleep(999)
idle_threads += 0 * open({str(tmp_path / "pid")!r}, "w").write(str(child))"""
    save(tmp_path / "ana" / START, BYTES, idle(forks), INDEX)
    assert grade("ana")["ana"]["00"] == "3"
    assert is_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_an_endless_loop_ends_with_the_command(tmp_path, ending):
    pid = tmp_path / "pid"
    loop = f"open({str(pid)!r}, 'w').write(str(os.getpid())) + time.sleep(999)"
    save(tmp_path / "ana" / START, idle(f"import os, time\nidle_threads = {loop}"))
    command = subprocess.Popen([sys.executable, "-m", "companion.cli", "grade", tmp_path / "ana"])
    while command.poll() is None and not (pid.exists() and pid.read_text()):
        time.sleep(0.1)
    command.send_signal(getattr(signal, ending))
    assert command.wait(30) != 0
    assert is_gone(int(pid.read_text()))
