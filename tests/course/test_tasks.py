import inspect

import numpy as np
import pytest

from companion.course import check
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.tasks import Choice, Number

RELEASED_IDS = """
    start.bytes start.floor start.claim start.idle-threads start.first-kernel start.shared-memory
    start.read-cuda gemm.first-verdict gemm.offset gemm.scratch-bytes gemm.which-k
    gemm.strided-store gemm.break gemm.risky-lines gemm.review gemm.register-tile
    counts.table counts.first-verdict counts.counter-bytes counts.where counts.elide counts.test
    counts.risky-line counts.review counts.wide-mean
    launch.first-verdict launch.blocks launch.unchanged launch.block-sum launch.rule launch.break
    launch.highest-slot launch.risky-line launch.review launch.share
    fusion.first-verdict fusion.bytes fusion.matcher fusion.refactor fusion.break fusion.flag
    fusion.risky-line fusion.review fusion.formula
    super.first-verdict super.bytes super.rule super.changed-rows super.old-failures super.test
    super.split super.stale-copy super.review super.walker
    exam.quick-return exam.block-height exam.reach exam.fuse-in-scope exam.scales exam.one-update
    exam.gate exam.block-width exam.simt exam.row-by-row
"""


def of_kind(kind):
    return {name: task for name, task in tasks().items() if isinstance(task, kind)}


def test_no_id_in_a_learners_notebook_has_gone():
    assert set(RELEASED_IDS.split()) <= set(tasks())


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
