"""Which statements `grade` runs. The reference is a run of the whole notebook."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.commands.folders import lessons, source
from companion.course.checker import tasks
from companion.course.marking.answers import Notebook
from companion.course.marking.scale import is_exam
from companion.resources import NOTEBOOKS


def answer_of(*cells):
    notebook = Notebook(cells)
    place, check = notebook.checks[-1]
    return notebook.answer(check, place)


def value_of(answer):
    names = {}
    for step in answer.steps:
        exec(step.text, names)
    return eval(answer.last.text, names)


FORMS = [
    "{a} = [{n}]",
    "{a} = {b}",
    "{a} = {b} + [{n}]",
    "{a} += [{n}]",
    "{a}.append({n})",
    "{a}[0] = {b}[-1]",
    "{a}, {b} = {b}, {a}",
    "for i in range({n}):\n    {a}.append(i)",
    "for each in {a}, {b}:\n    each.append({n})",
    "if len({a}) > {n}:\n    {b} = [{n}]",
    "{a} = [{b} + 1 for {b} in {b}]",
    "def f():\n    return [len({a})]",
    "def f():\n    {a}.append({n})\n    return [0]",
    "def f():\n    global {a}\n    {a} = [{n}]\n    return [1]",
    "f = lambda: {a} + [{n}]",
    "def g():\n    return f()",
    "{a} = f()",
    "{a} = g()",
    "f()",
    "g()",
    "grow({a})",
]
NAMES = st.sampled_from("xyz")
LINES = st.builds(
    lambda form, a, b, n: form.format(a=a, b=b, n=n),
    *(st.sampled_from(FORMS), NAMES, NAMES, st.integers(1, 4)),
)


@given(st.lists(LINES, max_size=10))
def test_an_answer_has_the_value_that_run_all_gives_it(lines):
    opening = "x = [5]\ny = [6]\nz = [7]\ndef f(): return [8]\ndef g(): return [9]"
    cells = [opening, "def grow(values): values.append(0)", *lines]
    names = {}
    exec("\n".join(cells), names)
    assert value_of(answer_of(*cells, "check('t', x)")) == (names["x"],)


@pytest.mark.parametrize(
    "cells",
    [
        ["check('t', x)", "x = 3"],
        ["x = math.isqrt(9)\ncheck('t', x)", "import math"],
        ["x = sum([1, 2])\ncheck('t', x)", "sum = 5"],
        ["x = 3\ncheck('t', x)", "x = 4"],
        ["from math import *", "x = isqrt(9)", "check('t', x)"],
        ["%%time\r\nx = 3", "!ls\n%matplotlib inline", "course.check('t', x);"],
        ["%time x = 3", "reply = check('t', x)"],
        ["if True:\n    %time y = 1", "x = %time y + 2", "check('t', x)"],
        ["y = [3, 4]", "print(y.pop())", "x = sum(y)", "check('t', x)"],
        ["x = 3", "x = = 4", "while True: pass", "input()", "check('t', x)"],
        ["x = 3", "def check(*_): 1 / 0", "check('t', x)"],
        ["x = 0", "def f():\n    global x\n    x += 3", "f()", "check('t', x)"],
        ["import random", "random.seed(30)", "x = random.randrange(6) - 1", "check('t', x)"],
    ],
)
def test_notebooks_as_people_leave_them(cells):
    assert value_of(answer_of(*cells)) == (3,)


def test_a_blank_is_no_answer():
    assert answer_of("x = 3", "x = ...\ncheck('t', x)") is None
    assert answer_of("def f():\n    raise NotImplementedError\ncheck('t', f)") is None


def code_cells(path):
    return [source(x) for x in json.loads(path.read_bytes())["cells"] if x["cell_type"] == "code"]


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_no_solution_needs_a_benchmark_a_widget_or_the_model(lesson):
    notebook = Notebook(code_cells(NOTEBOOKS / "solutions" / lesson.name))
    assert not notebook.invalid_cells
    assert not list(notebook.indirect_answers())
    answers = [notebook.answer(check, place) for place, check in notebook.checks]
    assert [answer.task for answer in answers] == lessons()[lesson]
    needed = "\n".join(step.text for answer in answers for step in answer.steps)
    for slow in " race(", "\nrace(", "simulate(", ".plot_", ".explore_", "llama.load", ".try_input":
        assert slow not in needed


def test_every_task_has_a_column_and_every_exam_its_scale():
    assert sorted(task for ids in lessons().values() for task in ids) == sorted(tasks())
    for path, ids in lessons().items():
        assert {is_exam(task) for task in ids} == {path.stem.endswith("exam")}
