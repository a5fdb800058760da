"""Lesson 08: what its prose claims, and how its checks answer."""

import itertools

import numpy as np
import pytest

from companion.course import launches, races
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.races import kernels, schedules, stretches
from companion.course.recording import recorded
from companion.course.rubric import places_named
from companion.emulator.compilers.nvidia import has_compiler
from tests.course.lessons import solutions, solved_kernel

needs_compiler = pytest.mark.skipif(not has_compiler(), reason="it edits C++")
TURNS = "slots + (row % 2) * 4"


def grade(name, *answers):
    return tasks()[f"races.{name}"](*answers)


@pytest.mark.parametrize("threads", kernels.THREADS)
def test_only_the_old_kernel_races_and_only_with_several_warps(threads):
    for name, cell in kernels.VERSIONS.items():
        trial = kernels.trial(cell, threads, threads + 44)
        found = [(x.kind, {line.number for line in x.lines}) for x in trial.run.findings]
        assert trial.is_right
        assert found == [("race", {15, 17})] * (name == "before" and threads > 32)


def test_the_trace_names_misled_warps_exactly_when_the_result_is_wrong():
    orders = [[[0, 1, 2, 3]], [[0, 1, 2], 3], [0, [1, 2, 3]], [3, 1, 0, 2]]
    for (name, cell), order in itertools.product(kernels.VERSIONS.items(), orders):
        trial = kernels.trial(cell, 128, 300, order=order, trace=True)
        misled = schedules.misled_warps(trial.run.trace)
        assert trial.is_right == (misled == [])
        assert misled == (sorted(np.hstack([[], *order[1:]])) if name == "before" else [])


def test_the_stretches_agree_with_the_checker_and_with_the_prose():
    clean = set()
    for place, offset in [*((x, 0) for x in stretches._PLACES), ("none", 3), ("none", 4)]:
        run = stretches._run(128, offset, place)
        done, barriers = stretches.stretches_of(run)
        assert (done == 3).any() == bool(run.findings)
        if not run.findings:
            clean.add((place.split()[-1], offset, len(barriers)))
    assert clean == {("13", 0, 4), ("17", 0, 4), ("29", 0, 3), ("32", 0, 3), ("none", 4, 2)}
    assert [bool(stretches._run(1024, x, "none").findings) for x in (31, 32)] == [True, False]


def test_the_recording_bears_out_the_prose():
    recording = recorded("races")
    assert set(recording["wrong runs"].values()) == {0}
    assert [x > 0 for x in recording["wrong runs, held up"].values()] == [True, False, False]
    for told in "kernel.cu:17", "kernel.cu:15", "test FAILED":
        assert told in recording["racecheck, before"]
    assert "0 hazards" in recording["racecheck, grand total"]
    assert [races.staged(n).occupancy(128) * 16 for n in (1, 2)] == [6, 3]


@pytest.mark.parametrize(
    ("order", "told"),
    [
        ([[3, 0], 2, 1], "Passed"),
        (((0, 3), (1, 2)), "Passed"),
        ([0, 3, 1, 2], "warps 1, 2 and 3 would"),
        ([[0, 1, 2, 3]], "no warp would"),
        *((x, "is not an order") for x in ([1, 2], None, "0312", 3, [0, 1, 2, 3, 3], [[[0]], 1])),
        ([{0, 3}, {1, 2}], "Passed"),
        *((x, "is not an order") for x in (range(10**30), [range(10**30)], [10**5000])),
        (np.array([0, 3, 1, 2]), "warps 1, 2 and 3 would"),
    ],
)
def test_an_order(order, told):
    assert told in repr(grade("schedule", order))


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ([(512, 7), [1024, 2048]], "Passed"),
        (np.array([[128, 300], [1024, 1024]]), "Passed"),
        ({(128, 3e2), (1024, 1e3)}, "Passed"),
        ([(128, 10**5000)], "from 1 to 10,000"),
        ([(32, 64)], "Not attempted"),
        ([(128, 300)], "Patch C survives"),
        ([(1024, 1500)], "Patch E survives"),
        ([(128, 256), (1024, 1024)], "Patch D survives"),
        ([(300, 128)], "they come first"),
        ([(128, 10**9)], "from 1 to 10,000"),
        ((128, 300), "is not a pair"),
        ("128", "Give a list"),
    ],
)
def test_launches(given, told):
    assert told in repr(grade("break", given))


def test_a_pair_is_read_in_any_spelling():
    for pair in "r1, w2", "R1W2", "W2 R1", "R1 and W2", ("R1", "W2"), {"R1", "W2"}:
        assert grade("unordered", pair).status is Status.PASSED
    for pair in "R1 W1", "R1 R1", "R1 W2 R2", "not R1 W2", 10**5000, None:
        assert grade("unordered", pair).status is Status.NOT_YET


