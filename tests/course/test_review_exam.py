import itertools
import re
from collections import Counter
from dataclasses import replace

import nbformat
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion.course import build, check
from companion.course import review_exam as exam
from companion.course.feedback import Status
from companion.course.review_exam import Case, graphs, pages
from companion.course.review_exam.exercises import PATCHES
from companion.course.review_exam.key import KEY, LESSONS
from companion.course.review_exam.scatter_patches import REDUCTIONS, TYPES
from companion.course.review_exam.trial import Fault, Trial, run_side
from companion.course.submissions import LATEST
from companion.resources import NOTEBOOKS

PROOFS = {
    "quick-return": [
        Case(m=1, n=1, k=1, ldc=1, alpha=0, beta=0),
        Case(m=3, n=5, k=7, ldc=8, alpha=0.0, old_c=np.nan),
    ],
    "row-by-row": [Case(m=2, n=3, k=5, ldc=4), Case(m=512, n=512, k=512, ldc=576)],
    "reach": [
        Case(width=100, index=[99], reduce="mean"),
        Case(width=131_072, index=np.arange(0, 131_072, 128), reduce="mean", include_self=False),
    ],
    "block-width": [Case(rows=256, length=1001), Case(rows=64, length=130)],
    "scales": [
        Case(formula="scale(scale(a, 3, 1), 0.5)", a=(3, 17)),
        Case(formula="b * scale(scale(scale(a, 1, -2), 1), -1)", a=(5,), b=[2, 5]),
    ],
    "simt": [Case(ops="simt" + " tanh" * 15), Case(ops="relu tanh simt " * 2 + "tanh " * 20)],
    "fuse-in-scope": [Case(ops="tanh relu square tanh"), Case(ops="relu square relu square")],
}
CORRECT = [name for name in PATCHES if name not in PROOFS]
SOURCE = NOTEBOOKS / "src" / "07-review-exam.py"
each_patch = pytest.mark.parametrize("name", PATCHES)


@pytest.fixture(autouse=True)
def blank_sheet():
    LATEST.clear()


def answer(name, verdict, case=None):
    return check(f"exam.{name}", verdict, case)


def total():
    return int(re.search(r"Your score is (-?\d+) of 20", repr(exam.score(True)))[1])


def test_the_mix_of_patches():
    assert Counter(x.rig.topic for x in PATCHES.values()) == dict.fromkeys(LESSONS, 2)
    assert [name for name in PATCHES if KEY[name].fault is None] == CORRECT
    assert len(CORRECT) >= 3
    assert {x.fault for x in KEY.values()} == {None, *Fault}


@each_patch
def test_the_diff_is_short_and_of_the_real_code(name):
    """A change to the real function that its copy lacks would show here as extra lines."""
    lines = pages.diff_of(PATCHES[name]).lines
    assert not PATCHES[name].old.__module__.startswith("companion.course")
    assert len(lines) <= 25
    assert 1 <= sum(line.sign != " " for line in lines) <= 4


@each_patch
def test_the_authors_tests_pass_and_prove_nothing(name):
    for case in PATCHES[name].tests:
        trial = Trial(PATCHES[name], case)
        assert not trial.new.wrong.any()
        assert trial.finding is None


@each_patch
def test_the_benchmark_supports_the_claim_and_the_patch_is_undone(name):
    patch, claim = PATCHES[name], PATCHES[name].claim
    new = run_side(patch, claim.after or claim.before, patched=True)
    old = run_side(patch, claim.before, patched=False)  # second, so a patch left in would show
    assert not new.wrong.any()
    assert claim.covers(patch.rig.read(claim.after or claim.before))
    assert old.counts[claim.count] > 0
    assert claim.holds(old.counts[claim.count], new.counts[claim.count])


@pytest.mark.parametrize(("name", "case"), [(x, case) for x in PROOFS for case in PROOFS[x]])
def test_each_fault_is_proven_by_different_inputs(name, case):
    trial = Trial(PATCHES[name], case)
    assert not trial.old.wrong.any()
    assert trial.finding.fault is KEY[name].fault


def test_an_inherited_fault_is_no_proof():
    trial = Trial(PATCHES["row-by-row"], Case(m=2, n=2, k=2, ldc=3, alpha=2, old_c=np.nan))
    assert trial.new.wrong.any()
    assert trial.finding is None


def test_a_failing_test_would_be_shown(monkeypatch):
    monkeypatch.setitem(PATCHES, "scales", replace(PATCHES["scales"], tests=PROOFS["scales"]))
    assert repr(exam.show("scales")).count("FAILED") == 2


def assert_survives(name, case):
    trial = Trial(PATCHES[name], case)
    assert not trial.new.wrong.any()
    assert trial.finding is None


@given(st.integers(1, 140), st.integers(2, 140) | st.integers(2, 3500))
def test_block_height_is_correct(rows, length):
    assert_survives("block-height", Case(rows=rows, length=length))


