import numpy as np
import pytest

from tests.emulator.faults import PAIRS

BUDGET = 500_000  # so that an endless kernel is stopped at once


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)
def test_the_fault_is_named_at_its_lines_and_the_fix_is_clean(cpp, pair):
    faulty, fixed = (
        cpp(pair.source(is_fixed))[pair.grid, pair.block](
            *pair.arguments(), blocks=pair.blocks, budget=BUDGET
        )
        for is_fixed in (False, True)
    )
    (finding,) = faulty.findings
    assert (finding.kind, {number for _, number in finding.lines}) == (pair.kind, pair.lines)
    assert fixed.findings == []


@pytest.mark.parametrize(
    "pair", [x for x in PAIRS if x.kind == "race" and x.block == 64], ids=lambda x: x.name
)
def test_a_race_is_found_in_any_order_of_the_warps(cpp, pair):
    kernel = cpp(pair.source(False))
    for order in [0, 1], [1, 0]:
        found = kernel[pair.grid, 64](*pair.arguments(), order=order).findings
        assert [(x.kind, {number for _, number in x.lines}) for x in found] == [
            ("race", pair.lines)
        ]


def test_there_are_pairs_of_every_kind():
    assert len(PAIRS) >= 20
    assert len({pair.kind for pair in PAIRS}) == 6


def test_a_story_names_the_threads_the_element_and_the_cure(cpp):
    (finding,) = cpp(PAIRS[0].source(False))[1, 64](*PAIRS[0].arguments()).findings
    assert finding.count == 64
    assert finding.story == (
        "Thread 63 of block 0 writes `tile[63]` at line 4, and thread 0 of block 0 reads it at "
        "line 5. Nothing orders them. They are in different warps, so it takes `__syncthreads()` "
        "between the two."
    )


@pytest.mark.parametrize(
    ("body", "grid", "advice"),
    [
        ("if (t < 2) *x = t + 1;", 1, "only if a later turn of a loop is meant to overwrite it."),
        ("if (t == 0) *x = blockIdx.x + 1;", 2, "different blocks, so no barrier can help."),
        ("x[t] = 1;\nx[t ^ 1] = 2;", 1, "it takes at least `__syncwarp()` between the two."),
        ("x[t] = 1;\nx[t ^ 32] = 2;", 1, "it takes `__syncthreads()` between the two."),
    ],
)
def test_two_writes_are_told_to_have_one_writer(cpp, body, grid, advice):
    kernel = cpp(f"__global__ void k(int* x) {{\nint t = threadIdx.x;\n{body}\n}}")
    (finding,) = kernel[grid, 64](np.zeros(64, np.int32)).findings
    assert "Nothing orders them. Either value may be left, so let only one" in finding.story
    assert finding.story.endswith(advice)