def test_each_suspect_is_right_and_clean_on_the_friendly_launch():
    for cell in kernels.SUSPECTS.values():
        trial = kernels.trial(cell, 32, 64)
        assert trial.is_right and not trial.run.findings


@needs_compiler
@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ([("[2 * 4]", "[64]"), (TURNS, "&slots[32 * (row & 1)]")], "Passed"),
        ([(TURNS, "slots")], "Line 10 is `if (lane == 0) slots[warp] = value;`"),
        ([(f"{TURNS});", "slots); __syncthreads();")], "passes 10 barriers"),
        ([("[2 * 4]", "[4096]"), ("(row % 2)", "row")], "uses 20 slots"),
        ([("[2 * 4]", "[4]")], "reaches outside"),
        ([("[2 * 4]", "[16]"), ("(row % 2)", "(row < 4 ? row : 0)")], "6 rows of 96"),
        ([("[2 * 4]", "[16]"), ("(row % 2) * 4", "row * (blockDim.x / 32) % 16")], "outside"),
        (
            [("__shared__ float slots[2 * 4]", "static float slots[99]"), ("(row % 2)", "row")],
            "20 slots",
        ),
        ([(f"{TURNS});", f"{TURNS}); const_cast<float*>(x)[i] = 0;")], "changes `x`"),
        ([("int rows)", "int rows, int more)")], "TypeError"),
    ],
)
def test_an_edit_of_shares(changes, told):
    assert told in repr(grade("fix", solved_kernel("races.fix", *changes)))


@needs_compiler
def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(launches, "BUDGET", 200_000)
    kernel = solved_kernel("races.fix", ("++row", "row += 0"))
    assert "seems not to end" in repr(grade("fix", kernel))


@needs_compiler
@pytest.mark.parametrize(
    ("change", "told"),
    [
        (("threadIdx.x == 0", "threadIdx.x == blockDim.x - 1"), "Passed"),
        (("threadIdx.x == 0", "threadIdx.x % 64 == 0"), "[2, 288]"),
        (("total, block_totals[", "total, (int)block_totals["), "should be 1003.25"),
        (("block_totals[blockIdx.x]", "fabsf(block_totals[blockIdx.x])"), "should be 999"),
        (("atomicAdd(total, ", "*total += ("), "both read it before either writes"),
        (("atomicAdd", "atomicAdd_block"), "its own block"),
    ],
)
def test_an_edit_of_grand_total(change, told):
    assert told in repr(grade("atomic", solved_kernel("races.atomic", change)))


@pytest.mark.parametrize("name", ["fix", "atomic"])
def test_an_untouched_kernel_is_not_attempted_and_its_twin_passes(name):
    untouched = tasks()[f"races.{name}"].cell.unsolved.load()
    assert grade(name, untouched).status is Status.NOT_ATTEMPTED
    twin = solutions()[f"races.{name}"].function()
    assert tasks()[f"races.{name}"].twin.grade(twin).status is Status.PASSED
    assert grade(name, 3).status is Status.NOT_YET


@pytest.mark.parametrize(
    ("verdict", "comment", "told"),
    [
        ("approve", "{}", "Would you want"),
        ("request changes", "{}", "Passed"),
        ("Request changes", "L15/17 race whenever there are several warps, and so the mean of "
         "that group can be corrupted.", "Passed"),
        ("request changes", "line 17, 128 threads, wrong", "join them in sentences"),
        ("request changes", "Line 5 is wrong with 128 threads.", "at none of those"),
        ("request changes", "Line 17 races, which gives a wrong mean.", "The input:"),
        ("request changes", "Line 17 races with 128 threads.", "The consequence:"),
        ("request changes", "lines 1, 2, 3, 4, 5, 6, 17: 128 threads, wrong", "you name 7"),
        ("request changes", "At line 33 warps write the slots again too early. With three warps, "
         "the variance can be off.", "Passed"),
        ("request changes", "Lines 14-18 reuse the slots with no second barrier, which spoils the "
         "mean with 128 threads.", "Passed"),
        ("request changes", "Lines 1-36 are wrong with 128 threads.", "too wide"),
        ("request changes", ["Line 17"], "as one string"),
        ("request changes", None, "Not attempted"),
    ],
)  # fmt: skip
def test_a_review(verdict, comment, told):
    comment = tasks()["races.review"].model if comment == "{}" else comment
    assert told in repr(grade("review", verdict, comment))


@pytest.mark.parametrize(
    ("comment", "lines"),
    [
        ("Lines 15 and 17, kernel.cu:33, L29; 128 threads", {15, 17, 29, 33}),
        ("at line 17, 128 threads race", {17}),
        ("on line 33 threads race", {33}),
        ("line: 17, line no. 15, gram.triton:7", {7, 15, 17}),
        ("between lines 28 and 30, or L3-L5", {3, 4, 5, 28, 29, 30}),
    ],
)
def test_line_numbers_are_read_as_people_write_them(comment, lines):
    assert set().union(*places_named(comment)) == lines
