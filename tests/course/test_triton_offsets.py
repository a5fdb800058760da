import itertools
import subprocess
import sys

import numpy as np
import pytest
from nbformat.v4 import new_code_cell

from companion.course import build, check, recording
from companion.course import triton_offsets as lesson
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.triton_offsets import grading, inputs, kernels, lazy_memory, wrapping
from companion.course.triton_offsets.addresses import footprint, matrix_starts
from companion.course.triton_offsets.kernels import MERGED, SHAPE, SUSPECTS, TAKE_ROWS, TILE
from companion.emulator.routes.triton_text import has_triton
from companion.hardware.timing import Ratio
from tests.course.lessons import solutions

needs_triton = pytest.mark.skipif(not has_triton(), reason="it needs the triton extra")
EDGE = 274 * 6400


def verdict(task, *answers):
    return check(f"offsets.{task}", *answers)


def assert_refused(feedback, words):
    assert feedback.status is Status.NOT_YET and words in feedback.message, feedback.message


def run_gram(cell, a):
    matrices, rows, columns = a.shape
    c = np.full((matrices, rows, rows), np.nan, np.float16)
    run = cell.load()[(matrices * kernels.programs_for(rows),)](
        a, c, rows, columns, rows * columns, columns, rows * rows, rows, TILE=TILE
    )
    want = a.astype(float) @ a.astype(float).transpose(0, 2, 1)
    return not run.findings and np.allclose(c, want, rtol=2e-3, atol=1e-2)


@pytest.mark.parametrize("version", kernels.VERSIONS)
def test_each_version_is_right_on_a_small_ragged_tensor(version, rng):
    assert len(kernels.VERSIONS[version].lines) <= 40
    assert run_gram(kernels.VERSIONS[version], rng.normal(size=(3, 37, 45)).astype(np.float16))


@pytest.mark.parametrize("title", SUSPECTS)
def test_each_suspect_passes_the_friendly_test(title, rng):
    assert run_gram(SUSPECTS[title], rng.normal(size=inputs.FRIENDLY).astype(np.float16))


def test_the_merged_kernels_trace_is_where_pythons_integers_say():
    """The checks take it as the truth."""
    shape = matrices, rows, columns = 90_001, 1001, 45
    found = footprint(MERGED, shape, matrices * kernels.programs_for(rows) - 1)
    tile, first = range(992, rows), (matrices - 1) * rows
    assert found.a == {(first + i) * columns + k for i in tile for k in range(columns)}
    assert found.c == {(first + i) * rows + j for i in tile for j in tile}


@pytest.mark.parametrize(
    ("shape", "caught"),
    [
        (inputs.FRIENDLY, ""),
        ((1, 1, 32), ""),
        ((274, 2560, 3072), ""),
        (SHAPE, "A"),
        ((640, 2560, 3072), "ABC"),
        ((200, 4096, 256), "AB"),
        ((9000, 64, 4096), "AD"),
        ((2, 64, 65), "E"),
    ],
)
def test_which_shape_catches_which_suspect(shape, caught):
    assert "".join(x[0] for x, cell in SUSPECTS.items() if inputs.is_caught(cell, shape)) == caught


@pytest.mark.parametrize(
    ("task", "answers"),
    [
        ("mask", (8, 1)),
        ("mask", ([8], np.int64(512))),
        ("mask", ("8", np.array(1000))),
        ("break", (np.array([[5000, 1000, 1000]]),)),
        ("products", ("16, 17 and 19",)),
        ("review", ("approve", "Line 23 is right but untested: with more than 2 billion elements "
                    "the old code read OOB, so please add the test.")),
        ("prove", ((EDGE, EDGE - 1),)),
        ("prove", ([EDGE - 1 - 2_048_000, EDGE - 2_048_000],)),
        ("break", ([(640, 2560, 3072), [9000, 64, 4096], (2, 3, 1)],)),
        ("probe", (2**16, 2**16)),
        ("probe", (3, 2**31 - 1)),
        ("products", ({19, 17, 16},)),
        ("review", ("approve", "Line 16 still overflows if the tensor is transposed. That is older "
                    "than this patch, so it need not block.")),
    ],
)  # fmt: skip
def test_another_right_answer_passes(task, answers):
    assert verdict(task, *answers).status is Status.PASSED


