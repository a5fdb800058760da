"""The rule and the pass, against the tables and tests of CANN's graph engine. Nothing runs here."""

import itertools
import time
from contextlib import nullcontext

import pytest

from companion import Graph, can_join_super_kernel
from companion.graph import examples
from companion.graph.marks import ATTRIBUTES
from companion.graph.super_kernels.events import FIRST_MEMORY_EVENT

STRATEGIES = "before", "merged", "tuned"
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)
UNSUNK = {"supports_device_tiling": True, "tiling_sunk": False}
ABORT, BYPASS = "strict-scope-check=abort", "strict-scope-check=bypass"
# H, S, M, A and K, where "." is either; and whether that is eligible before and after the change.
TABLE = {
    "1....": (True, True), "00...": (False, False), "011..": (False, False),
    "0100.": (True, True), "01011": (True, True), "01010": (True, False),
}  # fmt: skip


def op(stream=1, scope="s", options="", **attributes):
    return stream, scope, options, attributes


def compiled(*ops, strategy="tuned", reads=None):
    """Op i reads the op before it, or op `reads[i]`. Every op is an output."""
    g = Graph()
    made = [g.input("x", 8)]
    for i, (stream, scope, options, attributes) in enumerate(ops):
        with g.stream(stream), g.scope(scope, options), g.attributes(**attributes):
            made.append(g.tanh(made[(reads or {}).get(i, i - 1) + 1]))
    return g.compile(made[1:], strategy=strategy)


def groups(program):
    return [list(kernel.members) for kernel in program.super_kernels]


@pytest.mark.parametrize("row", ["".join(bits) for bits in itertools.product("01", repeat=5)])
def test_the_truth_table(row):
    ((before, after),) = (
        answers
        for pattern, answers in TABLE.items()
        if all(wanted in (".", bit) for wanted, bit in zip(pattern, row, strict=True))
    )
    names = "collective", "supported", "simt", "supports_device_tiling", "tiling_sunk"
    flags = {name: bit == "1" for name, bit in zip(names, row, strict=True)}
    for reuses, wanted in (True, [before, after, after]), (False, [before, after, before]):
        got = [can_join_super_kernel(**flags, reuses_binary=reuses, strategy=x) for x in STRATEGIES]
        assert got == wanted


@each_strategy
@pytest.mark.parametrize(
    ("first", "second", "want"),
    [({}, {}, [[0, 1]]), ({}, {"supported": False}, [[0]]), ({"simt": True}, {}, [[1]])],
)
def test_the_three_tests_of_the_change_pass_on_the_old_code_too(strategy, first, second, want):
    ops = op(tiling_sunk=True, **first), op(tiling_sunk=True, **second)
    assert groups(compiled(*ops, strategy=strategy)) == want


def test_the_missing_test():
    ops = op(), op(**UNSUNK), op()
    with pytest.raises(ValueError, match=r"cannot be built.*tiling of tanh \(node 1\)"):
        compiled(*ops, strategy="before")
    for strategy in "merged", "tuned":
        program = compiled(*ops, strategy=strategy)
        assert groups(program) == [[0], [2]]
        assert "tanh (node 1) may not join: its tiling is not sunk" in program.explain()


def test_the_follow_up_readmits_an_op_that_is_compiled_afresh():
    ops = op(), op(**UNSUNK, reuses_binary=False)
    assert [groups(compiled(*ops, strategy=x)) for x in STRATEGIES] == [[[0, 1]], [[0]], [[0, 1]]]


@pytest.mark.parametrize("options", [ABORT, BYPASS])
def test_only_merged_has_a_stale_copy_of_the_rule(options):
    ops = op(options=options), op(options=options, **UNSUNK)
    with pytest.raises(ValueError, match="cannot be built"):
        compiled(*ops, strategy="merged")
    with pytest.raises(ValueError, match="=abort") if options == ABORT else nullcontext():
        assert groups(compiled(*ops)) == []


@each_strategy
@pytest.mark.parametrize(
    ("ops", "want"),
    [
        ([op(), op()], [[0, 1]]),
        ([op(supported=False)] * 2, []),
        ([op(simt=True)] * 3, []),
        ([op(1), op(2, supported=False), op(2)], [[0], [2]]),
        ([op(), op(scope="other"), op()], [[0], [1], [2]]),
        ([op(), op(scope=None), op()], [[0], [2]]),
        ([op(), op(2, supported=False), op()], [[0, 2]]),
        ([op(options=BYPASS, supported=i != 2) for i in range(4)], []),
    ],
)
def test_grouping(strategy, ops, want):
    assert groups(compiled(*ops, strategy=strategy)) == want


def test_a_cut_applies_across_all_streams():
    streams = {1: 1, 2: 2, 3: 2, 4: 2, 5: 1, 6: 1, 7: 2, 8: 1, 9: 2, 10: 1}
    ops = [op(3, None), *(op(streams[i], supported=i not in (4, 5, 8)) for i in streams)]
    program = compiled(*ops)
    assert groups(program) == [[1, 2, 3], [6, 7], [9, 10]]
    assert [(x.name, x.stream) for x in program.super_kernels] == [
        ("s_split_0_4", 1), ("s_split_5_8", 1), ("s_split_8_11", 2),
    ]  # fmt: skip
    assert program.explain().count("is cut") == program.explain().count("loses an op") == 3


@each_strategy
@pytest.mark.parametrize(
    ("place", "odd"), [*((i, {"supported": False}) for i in range(3)), (1, {"scope": "other"})]
)
def test_abort_names_the_offender(strategy, place, odd):
    ops = [op(options=ABORT, **odd if i == place else {}) for i in range(3)]
    with pytest.raises(ValueError, match=rf"=abort, and tanh \(node {place}\)"):
        compiled(*ops, strategy=strategy)


