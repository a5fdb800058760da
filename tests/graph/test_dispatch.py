"""Which nodes fuse, and why the others do not. Nothing here runs a kernel."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion import Graph
from companion.graph import PATTERNS, Pattern, elementwise, examples, flag, random_graphs
from companion.graph.patterns import MATMUL_SET_ROWS
from companion.kernels.nn import formulas

F16 = np.float16


def names(program):
    return [each.name for each in program.dispatches]


@given(st.integers(0, 2**32), st.booleans())
def test_the_refactor_changes_no_dispatch(seed, fuse):
    outputs = random_graphs.random_graph(seed)
    old, new = (outputs[0].graph.compile(outputs, fuse, strategy=x) for x in ("before", "merged"))
    assert (old.dispatches, old.refusals) == (new.dispatches, new.refusals)


def test_the_random_graphs_reach_every_pattern_and_refuse_every_one():
    programs = [
        (y := random_graphs.random_graph(seed))[0].graph.compile(y, True) for seed in range(700)
    ]
    wanted = {pattern.name for pattern in PATTERNS}
    assert {name for program in programs for name in names(program)} >= wanted
    assert {each.pattern for program in programs for each in program.refusals} == wanted


def twice(x):
    return x * x


def glu_of_swapped(g, x, w):
    first, second = x @ w, x @ w
    return g.glu(second, first)


REFUSALS = {
    "never stores": lambda g, x, w: [g.glu(gate := (v := x[0]) @ w + v, v @ w + gate)],
    "is an output": lambda g, x, w: [norm := g.rms_norm(x), norm * x],
    "also used outside": lambda g, x, w: [g.square(relu := g.relu(x)), g.tanh(relu)],
    "used outside the group": lambda g, x, w: [g.square(relu := g.relu(x)), relu.T],
    "used 2 times": lambda g, x, w: [twice(g.silu(x))],
    "does not feed": lambda g, x, w: [g.relu(x), g.square(x)],
    "is broadcast from (8,)": lambda g, x, w: [g.rms_norm(x[0]) * x],
    "the norm is its operand 1": lambda g, x, w: [x[0] * g.rms_norm(x)],
    "has a float16 operand": lambda g, x, w: [g.rms_norm(x) * g.input("h", 8, F16)],
    "mixes float16 and float32": lambda g, x, w: [g.silu(x) * g.input("h", (3, 8), F16)],
    "rows that are not contiguous": lambda g, x, w: [g.rms_norm(x) * x[:, ::-1]],
    "operand 0 of add (node 2) is not": lambda g, x, w: [x[::-1] + g.rms_norm(x) * x],
    "operand 0 of relu (node 0) is not": lambda g, x, w: [g.square(g.relu(x.T))],
    "running value is operand 1": lambda g, x, w: [x + (x + x)],
    "differ in shape or strides": lambda g, x, w: [x + x + x[0]],
    "has 3 tokens": lambda g, x, w: [x @ w + x],
    "contiguous columns": lambda g, x, w: [x[0] @ w.T + x[1]],
    "broadcasts an operand from ()": lambda g, x, w: [x[0] @ w + 1],
    "first product as its gate": lambda g, x, w: [glu_of_swapped(g, x[0], w)],
    "different activations": lambda g, x, w: [g.glu(x[0] @ w, x[1] @ w)],
    "differ in type, shape": lambda g, x, w: [g.glu((v := x[0]) @ w, v @ w[:, ::-1])],
    "has a bias": lambda g, x, w: [g.scale(g.tanh(g.scale(x, 2)), 2, 1)],
    "does more than merge": lambda g, x, w: [
        g.set_rows(w, [1, 2, 3], g.rope(x.reshape(3, 1, 8), [0, 1, 2])[::-1, 0])
    ],
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_each_refusal_has_its_reason(reason):
    g = Graph()
    program = g.compile(REFUSALS[reason](g, g.input("x", (3, 8)), g.input("w", (8, 8)).T), True)
    assert reason in program.explain()
    assert program.refusals[0].pattern not in names(program)


def test_a_run_of_adds_is_cut_after_eight_and_a_view_splits_a_group():
    g = Graph()
    x = g.input("x", 4)
    assert [len(each.nodes) for each in g.compile([sum([x] * 11, x)], True).dispatches] == [8, 3]
    assert names(g.compile([g.square(g.relu(x)[:])], True)) == ["relu", "square"]


def test_the_short_pattern_first_hides_the_long_one():
    y = examples.one_pattern(g := Graph(), "norm_mul_add", 2, 8)
    assert names(g.compile([y], True, patterns=PATTERNS[::-1])) == ["norm_mul", "add"]
    moved = [sum(x.bytes_moved for x in g.compile([y], fuse).dispatches) for fuse in (False, True)]
    assert moved == [7 * 64 + 32, 3 * 64 + 32]


def test_buffers_are_reused():
    g = Graph()
    x = g.input("x", (8, 8))
    for _ in range(50):
        x = g.tanh(x @ x.T)
    assert len({node.view.buffer for node in g.compile([x]).nodes}) <= 3


def test_planning_is_linear():
    def python_calls(layers):
        g, count = Graph(), [0]
        x = g.input("x", 8)
        for _ in range(layers):
            x = g.silu(g.rms_norm(x) * x + x) + x + x
        sys.setprofile(lambda *_: count.__setitem__(0, count[0] + 1))
        g.compile([x], True)
        sys.setprofile(None)
        return count[0]

    assert python_calls(500) < 10.5 * python_calls(50)


@pytest.mark.parametrize(
    ("value", "present", "one", "nonzero", "ours"),
    [
        (None, 0, 0, 0, 0), ("", 1, 0, 0, 0), ("0", 1, 0, 0, 0), ("1", 1, 1, 1, 1),
        ("2", 1, 0, 1, 1), ("-1", 1, 0, 1, 1), (" 1", 1, 1, 1, 1), ("+00", 1, 0, 0, 0),
        ("true", 1, 0, 0, 1), ("Yes\r", 1, 0, 0, 1), ("OFF", 1, 0, 0, 0), ("9" * 5000, 1, 0, 1, 1),
        ("1x", 1, 1, 1, None), ("0x1", 1, 0, 0, None), ("1.0", 1, 1, 1, None),
    ],
    ids=lambda value: repr(value)[:8],
)  # fmt: skip
def test_the_flag(monkeypatch, value, present, one, nonzero, ours):
    monkeypatch.delenv(flag.NAME, raising=False)
    if value is not None:
        monkeypatch.setenv(flag.NAME, value)
    y = examples.one_pattern(g := Graph(), "relu_square", 1, 4)
    assert flag.equals_one(value) == one
    assert len(g.compile([y], fuse=True).dispatches) == 1
    for strategy, disabled in ("before", present), ("merged", nonzero), ("tuned", ours):
        if disabled is None:
            with pytest.raises(ValueError, match=f"COMPANION_DISABLE_FUSION is '{value}'"):
                g.compile([y])
        else:
            assert len(g.compile([y], strategy=strategy).dispatches) == 1 + disabled


def test_a_check_that_answers_yes_or_no_is_refused():
    y = examples.one_pattern(g := Graph(), "relu_square", 1, 4)
    mine = Pattern("mine", ["relu", "square"], print, [lambda nodes: False])
    with pytest.raises(TypeError, match="a reason or None"):
        g.compile([y], True, patterns=[mine])


def test_a_drawing_keeps_a_users_text_as_text():
    y = examples.one_pattern(g := Graph(), "relu_square", 1, 4)
    (known,) = (pattern for pattern in PATTERNS if pattern.name == "relu_square")
    refusing = Pattern("<i>", known.ops, known.kernel, [lambda nodes: "<script>"])
    html = g.compile(
        [y], True, patterns=[refusing, Pattern("<u>", known.ops, known.kernel)]
    )._repr_html_()
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in ("i", "script", "u"))


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda nodes: elementwise(formulas.copy, nodes[0], nodes[0].operands), "the last node"),
        (lambda nodes: None, "must give elementwise"),
    ],
)
def test_a_mistaken_kernel_is_named(kernel, cause):
    y = examples.one_pattern(g := Graph(), "relu_square", 1, 4)
    with pytest.raises((ValueError, TypeError), match=cause):
        g.compile([y], True, patterns=[Pattern("mine", ["relu", "square"], kernel)])


@pytest.mark.parametrize(
    ("rows", "is_fused"), [([1, 3, 5], True), ([4, 3, 2], True), ([2], True), ([0, 1, 3], False)]
)
def test_a_product_goes_straight_into_an_even_band_of_rows(run, device, rng, rows, is_fused):
    g = Graph()
    x, w, cache = (rng.random(shape, np.float32) for shape in ((len(rows), 4), (4, 4), (6, 4)))
    product = g.input("x", x.shape) @ w
    y = g.set_rows(g.input("cache", cache.shape), rows, product)
    program, want = g.compile([y], True, device, patterns=[MATMUL_SET_ROWS]), cache.astype(float)
    want[rows] = x.astype(float) @ w
    np.testing.assert_allclose(run(program, {"x": x, "cache": cache})[0], want, rtol=1e-5)
    assert (program.dispatches[0].name == "matmul_set_rows") == is_fused
