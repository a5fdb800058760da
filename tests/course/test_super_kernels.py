"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import pytest

from companion.bench import results
from companion.bench.super_kernel import REPLAYED, SEPARATE, UNSUNK
from companion.course import check
from companion.course import super_kernels as lesson
from companion.course.checker import tasks
from companion.course.super_kernels import grading, timeline
from tests.course.answers import edited

RULE = """
    def answer(collective, supported, simt, supports_device_tiling, tiling_sunk):
        return collective | (supported & (not simt) & (tiling_sunk >= supports_device_tiling))
"""
TEST = """
    def answer(group):
        from companion.course.super_kernels import op
        assert not group([op(supports_device_tiling=True)])
        assert group([op(supports_device_tiling=True, tiling_sunk=True)])
        assert group([op(supports_device_tiling=True, collective=True)])
        assert group([op()])
"""
WALKER = """
    def answer(table, memory):
        t, n = cuda.grid(1), memory.shape[1]
        for source, target, shift in table:
            cuda.syncthreads()
            memory[target, t] = memory[source, (t + shift) % n] + memory[source, t]
"""
ids = {"ids": lambda value: value if isinstance(value, str) else ""}


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("collective | ", ""), "ignores `collective`"),
        ((" & (not simt)", ""), "ignores `simt`"),
        ((" >= supports_device_tiling", ""), "no tiling to sink"),
        ((" & (tiling_sunk >= supports_device_tiling)", ""), "like the old rule"),
        (("return ", ""), "True or False"),
    ],
    **ids,
)
def test_rules(change, reply):
    assert reply in repr(grading.grade_rule(edited(RULE, change)))


@pytest.mark.parametrize(
    ("rows", "reply"),
    [
        (lesson.ROWS[0b01010], "Passed"),
        ([], "Not attempted"),
        ([lesson.ROWS[0b01010], lesson.ROWS[0b11010]], "joins under both"),
        ([lesson.ROWS[0b00010]], "refused under both"),
        ([{"simt": False}], "all five flags"),
    ],
    **ids,
)
def test_changed_rows(rows, reply):
    assert reply in repr(check("super.changed-rows", rows))


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("", "caught 4 of 4"),
        ("assert not group([op(supports_device_tiling=True)])", "Which row tells it"),
        ("assert group([op(supports_device_tiling=True, tiling_sunk=True)])", "stay in"),
        ("assert group([op(supports_device_tiling=True, collective=True)])", "return early"),
        ("assert group([op()])", "none to sink"),
    ],
)
def test_tests(line, reply):
    assert reply in repr(grading.grade_missing_test(edited(TEST, (line, ""))))


def test_a_wrong_expectation_is_shown_the_right_result():
    wrong = edited(TEST, ("group([op()])", "group([op(), op(simt=True), op()]) == [[0, 2]]"))
    assert "last call gave `[[0], [2]]`" in grading.grade_missing_test(wrong).message


@pytest.mark.parametrize("failure", ["[][0]", "exit(1)", "__import__('pytest').fail()"])
def test_any_error_catches_a_version(failure):
    answer = edited(TEST, ("assert group([op()])", f"group([op()]) or {failure}"))
    assert "caught 4 of 4" in grading.grade_missing_test(answer).message


def test_a_test_that_fails_whatever_it_is_given_catches_nothing():
    calls = []

    def passes_once(group):
        calls.append(group([]))
        assert len(calls) == 1

    assert "correct version again" in grading.grade_missing_test(passes_once).message
    assert "never gets a result" in grading.grade_missing_test(lambda group: None).message


def test_a_test_prints_only_for_the_correct_version():
    talkative = edited(TEST, ("assert group([op()])", "print(group([op()]))"))
    assert check("super.test", talkative).printed == "[[0]]\n"


@pytest.mark.parametrize(
    ("groups", "reply"),
    [
        (({8}, (6, 5), [1, 2, 3]), "Passed"),
        ([[1, 2], [3, 5], [6], [8]], "every stream"),
        ([[1, 2], [3], [5], [6], [8]], "too many"),
        ([[1, 2, 3], [5, 6]], "Op 8 is missing"),
        ([[1, 2, 3], [4], [5, 6], [8]], "4 is not"),
        ([[1, 2, 3], [5, 6], [8], [8]], "each once"),
        ([1, 2, 3], "list of lists"),
        ([[0, 1, 2], [4, 5], [7]], "start at 1"),
    ],
    **ids,
)
def test_splits(groups, reply):
    assert reply in repr(check("super.split", groups))


@pytest.mark.parametrize(
    ("change", "reply"),
    [
        (("", ""), "Passed"),
        (("cuda.syncthreads()", "pass"), "has a race"),
        (("cuda.syncthreads()", "t and cuda.syncthreads()"), "a barrier or a shuffle"),
        (("t + shift", "t - shift"), "looks to the left"),
    ],
    **ids,
)
def test_walkers(change, reply):
    assert reply in repr(tasks()["super.walker"].grade(edited(WALKER, change)))


def test_the_model_gains_on_tiny_ops_and_loses_on_large_ones():
    assert [way(3, 2, 20).total_us for way in (timeline.separate, timeline.as_one)] == [62, 29]
    assert [way(3, 50, 20).total_us for way in (timeline.separate, timeline.as_one)] == [170, 173]


def test_the_recording_bears_out_the_prose():
    chains = results.recorded("super-kernel").measurements[:3]
    assert all(case.ratio(REPLAYED).high < 1 for case in chains), "the CUDA graph wins"
    gains = [case.ratio(SEPARATE).value for case in chains]
    assert gains[0] > gains[1] > 1 > gains[2]
    assert all(case.ratio("PyTorch").value > 1.5 * case.ratio(SEPARATE).value for case in chains)
    sinking = results.recorded("super-kernel").measurements[3:]
    alone, scoped = (case.median_us(UNSUNK) - case.median_us("tuned") for case in sinking)
    assert scoped == pytest.approx(alone, 0.15)
