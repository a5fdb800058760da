"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import numpy as np
import pytest

from companion import Graph
from companion.course import check
from companion.course import fusion_dispatch as lesson
from companion.course.fusion_dispatch import grading, patches, refactors
from companion.graph import PATTERNS, examples
from companion.kernels.nn.cpu_formula import CHUNK
from tests.course.answers import edited
from tests.course.lessons import solutions

MATCHER = """
    def answer(first, second):
        if first.op != "rms_norm" or second.op != "mul":
            return False
        others = [x for x in second.operands if x is not first]
        if len(others) != 1 or first.uses > 1 or first.is_output:
            return False
        return others[0].dtype == 'f4' and first.dtype == 'f4' and second.shape == first.shape
"""
TEST = """
    def answer(old, new):
        from companion.course.fusion_dispatch import random_graph
        for seed in range(500, 560):
            y = random_graph(seed)
            assert new(y, True) == old(y, True)
        assert new(y, False) == old(y, False)
"""


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        ((' or second.op != "mul"', ""), "would multiply"),
        (('first.op != "rms_norm" or ', ""), "would normalise"),
        (("len(others) != 1", "second.operands[0] is not first or not others"), "operands swapped"),
        (("len(others) != 1", "not others"), "need not read the norm"),
        ((" or first.is_output", ""), "caller may want"),
        (("first.is_output", "first.is_output or second.is_output"), "anyone may have it"),
        ((" and second.shape == first.shape", ""), "ignores shapes"),
        (("second.shape == first.shape", "len(second.shape) == len(first.shape)"), "ranks"),
        ((" and first.dtype == 'f4'", ""), "only the weight's type"),
        (("others[0].dtype == 'f4' and ", ""), "only the norm's type"),
        (("'f4' and first.dtype == 'f4'", "first.dtype"), "two types are equal"),
        (("first.dtype == 'f4'", "first.dtype is np.float32"), "refuses every pair"),
        (("return False", "return"), "True or False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_matchers(change, reply):
    assert reply in repr(grading.grade_matcher(edited(MATCHER, change)))


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("500, 560", "1"), "How many does your test try"),
        (("new(y, True) == old(y, True)", "len(new(y)) == len(old(y))"), "right number"),
        (("assert new(y, True) == old(y, True)", "[0][new(y) != old(y)]"), "Passed"),
        (("False", "True"), "What other argument"),
        (("assert ", ""), "as a false `assert` does"),
    ],
    ids=str,
)
def test_refactor_tests(change, reply):
    assert reply in repr(refactors.grade_refactor_test(edited(TEST, change)))


def test_every_wrong_table_passes_the_friendly_tests():
    for pattern in PATTERNS:
        y = examples.one_pattern(Graph(), pattern.name, 8, 8)
        assert not any(patches.symptom(y, wrong) for wrong, _ in patches.SUSPECTS.values())


def test_other_graphs_catch_the_five_and_each_that_is_missing_is_named():
    g = Graph()
    n = CHUNK + 6  # so the kernel stores some columns before it has worked out the rest
    x, v, w = g.input("x", (3, n)), g.input("v", n), g.input("w", (n, n)).T
    h = v * v
    tests = {
        "A gave wrong values": g.sigmoid(g.ssm_conv(x, x[:1])),
        "B crashed": v * g.rms_norm(x) + x,
        "C gave wrong values": x + v @ w,
        "D gave the right values": g.relu(g.scale(g.tanh(g.scale(v, 3)), 3)),
        "E gave wrong values": g.tanh(g.scale(g.glu(h @ w, h @ w, "geglu"), 0.1)),
    }
    reply = repr(check("fusion.break", list(tests.values())))
    assert reply.startswith("Passed")
    for symptom, y in tests.items():
        assert symptom in reply
        rest = [other for other in tests.values() if other is not y]
        assert f"{symptom[0]} still passes" in check("fusion.break", rest).message
    assert "over 100 nodes" in check("fusion.break", [g.input("huge", 10**9) + 1]).message


@pytest.mark.parametrize(
    ("answers", "reply"),
    [
        (({0, 2, "True"}, (), 2), "Passed"),
        ((["2", "true"], [], ["2"]), "only whether the variable is set"),
        ((["0", "2", "true"], ["2"], ["2"]), "with 1"),
        ((["0", "2", "true"], [], ["2", "true"]), "make of a word"),
        ((["1"], [], []), "give a list of some of"),
    ],
)
def test_flag_tables(answers, reply):
    assert reply in repr(check("fusion.flag", *answers))


@pytest.mark.parametrize(
    ("formula", "reply"),
    [
        (lambda x, s: s[1] + s[0] * np.square(x[1] - x[0]), "Passed"),
        (lambda x, s: s[0] * (x[0] - x[1]) ** 2, "leaves out the bias"),
        (lambda x, s: s[0] * (x[0] - x[1]) + s[1], "never squares"),
    ],
)
def test_formulas(formula, reply):
    assert reply in repr(grading.grade_formula(formula))


def test_a_formula_that_numba_refuses_fails_in_a_line():
    formula = solutions()["fusion.formula"].edited(
        ("    difference = ", "    factor, bias, *_ = scalars\n    difference = ")
    )
    reply = check("fusion.formula", formula)
    assert "numba refuses" in reply.message and "UNPACK_EX" in reply.message
    assert len(reply.message) < 400


def test_the_diff_is_short_and_its_risky_line_reads_try_fuse():
    diff = lesson.loop_diff()
    (line,) = diff.numbers_of("try_fuse")
    assert len(diff.lines) <= 40
    assert "Passed" in repr(check("fusion.risky-line", line))
