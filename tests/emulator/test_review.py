import numpy as np
import pytest

from companion.emulator import load, review
from tests.emulator.faults import PAIRS
from tests.emulator.test_bad_input import PTX

CASES = {"three": (np.array([1, 2, 3], np.float32),), "one": (np.array([1000], np.float32),)}


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def naive(x):
    with np.errstate(all="ignore"):
        return np.exp(x) / np.exp(x).sum()


def test_a_fix_passes_and_the_fault_does_not(cpp):
    pair = PAIRS[1]  # whose values are right either way
    faulty, fixed = (cpp(pair.source(x))[1, 64] for x in (False, True))
    cases = {"two warps": pair.arguments()}
    report = review(faulty, fixed, cases)
    assert report.ok and not review(fixed, faulty, cases).ok
    assert not cases["two warps"][1].any(), "the arguments were copied"
    for text in (
        "before: **race**",
        "after: no findings",
        "after and before: agree",
        "| load sectors | 8 | 8 | +0% |",
    ):
        assert text in report.markdown()
    assert "Measured" not in report.markdown()


def test_only_right_code_is_timed():
    report = review(softmax, naive, CASES)
    assert not report.ok
    assert [bool(case.times_us) for case in report.cases.values()] == [True, False]
    assert "is nan, not 1.0" in report.markdown() and report.markdown().count("Measured") == 1


def test_a_reference_outranks_the_old_code():
    assert review(naive, softmax, CASES, reference=lambda x: softmax(x.astype(float))).ok
    assert not review(naive, naive, CASES, reference=softmax).ok


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (
            lambda x: (x.fill(0), softmax(x + CASES["three"][0]))[1],
            "argument&#91;0&#93;&#91;0&#93; is 0.0, not 1.0",
        ),
        (lambda x: softmax(x)[:, None], "has shape (3, 1)"),
        (lambda x: None, "only one of them has the result"),
        (lambda x: x[7], "raised IndexError"),
    ],
)
def test_each_kind_of_difference(after, cause):
    report = review(softmax, after, {"three": CASES["three"]})
    assert not report.ok and cause in report.markdown()


def test_copies_keep_views_and_overlaps():
    def shift(a, b):
        assert np.shares_memory(a, b) and b.strides == (-8,)
        a[0] += 1

    x = np.zeros(4)
    assert review(shift, shift, {"overlap": (x[:3], x[::-1])}).ok and not x.any()


def test_bad_cases():
    with pytest.raises(TypeError, match="must be a tuple"):
        review(softmax, softmax, {"bare": np.ones(3)})
    with pytest.raises(TypeError, match="at least one"):
        review(softmax, softmax, {})


def test_names_stay_text():
    page = review(
        softmax, softmax, {"<img src=x> *a* [b](c) | `d`\n# e": CASES["three"]}
    ).markdown()
    assert not any(markup in page for markup in ("<img", "*a*", "[b]", "|", "`d`", "\n# e"))


def test_a_run_shows_its_source_as_text(cpp):
    run = cpp("__global__ void k(float* x) {\n  x[9] = 1;  // <script>alert(1)</script>\n}")[1, 1](
        np.zeros(1, np.float32)
    )
    page = run._repr_html_()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert "✗1 out_of_bounds" in page and "✗1    2   x[9] = 1;" in repr(run)
    assert "<b>.cu" not in load(PTX)[1, 4](np.zeros(1, np.float32), 4, 1.0)._repr_html_()


def test_a_cell_of_cpp(cpp, shell):
    shell("import numpy as np\nfrom companion.emulator import magic\nmagic.register()")
    kernel = "template <int N>\n__global__ void fill(int* x) { *x = N + threadIdx.x; }"
    assert shell(f"%%cuda fill<3>\n{kernel}") == []
    (shown,) = shell("fill[1, 2](np.zeros(1, np.int32))")
    assert "writes `x` at line 3" in str(shown)
    (error,) = shell("%%cuda fill\n__global__ void fill() { oops; }")
    assert len(error.traceback) == 1 and "kernel.cu(2): error" in error.traceback[0]
    assert shell("fill")[0].ename == "NameError"


def test_a_launch_that_strays_shows_no_counts(cpp):
    kernel = cpp("__global__ void last(float* x, int n) { x[0] = x[n - 1] + 1; }")
    cases = {"three": (np.ones(3, np.float32),)}
    sound, stray = (lambda x, n=n: kernel[1, 1](x, n) for n in (3, 4))
    assert "load sectors" in review(sound, sound, cases).markdown()
    text = review(stray, sound, cases).markdown()
    assert "load sectors" not in text and "a GPU's values may differ" in text


def test_the_headline_does_not_blame_the_patch_for_what_is_not_its_own():
    def headline(before, after, reference):
        return review(before, after, CASES, reference=reference).markdown().splitlines()[0]

    assert headline(softmax, naive, softmax) == "**The patch fails 1 of 2 cases.**"
    assert headline(naive, naive, softmax).endswith("The old code fails 1 of those too.")
    assert "old code fails 2 of those" in headline(lambda x: x[7], lambda x: x[8], None)
    alike = review(lambda x: x[7], lambda x: x[7], CASES)
    assert not alike.ok and "in 2 of 2 cases, the old code and the new raised" in alike.markdown()
    assert "both raised IndexError: index 7" in alike.markdown()
    assert "the reference raised an error in 1 of 2" in headline(naive, softmax, lambda x: x[2])
