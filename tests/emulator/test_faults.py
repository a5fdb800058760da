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
