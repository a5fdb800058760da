"""Lesson 09: its checks, its pictures, and the figures that its prose states."""

import itertools
import math

import numpy as np
import pytest

from companion.course import check
from companion.course import memory_traffic as lesson
from companion.course.explorer import Explorer
from companion.course.feedback import Status
from companion.course.memory_traffic import banks, kernels, sectors, tables
from companion.course.memory_traffic.exercises import TASKS
from companion.course.memory_traffic.kernels import DRAIN, FILL, VERSIONS, Shape, trial
from companion.course.memory_traffic.on_a_gpu import BATCH, COUNTED, LARGE, METRICS, TINY
from companion.course.memory_traffic.timings import median_us
from companion.course.memory_traffic.traces import Request, first_request
from companion.course.recording import recorded
from companion.emulator.compilers.nvidia import has_compiler
from tests.course.lessons import solutions, solved_kernel

RECORDING = recorded("memory_traffic")
COMMENT = "With {}, line 18 refills the tile while a slow warp still reads it, so the copy is {}."


def says(task, *answers):
    return repr(check(f"traffic.{task}", *answers))


@pytest.mark.parametrize(
    ("task", "answer", "expected"),
    [
        ("sectors", [5, 8, 12, 1, 32], "Passed"),
        ("sectors", np.array([5.0, 8, 12, 1, 32]), "Passed"),
        ("sectors", [4, 8, 12, 4, 32], "3 of 5. Look again at `x[lane + 1]`"),
        ("sectors", "5, 8, 12, 1, 32", "Passed"),
        ("padding", 2.0, "Passed"),
        ("padding", "94", "Passed"),
        ("wide-padding", [92], "Passed"),
        ("race", np.array([2, 32, 32]), "Passed"),
        ("break", np.array([[10, 5, 7]]), "Passed"),
        ("occupancy", "62.5%", "Passed"),
        ("claims", "A; E & F.", "Passed"),
        ("claims", np.array(["A", "E", "F"]), "Passed"),
        ("claims", [10**5000], "not a choice"),
        ("sectors", [5, 8], "a list of 5 numbers"),
        ("wavefronts", (1, 2, 1, 1, 32), "Passed"),
        ("wavefronts", [1, 2, 3, 1, 32], "`s[3 * lane]`"),
        ("wavefronts", [1, 2, 1, 8, 32], "`s[lane / 8]`"),
        ("padding", 0, "takes 16 wavefronts"),
        ("padding", 1, "takes 2 wavefronts"),
        ("wide-padding", 1, "misaligned"),
        ("wide-padding", 8, "takes 8 wavefronts"),
        ("race", (2, 32, 32), "Passed"),
        ("race", [9, 1, 2], "Passed"),
        ("race", (1, 33, 70), "gone round only once"),
        ("race", (5, 1, 1), "only one thread"),
        ("race", (2, 4096, 4096), "at most"),
        ("break", [(2, 32, 32)], "Not attempted"),
        ("break", [(10, 5, 7)], "Passed"),
        ("break", [(2, 33, 32), (3, 32, 32), (16, 32, 32)], "Passed"),
        ("break", [(16, 32, 32)], "Patch A survives"),
        ("break", [(2, 33, 32)], "Patch B survives"),
        ("break", [(9, 5, 7)], "Patch C survives"),
        ("break", (10, 5, 7), "cannot run shape 1"),
        ("occupancy", 62.5, "Passed"),
        ("occupancy", 63, "Passed"),
        ("occupancy", 0.625, "as a percentage"),
        ("occupancy", 200 / 3, "Round the number of blocks down"),
        ("claims", "f, a and e", "Passed"),
        ("claims", ["A", "E", "F"], "Passed"),
        ("claims", "ABEF", "claim B"),
        ("claims", "AE", "claim F"),
        ("claims", "AEG", "not a choice"),
    ],
)
def test_feedback(task, answer, expected):
    assert expected in says(task, answer)


@pytest.mark.parametrize(
    ("task", "right"), [("padding", range(2, 40, 4)), ("wide-padding", range(4, 40, 8))]
)
def test_every_padding_that_works_passes(task, right):
    assert [x for x in range(-1, 40) if TASKS[task](x).status is Status.PASSED] == list(right)