@pytest.mark.parametrize(
    ("task", "answers", "words"),
    [
        ("mask", (8, 1024), "finds nothing"),
        ("mask", (1000, 8), "one line from 1 to 9"),
        ("review", ("approve", "Line 16 is wrong in PR 102."), "The input"),
        ("mask", (9, 1000), "another line"),
        ("mask", (8, 10**9), "from 1 to 1,024"),
        ("prove", ([273, 274],), "Program 274 is in batch 0, and is right"),
        ("prove", ([EDGE, EDGE + 1],), "1,753,600 is in batch 274, and strays"),
        ("prove", ([0, -1],), "between them"),
        ("break", ([SHAPE],), "Still passing: B, C, D, E"),
        ("break", ([(10**9, 64, 64)],), "1 to 100,000"),
        ("break", ([(100_000, 8192, 1)],), "no GPU can launch"),
        ("break", (SHAPE,), "three whole numbers"),
        ("probe", (3, 2**31), "passes it as an int64"),
        ("probe", (319, 2560 * 3072), "`batch.to(tl.uint32) * stride` passes"),
        ("probe", (1, 1), "How large"),
        ("probe", (2**30, 2**62), "even an int64"),
        ("products", ([16, 17],), "1 more"),
        ("products", ([7, 16, 17, 19],), "part of the fix"),
        ("products", ([10],), "nothing by a stride"),
        ("review", ("approve", "Looks good to me."), "The line"),
    ],
)
def test_a_wrong_answer_gets_its_own_reply(task, answers, words):
    assert_refused(verdict(task, *answers), words)


def test_our_own_comment_meets_the_rubric():
    assert verdict("review", "approve", tasks()["offsets.review"].model).status is Status.PASSED


ODD = [
    None, "x", True, -1, 1.5, np.nan, np.inf, 10**5000, [], [[]], {}, {1: 2}, [None, None],
    range(10**30), np.zeros((2, 3)), np.array(3), np.timedelta64("NaT"), [(1, 2)], [10**5000] * 2,
    [(1, 2, 10**5000)], ["abc"], len, object(),
]  # fmt: skip


@pytest.mark.parametrize("task", ["mask", "probe", "prove", "break", "products"])
def test_nothing_makes_a_check_raise(task):
    for answers in itertools.product(ODD, repeat=2 if task in ("mask", "probe") else 1):
        assert verdict(task, *answers).status is not Status.PASSED


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ([("np.int64(pick) * table_stride", "np.int64(pick * table_stride)")], "through 32 bits"),
        ([("np.int64(row)", "row")], "stores to `out[-"),
        ([("np.int64(row) * out_stride", "np.uint32(row) * np.uint32(out_stride)")], "32 bits"),
        ([("source[columns < width]", "source")], "123 more, such as `table[26]`"),
        ([("source[columns < width]", "source[columns < width][::-1]")], "it belongs at"),
        ([("np.int64(pick)", "np.float64(pick)")], "two arrays of integers"),
    ],
)
def test_a_wrong_twin_is_told_what_it_did(changes, words):
    assert_refused(grading.grade(solutions()["offsets.fix"].edited(*changes)), words)


def test_the_twin_passes_with_the_strides_widened_instead():
    twin = solutions()["offsets.fix"].edited(
        ("np.int64(pick) * table_stride", "pick * np.int64(table_stride)"),
        ("np.int64(row) * out_stride", "row * out_stride.astype(np.int64)"),
    )
    assert grading.grade(twin).status is Status.PASSED


def test_the_cell_as_given_and_as_solved_need_no_compiler():
    assert verdict("fix", TAKE_ROWS.unsolved.load()).status is Status.NOT_ATTEMPTED
    assert verdict("fix", TAKE_ROWS.solved.load()).status is Status.PASSED


@pytest.mark.skipif(has_triton(), reason="it is about the default install")
def test_without_triton_an_edit_is_sent_to_the_twin():
    feedback = verdict("fix", TAKE_ROWS.solved.edited(("pick", "at")).load())
    assert feedback.status is Status.NOT_ATTEMPTED and "Python twin" in feedback.message


@needs_triton
def test_a_kernel_that_widens_each_index_at_its_source_passes():
    cell = TAKE_ROWS.unsolved.edited(
        ("program_id(0)", "program_id(0).to(tl.int64)"),
        ("(picks + row)", "(picks + row).to(tl.int64)"),
        ("tl.load(source)", "tl.load(source, columns < width, 0.0)"),
        ("table", "weights"),
    )
    assert verdict("fix", cell.load()).status is Status.PASSED