@given(
    st.lists(st.integers(0, 8), min_size=1, max_size=1) | st.lists(st.integers(0, 8), min_size=2),
    st.sampled_from([*REDUCTIONS]), st.booleans(), st.sampled_from([*TYPES]),
)  # fmt: skip
def test_one_update_is_correct(index, reduce, include_self, dtype):
    case = Case(width=9, index=index, reduce=reduce, include_self=include_self, dtype=dtype)
    assert_survives("one-update", case)


@st.composite
def gated_formulas(draw):
    def wrapped(text):
        return draw(st.sampled_from(["{}", "{}", "silu({})", "rms_norm({})"])).format(text)

    def joined(first, second, signs):
        return wrapped(
            f"({draw(st.sampled_from(signs)).join(draw(st.permutations([first, second])))})"
        )

    gated = joined(f"silu({wrapped('a')})", wrapped("b"), "*")
    return joined(gated, wrapped("c"), "*+") if draw(st.booleans()) else gated


SHAPES = st.sampled_from([(3, 17), (1, 17), (3, 1), (17,), (1,)])


@settings(max_examples=300)
@given(gated_formulas(), SHAPES, SHAPES, SHAPES)
def test_gate_is_correct(formula, a, b, c):
    assert_survives("gate", Case(formula=formula, a=a, b=b, c=c))


@pytest.mark.parametrize("op", graphs.UNARY)
def test_the_reference_agrees_with_the_engine(op):
    assert not Trial(
        PATCHES["gate"], Case(formula=f"{op}(a) + b", a=(3, 5), b=(5,))
    ).old.wrong.any()


JUNK = [
    None, "?", "", -1, 0, 10**5000, 1e300, np.inf, True, 1j, [], [[1]], [None], (0, 0), {"a": 1},
    range(10**30), np.ones((2, 2)), np.array(3), np.uint8(200), object(),
]  # fmt: skip


@each_patch
def test_no_field_can_raise(name):
    patch = PATCHES[name]
    for field, junk in itertools.product([*patch.rig.fields, "stray"], JUNK):
        case = patch.tests[0] | {field: junk}
        reply = answer(name, "request changes", case)
        assert reply.status in (Status.NOTED, Status.NOT_YET)
        assert isinstance(exam.score(True), pages.Page) == (reply.status is Status.NOTED)
        assert field != "stray" or "no field `'stray'`" in reply.message


@pytest.mark.parametrize(
    ("name", "case", "cause"),
    [
        ("quick-return", Case(m=2, n=3, k=1), "`ldc` is missing"),
        ("quick-return", Case(m=2, n=3, k=1, ldc=2), "rows overlap"),
        ("reach", Case(width=5, index=[5], reduce="sum"), "cells are 0 to 4"),
        ("block-width", Case(rows=1000, length=1000), "may be 500,000"),
        ("block-width", Case(rows=16.5, length=5), "`rows` is `16.5`"),
        ("reach", Case(width=5, index=[0] * 9 + [0.5], reduce="sum"), "`index[9]` is `0.5`"),
        ("simt", Case(ops="relu gelu"), "from relu, square"),
        ("simt", (3, 5), "is not a `Case(...)`"),
        ("gate", Case(formula="silu(a", a=(2,)), "brackets"),
        ("gate", Case(formula="a * b", a=(2,)), "given a shape"),
        ("gate", Case(formula="a * a", a=(2,)), "`a` twice"),
        ("gate", Case(formula="a * b", a=(2,), b=(3,)), "do not broadcast"),
        ("gate", Case(formula="print(a)", a=(2,)), "cannot hold"),
        ("gate", Case(formula="scale(a, 1e999)", a=(2,)), "from -100 to 100"),
    ],
)
def test_an_invalid_input_is_explained(name, case, cause):
    assert cause in exam.try_input(name, case).message
    assert cause in answer(name, "request changes", case).message


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("block-width", Case(rows=2**10 / 64, length=np.float32(5)), Case(rows=16, length=5)),
        ("block-width", Case(rows="16", length=np.array(5)), Case(rows=16, length=5)),
        ("gate", Case(formula="a", a=(2.0, 3)), Case(formula="a", a=[2, 3])),
        ("gate", Case(formula="a", a=(6)), Case(formula="a", a=[6])),
    ],
)
def test_a_whole_number_is_read_however_it_is_written(name, typed, clean):
    assert repr(PATCHES[name].rig.read(typed)) == repr(PATCHES[name].rig.read(clean))


def test_an_input_whose_fields_have_no_names_is_explained():
    with pytest.raises(TypeError, match="Name each field"):
        Case(16, 50)
    assert Case({"rows": 16}, length=50) == {"rows": 16, "length": 50}


def test_a_learners_text_stays_text():
    page = exam.try_input("gate", Case(formula="<img src=x>", a=(2,)))._repr_html_()
    assert "&lt;img" in page and "<img" not in page


