import inspect

import numpy as np
import pytest

from companion.course import check
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.tasks import Choice, Number


def of_kind(kind):
    return {name: task for name, task in tasks().items() if isinstance(task, kind)}


@pytest.mark.parametrize("name", of_kind(Number))
def test_each_slip_has_its_own_diagnosis(name):
    task = tasks()[name]
    replies = [check(name, answer) for answer in [*task.slips, -1.5]]
    assert {reply.status for reply in replies} == {Status.NOT_YET}
    assert len({reply.message for reply in replies}) == len(replies)


@pytest.mark.parametrize("name", of_kind(Choice))
def test_at_most_one_option_passes(name):
    task = tasks()[name]
    statuses = [check(name, option).status for option in task.replies]
    assert statuses.count(Status.PASSED) == (task.right is not None)


@pytest.mark.parametrize("answer", [12_000, 1.2e4, np.int32(12_000), " 12000 ", "12_000", [12e3]])
def test_a_number_as_people_type_it(answer):
    assert check("start.bytes", answer).status is Status.PASSED


@pytest.mark.parametrize("answer", ["Cannot tell.", " cannot_tell", "CANNOT-TELL"])
def test_a_choice_as_people_type_it(answer):
    assert check("start.claim", answer).status is Status.PASSED


@pytest.mark.parametrize(
    ("answer", "cause"), [((12, 000), "commas"), ("12,000", "commas"), ("12 kB", "no unit")]
)
def test_an_ambiguous_number_is_not_guessed_at(answer, cause):
    assert cause in check("start.bytes", answer).message


@pytest.mark.parametrize("junk", [None, "?", {"a": 1}, np.ones((2, 2)), [None], 10**400, np.nan])
def test_no_answer_raises_or_passes(junk):
    for name in tasks():
        answers = [junk] * len(inspect.signature(tasks()[name]).parameters)
        assert check(name, *answers).status in (Status.NOT_YET, Status.NOT_ATTEMPTED)


def test_a_mistyped_id_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"did you mean 'gemm\.offset'"):
        check("gemm.ofset", 1)


def test_a_changed_signature_is_named():
    assert "must take `(a, x, y)`" in check("start.first-kernel", lambda x, y: None).message


@pytest.mark.parametrize("form", [float, str, np.float32, np.array, np.atleast_1d, lambda x: [x]])
def test_a_number_is_read_in_any_form(form):
    task = Number(right=12, working="", slips={}, nudge="")
    assert task(form(12)).status is Status.PASSED
    assert task(form(13)).status is Status.NOT_YET
