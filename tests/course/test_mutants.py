"""No wrong answer passes: each solution is changed by rule, and its check must refuse that."""

import re

import pytest

from companion.course import launches
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.specification import Specification
from companion.course.tasks import Code, Edit
from companion.emulator import CompileError
from companion.emulator.compilers.nvidia import has_compiler
from companion.emulator.routes.triton_text import has_triton
from tests.course.lessons import edits, marked_lines, solutions
from tests.course.mutants import kernel_mutants, mutants

# The mutants that are right answers too: a pattern for the changed line, and the reason.
SAME_LENGTHS = {r"strict=False": "`index` and `src` are of one length"}
ONE_SIDED = {r"[<>]= [\d\[]": "each wrong version errs on the side that is still tested"}
OTHER_GAP = {r"m, 3\)": "a gap of 3 reaches the row's other pair too"}
EQUIVALENT = {
    "start.shared-memory": {r"t >= THREADS - 1": "no thread is past the last"},
    "launch.block-sum": {
        r"width >= 32": "one warp's slot does no harm",
        r"\b3[13]\b": "a width is a power of two, and 8 slots hold 256 threads: 31 rounds alike",
        r"13: if (True|tx >= 0)": "the others may return anything",
        r"tx (% 32 )?<= 0": "an index is never negative",
    },
    "launch.share": {r"tx <= 0": "an index is never negative"},
    "counts.elide": SAME_LENGTHS | {r"counts\[cell\] <= 0": "a count is never negative"},
    "counts.wide-mean": SAME_LENGTHS,
    "counts.test": ONE_SIDED
    | {
        r"\)\[-1\]": "the row has one cell",
        r"\[2049\]|\[257\]": "in 16 bits, these are 2048 and 256",
        r"\[2\]\).*include_self=False": "self is left out, so any value but 0 will do",
    },
    "launch.rule": {r"length // 15": "about 16 values for each thread is all that it needs"},
    "fusion.matcher": {r"first.uses <= 1": "an operand of the mul has at least one use"},
    "fusion.refactor": {
        r"range\((99|101)\)": "about a hundred graphs is all that it needs",
        r"seed \?": "it is only the text of a message",
    },
    "super.test": ONE_SIDED,
    "races.fix": {r"array\(9,": "a spare slot does no harm"},
    "races.atomic": {r"x <= 0": "an index is never negative"},
    "attention.row-max": OTHER_GAP,
}
EQUIVALENT_KERNELS = {
    "races.fix": {r"slots\[(3 \* 4|2 \* 5)\]": "spare slots do no harm"},
    "attention.row-max": OTHER_GAP,
}


def passes(task, function):
    code = getattr(tasks()[task], "twin", tasks()[task])
    try:
        return code.grade(function).status is Status.PASSED
    except Exception:  # which the guard would turn into "Not yet"
        return False


def assert_listed(survivors, listed):
    assert [x for x in survivors if not any(re.search(each, x) for each in listed)] == []
    assert [each for each in listed if not any(re.search(each, x) for x in survivors)] == []


def test_every_coding_task_has_a_solution():
    coding = {name for name, task in tasks().items() if isinstance(task, Code | Edit)}
    assert set(solutions()) == coding


@pytest.mark.parametrize("task", solutions())
def test_each_mutant_fails_or_is_listed(task, monkeypatch):
    solution, listed = solutions()[task], EQUIVALENT.get(task, {})
    assert passes(task, solution.function())
    monkeypatch.setattr(launches, "CAN_COMPILE", False)  # the verdict must not rest on a compiler
    monkeypatch.setattr(Specification, "_cause", lambda *_: "")  # which changes no verdict
    tried = list(mutants(solution.cell, solution.lines))
    survivors = [line for line, cell in tried if passes(task, solution.function(cell))]
    assert len(tried) >= 8
    assert_listed(survivors, listed)


@pytest.mark.parametrize("name", edits())
def test_each_mutant_of_a_kernel_fails_or_is_listed(name):
    task = edits()[name]
    if not (has_triton() if task.cell.text.startswith("%%triton") else has_compiler()):
        pytest.skip("it needs the kernel's compiler")

    def is_accepted(cell):
        try:
            return task(cell.load()).status is Status.PASSED
        except CompileError:  # which the learner's own cell would show
            return False

    assert is_accepted(task.cell.solved) and not is_accepted(task.cell.unsolved)
    tried = list(kernel_mutants(task.cell, marked_lines(task.cell.text)))
    assert len(tried) >= 4
    survivors = [line for line, cell in tried if is_accepted(cell)]
    assert_listed(survivors, EQUIVALENT_KERNELS.get(name, {}))
