import itertools
import re
import time
from dataclasses import replace

import nbformat
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion.course import build, cells, check, shipping
from companion.course import second_exam as exam
from companion.course.feedback import Status
from companion.course.review_exam.layout import Page
from companion.course.second_exam import Case
from companion.course.second_exam.exercises import PATCHES
from companion.course.second_exam.key import KEY, LESSONS
from companion.course.second_exam.trial import Fault, Trial
from companion.course.submissions import LATEST
from companion.emulator.compilers import shipped
from companion.resources import NOTEBOOKS

PROOFS = {
    "column-sums": [Case(rows=16, width=63), Case(rows=33, width=1)],
    "key-scores": [Case(count=1, size=128, values=[50]), Case(count=3, size=4, values=[200, -3])],
    "store-keys": [
        Case(slots=[2**21], width=1024, page_size=16),
        Case(slots=np.array([5, 2**31 - 1]), width=2, page_size=1),
    ],
    "short-filter": [Case(channels=32, steps=1, taps=5), Case(channels=64, steps=40, taps=9)],
    "route": [
        Case(tokens=1, experts=4, used=1, values=[1, 5, 5, 2]),
        Case(tokens=9, experts=32, used=8, values=range(29)),
    ],
    "running-total": [Case(rows=1, length=65, threads=64), Case(rows=3, length=700, threads=256)],
}
# Each is as near to a proof as it can be, without being one.
NEAR_MISSES = {
    "column-sums": Case(rows=17, width=63),
    "key-scores": Case(count=1, size=128, values=[31]),
    "store-keys": Case(slots=[2**21 - 1], width=1024, page_size=16),
    "short-filter": Case(channels=33, steps=1, taps=5),
    "route": Case(tokens=1, experts=4, used=1, values=[1, 5, 2, 2]),
    "running-total": Case(rows=1, length=64, threads=64),
}
# The change that the solved notebook asks for, which must leave no proof standing.
CURES = {
    "column-sums": [("tl.load(tile)", "tl.load(tile, mask=columns[None, :] < width, other=0.0)")],
    "store-keys": [("slot * width", "slot.to(tl.int64) * width")],
    "short-filter": [("32 + taps - 1;", "(32 + taps - 1) | 1;")],
    "running-total": [
        ("totals[32]", "totals[2][32]"),
        ("totals[w", "totals[start / blockDim.x % 2][w"),
    ],
}
SOUND = [name for name in PATCHES if name not in PROOFS]
SOURCE = NOTEBOOKS / "src" / "13-second-exam.py"
each_patch = pytest.mark.parametrize("name", PATCHES)


@pytest.fixture(autouse=True)
def blank_sheet():
    LATEST.clear()


def answer(name, verdict, case=None):
    return check(f"patches.{name}", verdict, case)


def total():
    shown = int(re.search(r"Your score is (-?\d+) of 20", repr(exam.score(True)))[1])
    assert shown == sum(exam.marks().values())
    return shown


def test_the_mix_of_patches():
    assert [name for name in PATCHES if KEY[name].fault is None] == SOUND
    assert len(PATCHES) == 10 and len(SOUND) >= 3
    assert {x.fault for x in KEY.values()} == {None, *Fault}
    assert {x.rig.topic for x in PATCHES.values()} == set(LESSONS)
    assert len({x.origin[:2] for x in KEY.values()}) == len(PATCHES)
    for names in SOUND, PROOFS:
        assert {PATCHES[x].old.lines[0].split()[0] for x in names} == {"%%cuda", "%%triton"}


@each_patch
def test_the_patches_look_alike(name):
    patch = PATCHES[name]
    lines = patch.old.diff(patch.new, name).lines
    assert len(lines) <= 25 and 3 <= sum(line.sign != " " for line in lines) <= 9
    assert max(len(line.text) for line in lines) <= 90  # a longer one wraps in JupyterLab
    assert 50 <= len(patch.description.split()) <= 66
    assert ["values" in case for case in patch.tests] == [False, False, False, True]


@each_patch
def test_the_authors_tests_and_benchmark_pass_and_prove_nothing(name):
    patch = PATCHES[name]
    trials = [Trial(patch, case) for case in [*patch.tests, patch.claim.before]]
    assert not any(x.old.misbehaves or x.new.misbehaves or x.finding for x in trials)
    assert trials[-1].is_claimed and trials[-1].new.counts[patch.claim.count] > 0


@pytest.mark.parametrize("name", PROOFS)
def test_each_fault_is_proven_by_different_inputs_and_not_by_a_near_miss(name):
    for case in PROOFS[name]:
        trial = Trial(PATCHES[name], case)
        assert not trial.old.misbehaves
        assert trial.finding.fault is KEY[name].fault
    assert Trial(PATCHES[name], NEAR_MISSES[name]).finding is None


