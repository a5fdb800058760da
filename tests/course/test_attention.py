"""Lesson 12: its kernel, its checks, its pictures, and the figures that its prose states."""

import ast
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion import attention
from companion.bench import results
from companion.course import attention as lesson
from companion.course import check
from companion.course.attention import building, fragments, grading, kernels, ranges, tables, tiles
from companion.course.attention.exercises import TASKS
from companion.course.attention.inputs import Inputs, led_by, level, ordinary
from companion.course.attention.kernels import MERGED, VERSIONS
from companion.course.feedback import Status
from companion.course.recording import recorded
from tests.course.lessons import solutions

REASON = "float16 rounds twice in each of 32 tiles"
COMMENT = "Line 14 is ln 2, but the comment says 8. With {} the result is inf, so please triple it."


def says(task, *answers):
    return repr(check(f"attention.{task}", *answers))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(list(VERSIONS)), st.integers(1, 9), st.integers(1, 3), st.integers(0, 99))
def test_each_version_is_attention(version, tiles, warps, seed):
    rng = np.random.default_rng(seed)
    inputs = Inputs.rounded(*(rng.normal(size=(n, 8)) for n in (16 * warps, 8 * tiles, 8 * tiles)))
    q, k, v = (x.astype(np.float64) for x in inputs)
    shares = np.exp(q @ k.T)
    want = shares / shares.sum(1, keepdims=True) @ v
    run, out = kernels.attend(version, inputs)
    assert not run.findings
    np.testing.assert_allclose(out, want, atol=5e-3)
    np.testing.assert_allclose(inputs.expected(), want, atol=1e-12)


def test_the_prose_names_the_right_lines():
    assert len(MERGED.lines) <= 40
    starts = ["8 times", "constexpr", "__global__", "mma(score", "+ kOffset", "__hmul2"]
    ends = ["weight[r] =", "mma(acc", "out[first"]
    assert [*map(MERGED.line_of, starts + ends)] == [13, 14, 17, 23, 25, 31, 32, 34, 38]