@needs_triton
def test_a_kernel_whose_cell_has_lost_its_magic_is_told_so():
    import triton

    assert_refused(verdict("fix", triton.jit(verdict)), "`%%triton take_rows` as the first line")


@needs_triton
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("pick.to(tl.int64) * table_stride", "(pick * table_stride).to(tl.int64)"), "32 bits"),
        (("row.to(tl.int64)", "row.to(tl.uint32)"), "32 bits"),
        (("source, mask=columns < width", "source"), "switched off"),
        (("target, tl.load", "target, 2 * tl.load"), "out[0, 0] should be"),
        (("pick.to(tl.int64)", "pick.to(int64)"), "does not compile: line 7"),
        (("    pick =", "    while tl.load(picks, volatile=True) < 9: pass\n    pick ="), "to end"),
    ],
)
def test_a_wrong_kernel_is_told_what_it_did(change, words):
    assert_refused(verdict("fix", TAKE_ROWS.solved.edited(change).load()), words)


@pytest.mark.parametrize(
    ("preset", "words"),
    [
        ("A ragged width", "6 are masked off"),
        ("No mask", "out of bounds and a race"),
        ("No mask, round width", " 0 store outside their row; the emulator finds nothing"),
        ("No mask, in a band", "6 store outside their row; the emulator finds nothing"),
    ],
)
def test_the_masks_presets_show_what_the_lesson_says(preset, words):
    explorer = lesson.explore_masks()
    explorer.apply(preset)
    assert words in explorer.picture().caption.sentence


def test_the_offsets_fall_at_274_and_come_back_at_547_with_or_without_a_late_cast():
    shape, matrices = (640, *SHAPE[1:]), (273, 274, 546, 547)
    assert set(matrices) <= set(wrapping.sampled(640, [2560 * 3072]))
    for kernel in "before", "cast the product":
        starts = matrix_starts(kernels.PLOTTED[kernel], shape, matrices)[0]
        assert np.sign(starts).tolist() == [1, -1, -1, 1]
        assert starts[1] == 274 * 2560 * 3072 - 2**32


def test_the_ptx_shows_which_products_are_narrow():
    for version, narrow in {"before": 2, "merged": 0, "A": 2, "B": 1}.items():
        found = lesson.multiplications(version)
        assert (len(found), found.count("mul.lo.s32")) == (2, narrow)


def test_the_recording_says_what_the_lesson_does():
    recorded = recording.recorded("triton_offsets")
    assert recorded["plain runs"]["before, huge"].startswith("no error, but 46")
    assert "illegal" in recorded["plain runs"]["before, far apart"]
    assert "kernel.py:16" in recorded["memcheck, before"]
    assert "SUMMARY: 0 errors" in recorded["memcheck, rms_norm"]
    assert "kernel.py:8" in recorded["memcheck, rms_norm, uncached"]
    assert list(recorded["registers"].values()) == [45, 45, 48]
    for times in recorded["times_us"].values():
        assert Ratio.of(times["merged"], times["before"]).within_noise
        assert Ratio.of(times["64-bit program id"], times["before"]).value < 1.025


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limit on private memory")
def test_a_huge_array_is_still_given_where_the_memory_is_not_promised():
    code = """if True:
        import resource, runpy, sys, numpy as np, psutil
        untouched = runpy.run_path(sys.argv[1])["untouched"]  # the package is slow to import
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        a = untouched((320, 2560, 3072), np.float16)
        a[-1, -32:] = 1
        assert isinstance(a.base, np.memmap) and (a[-1, -1, -1], a[0, 0, 0]) == (1, 0)
        assert psutil.Process().memory_info().rss < 1 << 30
    """
    subprocess.run([sys.executable, "-c", code, lazy_memory.__file__], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("solved", [False, True])
def test_run_all_stays_far_below_the_tensors_size(solved):
    (source,) = (path for path in build.sources() if path.stem == "10-triton-offsets")
    notebook = build.generate(source, solved=solved)
    notebook.cells.append(new_code_cell("print(psutil.Process().memory_info().rss)"))
    build.execute(notebook)
    assert int(notebook.cells[-1].outputs[0].text) < 2e9