@pytest.mark.slow  # it compiles
@pytest.mark.parametrize("name", CURES)
def test_the_suggested_cure_works(name):
    cured = replace(PATCHES[name], changes=[*PATCHES[name].changes, *CURES[name]])
    assert [Trial(cured, case).finding for case in PROOFS[name]] == [None, None]


def test_an_inherited_fault_is_no_proof():
    trial = Trial(PATCHES["key-scores"], Case(count=1, size=128, values=[110]))
    assert trial.old.misbehaves and trial.new.misbehaves
    assert trial.finding is None


def test_a_value_that_only_the_patch_spoils_is_a_proof_beside_one_that_both_do():
    trial = Trial(PATCHES["key-scores"], Case(count=2, size=2, values=[256, 256, 1000, 1000]))
    assert trial.old.wrong.tolist() == [False, True]
    assert trial.finding.evidence.startswith("the value at [0] is inf")


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("store-keys", Case(slots=[2**31 / 1024], width=1024.0, page_size="16")),
        ("store-keys", Case(slots=2**21, width=np.array(1024), page_size=16)),
        ("key-scores", Case(count=1, size=128, values=50.5)),
        ("key-scores", Case(count=1, size=128, values=[50.5, "50"])),
    ],
)
def test_a_proof_scores_as_people_type_it(name, case):
    answer(name, "request changes", case)
    assert total() == 2


@pytest.mark.parametrize(
    ("name", "case", "cause"),
    [
        ("key-scores", Case(count=1, size=128, values=[110]), "the old kernel fails in the same"),
        ("short-filter", NEAR_MISSES["short-filter"], "claim does not cover it"),
        ("unpack", Case(count=8), "claim holds for it"),
        ("route", PROOFS["route"][0], None),
        ("route", None, None),
    ],
)
def test_the_score_says_why_an_input_proved_nothing(name, case, cause):
    answer(name, "request changes", case)
    assert "proved nothing" not in repr(exam.score(False))
    page = repr(exam.score(True))
    assert cause in page if cause else "proved nothing" not in page


def test_an_experiment_sets_the_gain_beside_the_claim():
    page = repr(exam.try_input("short-filter", PROOFS["short-filter"][0]))
    assert "fall by 16× or more, and here the old count is 8× the new" in page


def test_a_promise_of_the_same_result_does_not_give_the_verdict_away():
    promise = re.compile(r"(come out|is|are|have) the same")
    promising = {name for name, patch in PATCHES.items() if promise.search(patch.description)}
    for names in SOUND, PROOFS:
        assert 2 <= len(promising & set(names)) < len(names)


@pytest.mark.parametrize("name", ["column-sums", "key-scores"])  # a finding, and a wrong value
def test_a_failing_test_would_be_shown(name, monkeypatch):
    monkeypatch.setitem(PATCHES, name, replace(PATCHES[name], tests=PROOFS[name]))
    assert repr(exam.show(name)).count("FAILED") == 2


def lists_of(values):
    """Some have long runs, which fill whole tiles."""
    runs = st.lists(st.tuples(values, st.sampled_from([1, 1, 3, 130])), min_size=1, max_size=12)
    return st.none() | runs.map(lambda pairs: [x for x, times in pairs for _ in range(times)])


def cases(**fields):
    ranges = {name: st.integers(*x) for name, x in fields.items() if isinstance(x, tuple)}
    return st.fixed_dictionaries(fields | ranges)