@pytest.mark.parametrize(
    ("task", "answers", "expected"),
    [
        ("rescale", [1.4], "Passed"),
        ("rescale", [4], "different maxima"),
        ("rescale", [3 * np.exp(2) + 1], "grow"),
        ("rescale", [3 + np.exp(2)], "old maximum"),
        ("lane", [46], "32 lanes"),
        ("factor", [8], "the comment"),
        ("overflow", [["8", -1e4]], "Passed"),
        ("overflow", [(8, 8000)], "not overflowed"),
        ("overflow", [(8, 20_000)], "overflows too"),
        ("overflow", [(100, 1000)], "multiple of 8"),
        ("overflow", [(2**40, 1)], "to 1,024"),
        ("overflow", [(8, 70_000)], "65,504"),
        ("promise", [np.array([16, 30_000])], "Passed"),
        ("promise", [(8, 16_000)], "not overflowed"),
        ("promise", [(16, 33_000)], "never promised"),
        ("promise", [(1000, 527)], "never promised"),  # although `corrected` rounds it down
        ("promise", [(984, -530)], "Passed"),  # although `corrected` rounds it up
        ("promise", [(984, 530)], "rounding overflows that too"),
        ("underflow", [0], "be 3984. `before` gives inf, and `corrected` gives inf. An inf is"),
        ("underflow", [15.2], "When is that below"),
        ("underflow", [15.3], "Passed"),
        ("underflow", [17.3], "Passed"),
        ("underflow", [17.4], "not to blame"),
        ("break", [[[0] * 8]], "Not attempted"),
        ("break", [[np.linspace(-40, -37, 128), range(8)]], "Passed"),
        ("break", [[range(8)]], "Patch A survives"),
        ("break", [[[0] * 128]], "1 of 4"),
        ("break", [[[0] * 8, [1, 2]]], "test 2"),
        ("break", [[range(2**70)]], "up to 128"),
        ("tolerance", [0.004, REASON], "Passed"),
        ("tolerance", ["0.03", "64 * 2**-11, at worst"], "Passed"),
        ("tolerance", [2**-11, REASON], "fails the sound kernel"),
        ("tolerance", [0.002, REASON], "only just"),
        ("tolerance", [0.1, REASON], "skips its last tile"),
        ("tolerance", [0.01, "It passes."], "could not find the type"),
        ("tolerance", [0.01, "It is float16."], "how many roundings"),
        ("tolerance", [0.01, "It keeps each key happy."], "could not find the type"),
        ("tolerance", [0.01, "bfloat16 rounds in 32 tiles."], "could not find the type"),
        ("tolerance", [0.01, "Half of the 32 tiles are blue."], "could not find the type"),
        ("tolerance", [0.01, "float16 is worse than 32-bit."], "how many roundings"),
        ("tolerance", [0.01, "Sixty-four roundings of 0.0005 each."], "Passed"),
        ("tolerance", [0.01, "A half is rounded twice a tile."], "Passed"),
        ("review", ["approve", COMMENT.format("(256, 1000)")], "Not yet"),
        ("review", ["request changes", TASKS["review"].model], "Passed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_check_says(task, answers, expected):
    assert expected in says(task, *answers)


@pytest.mark.parametrize(
    "given",
    [
        "(256, 1000)", "(256,600)", "[8, 65504]", "keys=512, value=500", "n = 256 and v = -1e3",
        "1,024 equal scores and v=200", "256 × 1000", "values of 1000.0 for all 256 keys",
        "8 keys, each with a value of 65,504", "32k tokens whose values are 10",
        "a 256-key input of 1000s",
    ],
)  # fmt: skip
def test_a_comment_may_spell_its_input_in_many_ways(given):
    assert "Passed" in says("review", "request changes", COMMENT.format(given))


@pytest.mark.parametrize(
    "given",
    [
        "some inputs", "256 keys", "values of 1000", "8 keys of value 1", "(256, 300)",
        "a sum past 65,504", "256 keys, past 65,504,", "2 or more large values",
    ],
)  # fmt: skip
def test_a_comment_needs_an_input_that_overflows(given):
    assert says("review", "request changes", COMMENT.format(given)).count("The input") == 1


def test_a_logarithm_is_not_a_line():
    comment = "The constant is ln 2, not ln 8, so 256 keys of 1000 give inf. Please triple it."
    assert "say where, by its number" in says("review", "request changes", comment)
    comment += " It is at line 14, under line 13. See lines 25, 31 and 34. Even ln 4 is too small."
    assert "Passed" in says("review", "request changes", comment)


def test_the_tuned_softmax_has_the_names_that_the_prose_explains():
    shown = lesson.inner_loop().text.removeprefix("```python\n").removesuffix("```")
    assert shown.startswith("def weigh(r, scores, largests, totals, sums):")
    names = {node.id for node in ast.walk(ast.parse(shown)) if isinstance(node, ast.Name)}
    assert names >= {"largests", "totals", "sums", "_place", "from_lane", "shrink", "each", "exp2"}


def test_the_package_holds_the_input_that_overflowed():
    result = attention(*level(256, 1000))
    assert result.dtype == np.float16 and (result == 1000).all()


@pytest.mark.parametrize("task", TASKS)
def test_no_nonsense_raises_or_passes(task):
    for junk in None, "", -1, 2**8000, np.nan, [], [[1], 2], [8, "x"], {1: 2}, np.eye(2), 1j:
        answers = [junk] * (2 if task in ("review", "tolerance") else 1)
        assert check(f"attention.{task}", *answers).status is Status.NOT_YET


def test_the_lessons_own_calls_refuse_bad_input():
    with pytest.raises(ValueError, match="multiple of 8"):
        lesson.average(7, 1)
    with pytest.raises(ValueError, match="each score"):
        lesson.compare([np.inf] * 8)
    assert "| inf | 1e+04 |" in lesson.average(8, 10_000).text
    assert lesson.compare([-30] * 8).text.count("| 0 |") == 1


def test_an_update_of_one_key_at_a_time_passes():
    def update(maximum, total, acc, scores, values):
        for score, value in zip(scores, values, strict=True):
            if score > maximum:
                total, acc = (x * np.exp(maximum - score) for x in (total, acc))
                maximum = score
            total, acc = total + np.exp(score - maximum), acc + np.exp(score - maximum) * value
        return [maximum, total, acc]

    assert building.grade_update(update).status is Status.PASSED


def test_each_known_mistake_gets_its_own_diagnosis():
    for mistake, diagnosis in building.UPDATE.mistakes.items():
        assert diagnosis in building.grade_update(mistake).message
    for result in None, (1, 2), (1, np.ones(2), np.ones(2)), np.array(3):
        assert "your code" in building.grade_update(lambda *_, x=result: x).message


def test_a_row_maximum_by_other_gaps_passes_unless_it_leaves_the_row():
    solution = solutions()["attention.row-max"]
    assert building.grade_row_max(solution.edited(("m, 2)", "m, 3)"))).status is Status.PASSED
    assert "row 0" in building.grade_row_max(solution.edited(("m, 2)", "m, 4)"))).message


def test_every_suspect_is_right_on_one_tile_of_zeros():
    assert max(kernels.error(version, grading.as_scored([0] * 8)) for version in "ABCD") < 1e-3


def test_the_running_state_is_that_of_the_scores_so_far():
    for pattern, scores in tiles.SCORES.items():
        history = tiles.history_of(pattern)
        seen = [scores.astype(np.float16).astype(float)[:end] for end in range(8, 65, 8)]
        np.testing.assert_allclose(history.maximum, [x.max() for x in seen])
        np.testing.assert_allclose(history.total, [np.exp(x - x.max()).sum() for x in seen], 1e-5)


def test_the_fragments_are_as_the_prose_says():
    row, column = np.indices((16, 8))
    for lanes in fragments.holders().values():
        assert np.array_equal(lanes, (row % 8 * 4 + column // 2)[: len(lanes)])
    assert fragments.holders()["scores"][11, 5] == TASKS["lane"].right


def test_only_float32_holds_the_larger_values_and_it_too_loses_small_weights():
    assert [x for x in VERSIONS if np.isfinite(ranges.course_of(x, 0, 4000)[2])] == ["float32"]
    assert ranges.course_of("float32", 18, 4000)[2] == 0


def test_the_measurements_are_as_the_prose_says():
    before, merged, corrected, wide = map(tables.measured, VERSIONS)
    assert merged.instructions == corrected.instructions == before.instructions + 2 * 256 // 8
    assert wide.registers <= before.registers
    for each in before, merged, corrected:
        short, long = each.errors
        assert 10 * wide.errors[0] < short < min(long, 8 * 2**-11)
        assert short == pytest.approx(before.errors[0], 0.3)


def test_an_overflow_is_no_finding():
    assert kernels.first_result("merged", level(256, 1000)) == np.inf
    assert lesson.findings("merged", keys=256, value=1000) == []


@pytest.mark.parametrize(
    ("kind", "name", "inputs"),
    [("level", f"256, {x}", level(256, x)) for x in (400, 1000)] + [("led", "16", led_by(16))],
)
def test_the_emulator_gives_what_the_gpu_gave(kind, name, inputs):
    for version, result in recorded("attention")[kind][name].items():
        assert kernels.first_result(version, inputs) == pytest.approx(float(result), 5e-3)


def test_the_gpu_has_the_error_that_the_tolerance_allows_for():
    error = recorded("attention")["errors"]["256"]["corrected"]
    assert error == pytest.approx(kernels.error("corrected", ordinary(256)), 0.3)
    assert error < 8 * 2**-11


def test_the_recording_is_as_the_prose_says():
    gpu = recorded("attention")
    assert [round(float(x), 2) for x in gpu["level"]["65536, 1"].values()] == [0.25] * 3 + [1]
    assert np.float16(16_384) + np.float16(8) == 16_384 == 65_536 / 4
    for times in gpu["times_us"].values():
        before, _, corrected, wide = map(np.median, times.values())
        assert 1.005 < corrected / before < 1.015 and 1.02 < wide / before < 1.06
    counts = [int(x.replace(",", "")) for x in re.findall(r"inst +([\d,]+)", gpu["ncu"])]
    assert len(counts) == 3 and min(counts) == counts[-1]
    assert "of inf" in gpu["memcheck"] and "0 errors" in gpu["memcheck"]
    case = next(x for x in results.recorded("wall-clock").measurements if x.against)
    assert sorted(case.times_us, key=case.median_us) == ["PyTorch", "tuned", case.against]