@pytest.mark.parametrize("task", sorted(set(TASKS) - {"first-verdict"}))
def test_no_answer_raises_or_passes_by_accident(task):
    odd = [None, "", "x", -1, 10**400, math.nan, 1j, True, {}, [], [None] * 5, [[1]] * 3, object()]
    odd += [np.zeros((5, 2)), np.zeros(()), [math.nan] * 5, (2, 0, 3), (10**30,) * 3, [(2, 3)], int]
    for answer in odd:
        answers = ("request changes", answer) if task == "review" else (answer,)
        assert TASKS[task](*answers).status is not Status.PASSED


@pytest.mark.parametrize("shape", [(2, 1, 2), (2, 2, 1), (2, 9, 1), (2, 1, 9), (11, 33, 5)])
def test_a_shape_that_races_is_shown_to_go_wrong(shape):
    assert says("race", shape).startswith("Passed") and " 0 of the" not in says("race", shape)
    (finding,) = lesson.run("merged", shape).findings
    assert {line.number for line in finding.lines} == {FILL, DRAIN} == {18, 24}
    spoilt = trial("merged", Shape(*shape), order=range(8))
    matrix_of = [values // (shape[1] * shape[2]) for values in (spoilt.y, spoilt.want)]
    assert np.array_equal(spoilt.y != spoilt.want, np.not_equal(*matrix_of))


@pytest.mark.parametrize(
    ("shape", "result", "expected"),
    [
        ("two matrices", "wrong", "Passed"),
        ("shape (2, 32, 32)", "of the next matrix", "Passed"),
        ("more than one matrix", "corrupted", "Passed"),
        ("two 32×32 matrices", "wrong", "Passed"),
        ("ten small ragged matrices", "stale", "Passed"),
        ("matrices == 2", "of a different matrix", "Passed"),
        ("a matrix of 64×64", "wrong", "The input"),
        ("two matrices", "slow", "The consequence"),
    ],
)
def test_review(shape, result, expected):
    assert expected in says("review", "request changes", COMMENT.format(shape, result))


def test_the_model_comment_passes_and_approval_does_not():
    assert says("review", "request changes", TASKS["review"].model).startswith("Passed")
    assert says("review", "approve", TASKS["review"].model).startswith("Not yet")


SWIZZLES = [
    ([("c ^ r", "(c + r) % 32")], "Passed"),
    ([("r * 32 + (c ^ r)", "c * 32 + (c ^ r)")], "Passed"),
    ([("c ^ r", "c ^ r % 8")], "columns takes 128 wavefronts"),
    ([("r * 32 + (c ^ r)", "c * 32 + r")], "rows takes 1,024 wavefronts"),
    ([("r * 32 + (c ^ r)", "r * 33 + c")], "outside an array"),
    ([("r * 32 + (c ^ r)", "r * 33 + c"), ("SIZE", "1056")], "spans 4,220 bytes"),
    ([("c ^ r", "c | r")], "has a race"),
    ([("tile[place(lane, c)]", "x[lane * 32 + c]")], "sectors of one array"),
]


@pytest.mark.parametrize(("changes", "expected"), SWIZZLES)
@pytest.mark.parametrize("language", ["C++", "Python"])
def test_swizzles_get_the_same_feedback_in_both_languages(language, changes, expected):
    size = "32 * 32" if language == "C++" else "1024"
    changes = [(old.replace("SIZE", size), new) for old, new in changes]
    if language == "Python":
        kernel = solutions()["traffic.swizzle"].edited(*changes)
    elif has_compiler():
        kernel = solved_kernel("traffic.swizzle", *changes)
    else:
        pytest.skip("it needs the compiler")
    assert expected in repr(TASKS["swizzle"].grade(kernel))


def test_the_twin_passes_and_is_drawn():
    twin = solutions()["traffic.swizzle"].function()
    assert TASKS["swizzle"].twin.grade(twin).status is Status.PASSED
    assert "takes 1 wavefront" in lesson.explore_banks(twin).view.value


def test_the_untouched_kernel_is_not_attempted_and_is_drawn():
    kernel = kernels.SWIZZLED.unsolved.load()
    assert says("swizzle", kernel).startswith("Not attempted")
    assert "takes 32 wavefronts" in lesson.explore_banks(kernel).view.value


def test_a_kernel_that_cannot_be_drawn_says_why():
    feedback = lesson.explore_banks(lesson.kernel("before"))
    assert not isinstance(feedback, Explorer) and "nothing to draw" in feedback.message


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_transposes_and_only_those_without_a_fix_race(version):
    single, batch = trial(version, Shape(1, 70, 33)), trial(version, Shape(11, 33, 40))
    assert single.is_right and not single.run.findings
    races = version in ("unpadded", "merged", "swizzled")
    assert [x.kind for x in batch.run.findings] == ["race"] * races
    assert races or batch.is_right


def test_the_suspects_are_clean_on_the_friendly_shape():
    for letter in "ABC":
        assert not lesson.run(letter, (2, 32, 32)).findings


def test_the_pictures_count_as_the_emulator_does():
    for stride in range(1, 65):
        request = Request(0, np.arange(32), stride * np.arange(32))
        cost = lesson.probe(lambda lane, request=request: request.indices[lane])
        assert len(request.sectors) == cost.sectors
        assert request.bank_depths.max() == cost.wavefronts == math.gcd(stride, 32)
    for padding in banks.PADDINGS:
        request = first_request(banks.padded_events(padding), "read", 5)
        assert (request.line, request.bank_depths.max()) == (DRAIN, math.gcd(32 + padding, 32))


def test_every_setting_has_a_request_to_draw():
    sides = sectors.SIDES
    for setting in itertools.product(sectors.KERNELS, sectors.ACCESSES, sides, sides):
        assert 1 <= len(sectors.request_of(*setting).sectors) <= 32


def test_the_probe_explains_a_bad_index():
    with pytest.raises(ValueError, match="Python's //"):
        lesson.probe(lambda lane: lane / 8)
    with pytest.raises(TypeError, match="lambda"):
        lesson.probe(12)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("shape", [x for x in COUNTED if x != LARGE], ids=str)
def test_the_counts_equal_nsight_computes(version, shape):
    ours, theirs = tables.emulated(version, shape), RECORDING["counts"][str(shape)][version]
    assert [ours[name] for name in METRICS] == [theirs[name] for name in METRICS]


def test_the_prose_agrees_with_the_counts():
    large = RECORDING["counts"][str(LARGE)]
    assert {round(large[x]["bytes_read"] / 1e6) for x in ("before", "merged")} == {268}
    for name, ours in tables.emulated("merged", LARGE).items():
        if name in METRICS:
            assert round(large["merged"][name] / ours, 1) == 1
            assert (1.04 < large["merged"][name] / ours < 1.05) == ("wavefronts" in name)
    assert lesson.kernel("merged").registers == large["merged"]["registers"] == 48
    occupancies = [lesson.kernel(x).occupancy(256) for x in ("merged", "second tile", "one turn")]
    assert occupancies == [0.625, 0.625, 1]
    assert "62.50" in RECORDING["ncu, occupancy"] and "37.5%" in RECORDING["ncu, occupancy"]


def test_the_prose_agrees_with_the_runs_and_times():
    def ratio(first, second, shape):
        return median_us(first, shape) / median_us(second, shape)

    wrong = RECORDING["wrong runs"]
    failures = {(shape, x): n for shape in wrong for x, n in wrong[shape].items() if n}
    assert len(wrong) == 5 and failures == {(str(BATCH), "unpadded"): 1000}
    assert all(f"kernel.cu:{line}" in RECORDING["racecheck, merged"] for line in (FILL, DRAIN))
    assert round(ratio("before", "merged", LARGE), 1) == 2.3
    assert round(ratio("unpadded", "merged", LARGE), 1) == 1.7
    assert round(ratio("merged", "before", TINY)) == 10
    assert ratio("one turn", "plain copy", BATCH) < 1.01
    for shape in LARGE, BATCH:
        assert ratio("swizzled", "merged", shape) > 0.995
        assert ratio("second tile", "merged", shape) < 1
    assert [round(ratio("barrier", "merged", x), 2) for x in (LARGE, BATCH)] == [1.04, 1.09]