@st.composite
def masks(draw):
    case = draw(cases(rows=(1, 4), width=(1, 4096), values=lists_of(st.integers(0, 1))))
    longest = min(2**32 // case["rows"], 2**31 - 1)
    stride = draw(st.integers(case["width"], 5000) | st.integers(case["width"], longest))
    last = min(2**32 // stride - case["rows"], 2 * 10**9)
    return case | {"stride": stride, "first": draw(st.just(last) | st.integers(0, last))}


FLOATS = st.floats(-1000, 1000)
CONTRACTS = {
    "solve": cases(
        n=(1, 32), systems=st.integers(1, 4) | st.integers(1, 256), warps=(1, 8),
        values=lists_of(FLOATS),
    ),
    "unpack": cases(
        count=st.integers(1, 1024) | st.integers(1, 128).map(lambda x: 8 * x),
        values=lists_of(st.integers(0, 31)),
    ),
    "log-sum-exp": cases(
        rows=(1, 16), width=st.integers(1, 400) | st.integers(1, 4096),
        values=lists_of(FLOATS | st.just(-np.inf)),
    ),
    "apply-mask": masks(),
    "column-sums": cases(rows=(1, 1024), width=(1, 256), values=lists_of(FLOATS)),
    "key-scores": cases(
        count=(1, 256), size=st.integers(1, 128).map(lambda x: 2 * x),
        values=lists_of(st.floats(-60, 60)),
    ),
    "store-keys": cases(
        slots=st.lists(st.integers(0, 2**22 - 256), min_size=1, max_size=4, unique=True),
        width=st.just(1024) | st.integers(1, 1024), page_size=(1, 256),
    ),
    "short-filter": cases(
        channels=st.just(32) | st.integers(1, 128), steps=(1, 96), taps=(2, 16),
        values=lists_of(FLOATS),
    ),
    "route": cases(tokens=(1, 64), experts=(8, 32), used=(1, 8), values=lists_of(FLOATS)),
    "running-total": cases(
        rows=(1, 16), length=(1, 4096), threads=st.sampled_from([32, 64, 96, 1024]),
        values=lists_of(FLOATS),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("examples", [30, pytest.param(300, marks=pytest.mark.slow)])
def test_no_input_proves_a_sound_patch_faulty(name, examples):
    @settings(max_examples=examples)
    @given(CONTRACTS[name])
    def survives(case):
        trial = Trial(PATCHES[name], case)
        assert not trial.old.misbehaves and not trial.new.misbehaves
        assert trial.finding is None

    survives()


@pytest.mark.slow
@pytest.mark.parametrize("name", PROOFS)
def test_a_faulty_patch_has_no_fault_but_the_one_in_the_key(name):
    @settings(max_examples=100)
    @given(CONTRACTS[name])
    def agrees(case):
        trial = Trial(PATCHES[name], case)
        assert not trial.old.misbehaves
        assert trial.finding is None or trial.finding.fault is KEY[name].fault

    agrees()


JUNK = [
    None, "?", "", -1, 0, 10**5000, 1e300, np.inf, True, 1j, [], [[1]], [None], (0, 0), {"a": 1},
    range(10**30), np.ones((2, 2)), np.array(3), np.uint8(200), object(), [np.nan], [10**5000],
    ["1"], np.array([200, 201], np.uint8), [np.float16(1), np.int8(-128)], [np.ones(2)], {1, 2},
]  # fmt: skip


@each_patch
def test_no_field_can_raise_or_frame_a_sound_patch(name):
    patch = PATCHES[name]
    for field, junk in itertools.product([*patch.rig.fields, "stray"], JUNK):
        reply = answer(name, "request changes", patch.tests[0] | {field: junk})
        assert reply.status in (Status.NOTED, Status.NOT_YET)
        assert field != "stray" or "no field `'stray'`" in reply.message
        if name in SOUND:
            assert [*exam.marks().values()] == [-1] * (reply.status is Status.NOTED)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("column-sums", Case(rows=10**9), "from 1 to 1,024"),
        ("column-sums", Case(values=np.broadcast_to(1.0, 10**12)), "a list of 1 to 4,096"),
        ("solve", Case(values=[float("nan")]), "numbers from −1,000 to 1,000"),
        ("solve", Case(values=[0.5] * 50 + [2000]), "`values[50]` is `2000`"),
        ("solve", Case(values=[0] * 5000), "has 5,000 items"),
        ("solve", Case(n=2.5), "`n` is `2.5`"),
        ("store-keys", Case(slots=[1.0, 2.5]), "`slots[1]` is `2.5`"),
        ("store-keys", Case(slots="2,097,152"), "a list of 1 to 32"),
        ("key-scores", Case(size=7), "a multiple of 2"),
        ("store-keys", Case(slots=[3, 3]), "the same slot"),
        ("store-keys", Case(slots=[-1]), "from 0 to 2,147,483,647"),
        ("store-keys", Case(slots=[2**30]), "it may have 4,294,967,296"),
        ("unpack", Case(values=[32]), "from 0 to 31"),
        ("log-sum-exp", Case(values=[np.inf]), '`-float("inf")`'),
        ("route", Case(used=9), "cannot use 9 of 8 experts"),
        ("apply-mask", Case(stride=99), "would overlap"),
        ("apply-mask", Case(first=10**9), "it may have 4,294,967,296"),
        ("running-total", Case(threads=48), "a multiple of 32"),
    ],
)
def test_an_input_outside_the_contract_is_refused_with_the_reason(name, changes, cause):
    case, started = PATCHES[name].tests[0] | changes, time.process_time()
    assert cause in exam.try_input(name, case).message
    assert time.process_time() - started < 1
    assert cause in answer(name, "request changes", case).message
    assert exam.marks() == {}


def test_a_learners_text_stays_text():
    page = exam.try_input("unpack", Case(count="<img src=x>"))._repr_html_()
    assert "&lt;img" in page and "<img" not in page


def test_an_experiment_shows_findings_values_and_counts():
    page = exam.try_input("route", Case(tokens=1, experts=4, used=2, values=[1, 5, 5, 2]))
    assert "findings | none | race" in repr(page)
    assert "all 2 agree" in repr(page) and "In float64, the first values are 1, 2" in repr(page)
    assert "Thread 1 of block 0 writes chosen[0, 0]" in repr(page)
    assert "let only one of them write" in repr(page) and "syncwarp" not in repr(page)
    assert "store sectors | 2 | 2" in repr(page)
    assert page._repr_html_().count("<details>") == 2


@pytest.mark.parametrize(
    ("name", "verdict", "case", "marks"),
    [
        ("unpack", "Approve.", None, 2),
        ("unpack", "request-changes", PATCHES["unpack"].tests[0], -1),
        ("route", "approve", PROOFS["route"][0], -1),
        ("route", "request changes", None, 0),
        ("route", "request changes", NEAR_MISSES["route"], 0),
        ("route", "REQUEST_CHANGES", PROOFS["route"][0], 2),
    ],
)
def test_marks(name, verdict, case, marks):
    answer(name, "approve")  # which the next answer replaces
    assert answer(name, verdict, case).status is Status.NOTED
    assert exam.marks() == {f"patches.{name}": marks} and total() == marks
    assert (LESSONS[PATCHES[name].rig.topic] in exam.score(True)._repr_html_()) == (marks < 2)


@pytest.mark.parametrize("verdict", ["approve", "request changes"])
def test_one_verdict_for_all_scores_a_tenth_at_most(verdict):
    for name, patch in PATCHES.items():
        answer(name, verdict, patch.tests[0])
    assert total() <= 2


def run_copy(*, solved):
    names = {}
    for cell in build.generate(SOURCE, solved=solved).cells:
        if cell.cell_type == "code" and "exam.show" not in cell.source:
            exec(cell.source, names)
    return names


def test_the_score_follows_the_cells():
    names = run_copy(solved=True)
    assert total() == 20
    names["input_8"] = NEAR_MISSES["route"]  # after its verdict
    assert total() == 18
    names["verdict_2"] = ...
    assert total() == 16
    assert "Still open: 2." in exam.score(False).message


def test_after_a_restart_the_score_asks_for_the_cells_that_have_not_run():
    assert "Run All" in exam.score(True).message
    answer("solve", "approve")
    assert "so far. No verdict's cell has run for patch 1, 3, 4" in repr(exam.score(True))


def test_the_learners_copy_starts_from_the_authors_tests_and_answers_nothing():
    names = run_copy(solved=False)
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
    shown = " ".join(piece._repr_html_() for piece in [*pieces, exam.score()])
    assert not re.search(r"\b(wrong|correct|sound|fault|bug|FAILED|github)", shown, re.IGNORECASE)


def test_the_score_explains_and_links_only_what_was_answered_and_handed_in():
    answer("route", "approve")
    assert not isinstance(exam.score(...), Page)
    page = exam.score(True)
    assert [name for name in KEY if KEY[name].why.replace("`", "") in repr(page)] == ["route"]
    links = re.findall(r'href="(http.+?)"', page._repr_html_())
    assert links == ["https://github.com/ggml-org/llama.cpp/pull/16130"]


def test_every_link_to_a_section_leads_to_its_heading():
    for name in PATCHES:
        answer(name, "request changes")
    page = exam.score(True)._repr_html_()
    links = re.findall(r'href="([^"]+)#cell-id=(\w*)">Lesson \d+: (.+?)<', page)
    assert {section for _, _, section in links} == {x.section for x in KEY.values()} - {None}
    for file, cell_id, section in links:
        sources = {cell.id: cell.source for cell in nbformat.read(NOTEBOOKS / file, 4).cells}
        assert f"## {section}" in sources[cell_id]


def test_no_input_needs_a_kernel_that_is_not_shipped():
    """Triton would compile afresh for a 1 or a multiple of 16, if a launch were not general."""
    have = {path.stem for path in (shipped.FOLDER / "second_exam").glob("*.ptx")}
    assert have == set(shipping.needed("second_exam")), "run the shipping module for second_exam"
    cells.loaded.cache_clear()
    with shipped.collecting() as asked:
        for name, patch in PATCHES.items():
            for case in [*patch.tests, *PROOFS.get(name, [])]:
                Trial(patch, case)
    assert set(asked) == have
