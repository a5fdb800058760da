"""Lesson 11: its checks, its pictures, and the figures that its prose states."""

import json

import numpy as np
import pytest

from companion import quantize
from companion.bench import perplexity
from companion.course import check
from companion.course import quantised_weights as lesson
from companion.course.feedback import Status
from companion.course.quantised_weights import blocks, kernels, lookups, packing
from companion.course.quantised_weights.exercises import TASKS
from companion.course.quantised_weights.grading import FRIENDLY
from companion.course.quantised_weights.kernels import CAST, CELLS, LEVELS, LOAD, VERSIONS, Shape
from companion.course.quantised_weights.on_a_gpu import LARGE, LAYER
from companion.course.quantised_weights.tables import median_us
from companion.course.recording import recorded
from tests.course.lessons import solutions

RECORDING = recorded("quantised_weights")
EVERY = np.arange(65_536, dtype=np.uint32)


def says(task, *answers):
    return repr(check(f"quant.{task}", *answers))


@pytest.mark.parametrize(
    ("task", "answer", "expected"),
    [
        ("byte", 0xB4, "wrong order"),
        ("outlier", 8, "1 apart"),
        ("dp4a", 1322, "signed"),
        ("tokens", 264, "Passed"),
        ("tokens", 296, "also has a scale"),
        ("format", "IQ4_NL", "Passed"),
        ("format", "q8_0", "Not yet"),
        ("break", [FRIENDLY], "Not attempted"),
        ("break", (0x8000, 0), "Passed"),
        ("break", [0x0800, 0], "Patch B survives"),
        ("break", [0xFFFFFFFF, 0], "Patch C survives"),
        ("break", [0xFEDCBA98], "3 of 4"),
        ("break", range(2**70), "at most 8"),
        ("proof", (EVERY | ~EVERY << 16).view(np.int32), "Passed"),
        ("proof", EVERY, "high half of your words takes 1 of"),
        ("proof", EVERY[:-1] * 0x10001, "never `0xFFFF`"),
        ("proof", EVERY * 0x10001, "always equal"),
        ("minus-eight", 0xF8F8F8F8, "should be -8 and is 120"),
        ("minus-eight", 0x78, "byte 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_check_says(task, answer, expected):
    assert expected in says(task, answer)


@pytest.mark.parametrize("task", TASKS)
def test_no_nonsense_raises_or_passes(task):
    for junk in None, "", -1, 2**80, np.nan, [], [[1], 2], [-1], {1: 2}, np.eye(2), np.array(3):
        answers = [junk] * (2 if task == "review" else 1)
        assert check(f"quant.{task}", *answers).status is Status.NOT_YET


def test_the_worked_byte_and_outlier_are_those_of_quantize():
    values = np.zeros((1, 32))
    values[0, [0, 1, 16]] = 1.3, -4, -2.2
    assert quantize(values, "q4_0").blocks[0, 2] == TASKS["byte"].right
    for outlier, survivors in (15.9, 3), (16.1, 1):
        values[0, [0, 1, 16]] = 1, outlier, -1
        assert np.count_nonzero(quantize(values, "q4_0").dequantize()) == survivors


def test_a_second_way_to_pack_passes():
    def pack(values):
        scale = np.float16(-max(values, key=abs) / 8)
        codes = [min(range(16), key=lambda code: abs((code - 8) * scale - x)) for x in values]
        return scale, bytes(codes[i] + 16 * codes[i + 16] for i in range(16))

    assert says("pack", pack).startswith("Passed")


def test_each_known_mistake_in_packing_gets_its_own_cause():
    for mistake, cause in {**packing.SCALE.mistakes, **packing.BYTES.mistakes}.items():
        assert packing.grade_pack(mistake).message.endswith(cause)


def test_an_unknown_mistake_in_packing_gets_no_cause():
    message = packing.grade_pack(solutions()["quant.pack"].edited(("+ 8", "+ 9"))).message
    assert "byte 0 should be" in message and "behaves exactly" not in message
    assert "two things" in packing.grade_pack(lambda values: values).message


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        (TASKS["review"].model, "Passed"),
        (
            "Line 14 loads four bytes at once, so an unaligned table would now crash the kernel. "
            "Could you assert on it?",
            "Passed",
        ),
        ("Line 10 looks risky to me, and I think that it might crash one day.", "The input"),
        ("At line 10, what if the table starts at an odd address?", "The consequence"),
    ],
    ids=["model", "another", "no input", "no consequence"],
)
def test_the_rubric(comment, expected):
    assert expected in says("review", "request changes", comment)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_product_is_right_on_a_ragged_shape(version):
    run, is_right = kernels.multiply(version, Shape(5, 19 * 32))
    assert is_right and not run.findings
    assert len(VERSIONS[version].lines) <= 40


def test_each_patch_is_right_for_the_friendly_word():
    assert not any("not" in repr(lesson.compare(name, [FRIENDLY])) for name in CELLS)
    assert "**0**, not -127" in repr(lesson.compare("D", [0]))


def test_only_the_merged_lookup_needs_an_aligned_table():
    assert not lesson.run("before", [0], table_offset=1).findings
    assert not lesson.run("merged", [0], table_offset=4).findings
    (finding,) = lesson.run("merged", [0], table_offset=1).findings
    assert finding.kind == "misaligned" and (CAST, LOAD) == (10, 14)
    assert "0 errors" in RECORDING["memcheck, before"]
    assert "kernel.cu:14" in RECORDING["memcheck, merged"]


def test_the_lookup_widget_shows_the_kernels_own_steps():
    steps = lookups.steps_of(0x87D2)
    assert [*steps.lower, *steps.upper] == [*LEVELS[[2, 5, 7, 0, 10, 13, 15, 8]]]
    assert [*steps.selector] == [0, 5, 2, 7] and [*steps.levels] == [*LEVELS[[2, 13, 7, 8]]]


def test_a_huge_outlier_leaves_bytes_of_88():
    codes = quantize(blocks.weights(16)[None], "q4_0").blocks[0, 2:]
    assert np.count_nonzero(codes != 0x88) == 1


def test_the_prose_matches_the_recordings():
    assert all(all(each.values()) for each in RECORDING["is right"].values())
    assert [RECORDING["wrong words"][name] for name in ("before", "merged", "D")] == [0, 0, 1]
    assert round(median_us("before", LARGE) / median_us("merged", LARGE), 2) == 1.39
    assert round(median_us("before", LAYER) - median_us("merged", LAYER), 2) == 0.23
    assert RECORDING["ncu"].count("75.52") == 2
    assert all(x in RECORDING["ncu"] for x in (" 6,81", " 2,62", " 32,2", " 17,8"))
    formats = json.loads(perplexity.RECORDING.read_text("utf-8"))["formats"]
    fitting = {name: x["perplexity"] for name, x in formats.items() if x["weight_bytes"] < 100e6}
    assert min(fitting, key=fitting.get) == TASKS["format"].right


@pytest.mark.parametrize(
    ("task", "answers", "told"),
    [
        ("byte", ["0x4B"], "Passed"),
        ("outlier", [16.01], "Passed"),
        ("outlier", [-16], "without the sign"),
        ("break", [{0x32103210, 0xFEDCBA98, 0}], "Passed"),
        ("proof", [[np.arange(4), np.arange(4)]], "np.concatenate"),
        ("review", ["approve", "It is right for every word that I tried. But with table_offset=1 "
                    "the cast at line 10 makes the kernel crash."], "Passed"),
    ],
)  # fmt: skip
def test_answers_in_other_forms(task, answers, told):
    assert told in repr(check(f"quant.{task}", *answers))