@pytest.mark.parametrize(
    ("name", "verdict", "case", "marks"),
    [
        ("gate", "Approve.", None, 2),
        ("gate", "request-changes", PATCHES["gate"].tests[0], -1),
        ("scales", "approve", PROOFS["scales"][0], 0),
        ("scales", "request changes", None, 1),
        ("scales", "request changes", PATCHES["scales"].tests[0], 1),
        ("scales", "REQUEST_CHANGES", PROOFS["scales"][0], 2),
    ],
)
def test_marks(name, verdict, case, marks):
    answer(name, "approve")  # which the next answer replaces
    assert answer(name, verdict, case).status is Status.NOTED
    assert total() == marks
    assert exam.marks() == {f"exam.{name}": marks}
    assert ("04-fusion-dispatch.ipynb" in exam.score(True)._repr_html_()) == (marks < 2)


@pytest.mark.parametrize("verdict", ["approve", "request changes"])
def test_one_verdict_for_all_scores_under_a_third(verdict):
    for name, patch in PATCHES.items():
        answer(name, verdict, patch.tests[0])
    assert total() < 20 / 3


def run_solved_copy():
    names = {}
    for cell in build.generate(SOURCE, solved=True).cells:
        if cell.cell_type == "code" and "exam.show" not in cell.source:
            exec(cell.source, names)
    return names


def test_the_score_follows_the_cells():
    names = run_solved_copy()
    assert "Your score is 20 of 20." in repr(exam.score(True))
    names["input_5"] = PATCHES["scales"].tests[0]  # after its verdict
    assert total() == 19
    names["input_5"] = PROOFS["scales"][1]
    assert total() == 20
    names["verdict_5"] = ...
    assert total() == 18
    exec("verdict_1 = ...; check('exam.quick-return', verdict_1, input_1)", names)
    assert total() == 16
    assert "Still open: 1, 5." in exam.score(False).message
    exec("check('exam.scales', 'request changes', None)", names)  # not from its variables
    assert total() == 17


def test_after_a_restart_the_score_asks_for_the_cells_that_have_not_run():
    assert "Run All" in exam.score(True).message and "0 of" not in exam.score(True).message
    answer("gate", "approve")
    assert "so far. No verdict's cell has run for patch 1, 2, 3, 4, 5, 6, 8" in repr(
        exam.score(True)
    )


def test_the_learners_copy_starts_from_the_authors_tests_and_answers_nothing():
    names = {}
    for cell in build.generate(SOURCE, solved=False).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    assert "answered 0 of 10" in exam.score(True).message
    for number, patch in enumerate(PATCHES.values(), 1):
        assert names[f"input_{number}"] == patch.tests[0]


def test_check_says_the_same_of_every_patch_and_input():
    tried = [(x, case) for x in PATCHES for case in [PATCHES[x].tests[0], *PROOFS.get(x, [])]]
    for verdict in "approve", "request changes":
        assert len({answer(name, verdict, case) for name, case in tried}) == 1


@each_patch
def test_nothing_shown_depends_on_the_key(name, monkeypatch):
    monkeypatch.delitem(KEY, name)
    case = PATCHES[name].tests[0]
    pieces = exam.show(name), exam.try_input(name, case), answer(name, "request changes", case)
    shown = " ".join(map(repr, [*pieces, exam.score()]))
    assert not re.search(r"\b(wrong|correct|fault|bug|hidden|mislead|FAILED)", shown, re.IGNORECASE)


def test_the_score_explains_only_what_was_answered_and_handed_in():
    assert exam.score(True).status is Status.NOT_ATTEMPTED
    answer("reach", "approve")
    assert exam.score(...).status is Status.NOT_ATTEMPTED
    assert [name for name in KEY if KEY[name].why in repr(exam.score(True))] == ["reach"]


def test_every_link_leads_to_a_heading():
    for name in PATCHES:
        answer(name, "request changes")
    page = exam.score(True)._repr_html_()
    links = re.findall(r'href="([^"]+)#cell-id=(\w*)">Lesson \d+: (.+?)<', page)
    assert len(links) == len(PATCHES)
    for file, cell_id, section in links:
        cells = {cell.id: cell.source for cell in nbformat.read(NOTEBOOKS / file, 4).cells}
        assert f"## {section}" in cells[cell_id]


def test_a_link_follows_the_learners_own_copy(tmp_path, monkeypatch):
    older = nbformat.read(NOTEBOOKS / "01-strided-gemm.ipynb", 4)
    for place, cell in enumerate(older.cells):
        cell.id = f"older{place}"
    monkeypatch.chdir(tmp_path)
    nbformat.write(older, "01-strided-gemm.ipynb")
    answer("quick-return", "approve")
    (place,) = re.findall(r"gemm.ipynb#cell-id=older(\d+)", exam.score(True)._repr_html_())
    assert f"## {KEY['quick-return'].section}" in older.cells[int(place)].source

    (tmp_path / "01-strided-gemm.ipynb").write_text("{")
    assert 'href="01-strided-gemm.ipynb#cell-id="' in exam.score(True)._repr_html_()
