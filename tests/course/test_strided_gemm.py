"""Second right answers and known wrong ones. The solved notebook holds the first right ones."""

import numpy as np
import pytest

from companion.course import check
from companion.course import strided_gemm as lesson
from companion.course.feedback import Status
from companion.course.strided_gemm.grading import grade_register_tile, grade_strided_gemm
from companion.course.strided_gemm.patches import FRIENDLY, SUSPECTS
from companion.course.strided_gemm.trial import Case, Trial, agree
from tests.course.answers import edited
from tests.course.lessons import solutions

BY_ROWS = """
    def answer(a, b, c, ldc, alpha, beta):
        m, n = len(a), b.shape[1]
        for i in range(m):
            row = c[i * ldc : i * ldc + n]
            old = beta * row if beta else 0
            row[:] = alpha * (a[i] @ b) + old
"""
BY_INDEX_ARRAY = """
    def answer(a, b, c, ldc, alpha, beta):
        at = np.add.outer(ldc * np.arange(len(a)), np.arange(b.shape[1]))
        c[at] = alpha * a @ b + (c[at] * beta if beta else 0)
"""
CLAMPED_TILES = """
    def answer(a, b, c):
        (m, k), n = a.shape, b.shape[1]
        for i in range(0, m, 4):
            for j in range(0, n, 4):
                rows = [min(i + r, m - 1) for r in range(4)]
                columns = [min(j + r, n - 1) for r in range(4)]
                products = [np.outer(a[rows, p], b[p, columns]) for p in range(k)]
                c[np.ix_(rows, columns)] = sum(products)
"""


def test_another_right_kernel_passes():
    assert check("gemm.strided-store", edited(BY_ROWS)).status is Status.PASSED


def test_right_values_by_way_of_a_copy_do_not():
    assert "temporary as large as C" in check("gemm.strided-store", edited(BY_INDEX_ARRAY)).message


@pytest.mark.parametrize(
    ("change", "diagnosis"),
    [
        (("i * ldc", "i * n"), "steps from row to row by N"),
        (("row[:] = alpha", "c[i, 0] = alpha"), "`c` is flat"),
        (("c[i * ldc : i * ldc + n]", "c.reshape(m, ldc)[i, :n]"), "(M−1)·ldc + N"),
        (("beta * row if beta else 0", "beta * row"), "do not read C at all"),
        (("beta * row if beta else 0", "0"), "drops the old C"),
        (("beta * row if", "row if"), "keeps the old C whole"),
        (("row[:] =", "row[:] +="), "Store it with `=`"),
        (("beta * row if beta else 0", "row"), "as `+=` does"),
        (("beta * row if", "alpha * beta * row if"), "alpha is only for the product"),
        (("alpha * (a[i] @ b)", "a[i] @ b"), "never applies alpha"),
        (("a[i] @ b", "a[i, -1] * b[-1]"), "only the last term"),
        (("a[i] @ b", "(a[i] @ b).cumsum()"), "again for each value"),
        (("+ old", "+ old if beta else 0"), "drops `x` too"),
        (("range(m)", "range(m - 1)"), "C[1,0] should be"),
        (("row[:] =", "row ="), "stores nothing"),
        (("    for i", "    c[:] = c\n    c[n:ldc] = 0\n    for i"), "in the gap after row 0"),
        (
            ("row[:] = alpha * (a[i] @ b) + old", "row[:] = old; row += alpha * (a[i] @ b)"),
            "budget",
        ),
    ],
)
def test_wrong_kernels(change, diagnosis):
    feedback = grade_strided_gemm(edited(BY_ROWS, change))
    assert feedback.status is Status.NOT_YET
    assert diagnosis in feedback.message


def test_reading_c_without_ldc_is_recognised():
    answer = solutions()["gemm.strided-store"].edited(("beta * c[at]", "beta * c[i * n + j]"))
    assert "as if it were dense" in grade_strided_gemm(answer).message


@pytest.mark.parametrize("suspect", SUSPECTS)
def test_each_suspect_passes_the_friendly_case_and_fails_the_check(suspect):
    trial = Trial(FRIENDLY).run(suspect)
    assert agree(trial.got, trial.want).all()
    assert grade_strided_gemm(suspect).status is Status.NOT_YET


ONE_EACH = {
    "one_formula": Case(m=1, n=4, k=1, ldc=4, old_c=np.inf),
    "clear_first": Case(m=2, n=4, k=1, ldc=5),
    "lean_scratch": Case(m=1, n=4, k=1, ldc=5, beta=1),
    "four_wide": Case(m=1, n=1, k=1, ldc=1, alpha=3),
    "chunks_of_k": Case(m=1, n=4, k=33, ldc=4),
}


def test_one_case_for_each_suspect_passes():
    assert check("gemm.break", list(ONE_EACH.values())).status is Status.PASSED


@pytest.mark.parametrize("survivor", ONE_EACH)
def test_the_survivor_is_named(survivor):
    feedback = check("gemm.break", [case for name, case in ONE_EACH.items() if name != survivor])
    assert "caught 4 of 5" in feedback.message
    assert f"`{survivor}` survives" in feedback.message


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case(m=2, n=5, k=1, ldc=4), "rows overlap"),
        (Case(m=10**9, n=1, k=1, ldc=1), "from 1 to 100"),
        (Case(m=1, n=1, k=1, ldc=1, alpha=np.nan), "finite"),
        (Case(m=1, n=1, k=1, ldc=1, beta=1, old_c=np.nan), "a case with beta = 0"),
        (Case(m=1, n=1, k=1, ldc=1, old_c="nan"), "must be a float"),
    ],
)
def test_an_invalid_case_catches_nothing(case, cause):
    assert cause in check("gemm.break", [case]).message


@pytest.mark.parametrize(
    ("lines", "reply"),
    [
        ("17, 9", "Passed"),
        ([9], "new branch"),
        (17, "unchanged lines"),
        ([9, 13, 17], "never reads C"),
        ([7, 9, 17], "beta is 1"),
        ([1, 9, 17], "no arithmetic"),
    ],
)
def test_risky_lines(lines, reply):
    assert reply in repr(check("gemm.risky-lines", lines))


def test_a_review_needs_evidence():
    assert check("gemm.review", "approve", "LGTM").status is Status.NOT_YET
    assert check("gemm.review", "Request changes", "Please time K = 8.").status is Status.NOTED


@pytest.mark.parametrize(
    ("changes", "reply"),
    [
        ([], "Passed"),
        ([("m, 4)", "m - 3, 4)"), ("n, 4)", "n - 3, 4)")], "edges"),
        ([("b[p, columns]", "b[p, columns] + 0 * b[p, columns]")], "over budget"),
        ([("    for i", "    a, b = a[:], b[:]\n    for i")], "Registers have no room"),
        ([("sum(products)", "a @ b")], "all of `a` at once"),
    ],
)
def test_register_tile(changes, reply):
    assert reply in repr(grade_register_tile(edited(CLAMPED_TILES, *changes)))


def test_the_picture_shows_the_learners_own_stray_stores():
    explorer = lesson.explore_stores(edited(BY_ROWS, ("i * ldc", "i * n")))
    assert (
        "overwrites 4 of the neighbour's values and misses 4" in explorer.picture().caption.sentence
    )


def test_the_diff_is_short_and_comes_from_the_running_code():
    lines = lesson.diff().lines
    assert len(lines) <= 40
    assert "if ldc != n:" in [line.text.strip() for line in lines if line.sign == "-"]