def test_bypass_says_why():
    assert "bypassed" in compiled(op(options=BYPASS), op(options=BYPASS, simt=True)).explain()


def test_inputs_constants_and_views_never_cut():
    g = Graph()
    with g.scope("s", ABORT):
        y = g.tanh((g.input("x", 6) * 2).reshape(2, 3))
    program = g.compile([y])
    assert [each.nodes for each in program.dispatches] == [(0, 2)]
    assert "3 input(s), constant(s) or view(s)" in program.explain()


def test_a_kernel_avoids_a_collectives_stream():
    (kernel,) = compiled(op(1, collective=True, supported=False), op(2), op(2)).super_kernels
    assert (kernel.stream, kernel.members) == (2, (0, 1, 2))


def test_a_send_from_the_middle_is_a_memory_event():
    program = compiled(op(), op(2, None), op(), op(), reads={2: 0})
    assert program.events == [(FIRST_MEMORY_EVENT, 0, 1, True)] and FIRST_MEMORY_EVENT == 1073741823
    assert [list(each.nodes) for each in program.dispatches] == [[0, 2, 3], [1]]


def test_a_wait_in_the_middle_for_other_work_costs_no_launch():
    program = compiled(op(), op(2, None), op(), reads={1: -1})
    assert [list(each.nodes) for each in program.dispatches] == [[1], [0, 2]]


def test_a_round_trip_to_another_stream_stays_one_kernel_which_resumes():
    program = compiled(op(), op(), op(2, None, collective=True), op())
    assert groups(program) == [[0, 1, 3]]
    assert [event[1:] for event in program.events] == [(1, 2, True), (2, 3, True)]
    assert [list(each.nodes) for each in program.dispatches] == [[0, 1], [2], [3]]
    assert "resumed" in program.explain()


def test_an_event_between_the_ends_of_kernels_stays_ordinary():
    ops = op(1, "a"), op(1, "a"), op(2, "b"), op(2, "b"), op(2, "c")
    program = compiled(*ops)
    assert (groups(program), program.events) == ([[0, 1], [2, 3], [4]], [(0, 1, 2, False)])


def test_a_member_keeps_its_order_with_its_former_neighbour():
    program = compiled(op(1), op(2), op(2, None), reads={2: -1})
    assert [event[1:3] for event in program.events] == [(1, 2)]


def test_an_op_that_would_queue_behind_the_kernel_cuts_it():
    program = compiled(op(1), op(1, None), op(2))
    assert groups(program) == [[0], [2]]
    assert "would queue behind" in program.explain()


def test_ops_that_no_super_kernel_has_are_unsupported():
    g = Graph()
    with g.scope("s"):
        y = g.tanh(g.tanh(g.input("x", (3, 4))) @ g.input("w", (4, 4)))
    assert "matmul (node 1) may not join: it has no support" in g.compile([y]).explain()


def test_fusion_neither_crosses_a_scope_nor_cuts_one():
    g = Graph()
    x = g.input("x", 8)
    norm = g.rms_norm(x)
    with g.scope("s"):
        y = g.silu(norm * x + x + x) * x
    program = g.compile([y], fuse=True)
    assert [each.name for each in program.dispatches] == ["rms_norm", "s"]
    assert "differ in scope" in program.explain() and "fused as unary_mul" in program.explain()


def test_a_super_kernel_saves_launches_and_no_bytes():
    programs = []
    for scope in "chain", None:
        with (g := Graph()).scope(scope):
            programs.append(g.compile([examples.chain(g, 512)], fuse=False))
    assert [len(each.dispatches) for each in programs] == [1, 32]
    assert len({sum(x.bytes_moved for x in each.dispatches) for each in programs}) == 1


@pytest.mark.parametrize(
    "options", [" strict-scope-check = abort ", "preload=max:strict_scope_check=abort:"]
)
def test_options_as_people_type_them(options):
    with pytest.raises(ValueError, match="=abort"):
        compiled(op(options=options, simt=True))


@pytest.mark.parametrize(
    ("mark", "error", "cause"),
    [
        (lambda g: g.scope("s", "strict-scope-check=warn"), ValueError, "'warn'"),
        (lambda g: g.scope("s", "strict-scope-check="), ValueError, "''; it must be 'bypass'"),
        (lambda g: g.scope("s", "abort"), ValueError, "it must be like"),
        (lambda g: g.scope("s", f"a=1,{ABORT}"), ValueError, "it must be like"),
        (lambda g: g.scope(3), TypeError, "name is 3"),
        (lambda g: g.stream(-1), ValueError, "at least 0"),
        (lambda g: g.stream("1"), TypeError, "integer"),
        (lambda g: g.attributes(sunk=True), TypeError, "tiling_sunk"),
        (lambda g: g.attributes(simt="no"), TypeError, "simt is 'no'"),
        (lambda g: can_join_super_kernel(**dict.fromkeys(ATTRIBUTES, "0")), TypeError, "'0'"),
    ],
)
def test_bad_marks(mark, error, cause):
    with pytest.raises(error, match=cause):
        mark(Graph())


def test_a_scopes_name_stays_text():
    page = compiled(op(scope="<b>"), op(scope="<b>", simt=True))._repr_html_()
    assert "<b>" not in page and page.count("&lt;b&gt;") >= 2


def test_planning_takes_linear_time():
    def seconds(count):
        start = time.process_time()
        compiled(*(op(i % 3, "s" if i % 7 else None, simt=i % 5 == 0) for i in range(count)))
        return time.process_time() - start

    assert seconds(8000) < 30 * max(seconds(1000), 0.03)
