"""Running super kernels, decode attention and bound programs."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from companion import Graph
from companion.graph import examples
from companion.graph.marks import Marks
from companion.graph.nodes import _needed
from companion.graph.random_graphs import random_graph, random_inputs
from companion.hardware.floats import BFLOAT16
from companion.kernels.nn import formulas
from tests.devices import EMULATED
from tests.graph.reference import reference

large = pytest.mark.large
MARKS = st.builds(
    lambda **fields: Marks(**fields),
    scope=st.sampled_from(["a", "a", "a", "b", None]),
    stream=st.integers(0, 2),
    simt=st.sampled_from([False] * 7 + [True]),
)


def scoped(build, *args, **options):
    with (g := Graph()).scope("all"):
        return build(g, *args, **options)


def copies(inputs):
    return {name: x.copy() for name, x in inputs.items()}


@settings(max_examples=2 if EMULATED else 60)
@given(st.integers(0, 10_000), st.booleans(), st.data())
def test_any_partition_gives_the_unfused_results(run, device, seed, fuse, data):
    outputs = random_graph(seed, steps=3 if EMULATED else 6)
    inputs = random_inputs(outputs)
    for tensor in _needed(outputs):
        tensor.marks = data.draw(MARKS)
    program = outputs[0].graph.compile(outputs, fuse, device)
    assert all(event.sender < event.receiver for event in program.events)
    for got, want in zip(run(program, copies(inputs)), reference(outputs, inputs), strict=True):
        assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())


@pytest.mark.parametrize(
    ("size", "ops"),
    [(256, 8), pytest.param(4096, 32, marks=large), pytest.param(1 << 20, 32, marks=large)],
)
def test_a_chain_is_one_launch(verify, size, ops):
    assert len(verify([scoped(examples.chain, size, ops)], tolerance=1e-4).dispatches) == 1


@large
def test_every_simple_op_in_one_kernel(verify):
    def build(g):
        x, half = g.input("x", (3, 5)), g.input("half", (5, 3), np.float16).T
        unary = [getattr(g, name)(x) for name in formulas.UNARY]
        norms = g.rms_norm(x) * x + x, g.rms_norm(x) * x
        return [*unary, *norms, g.glu(x, x), g.silu(half) * half, x - half, g.copy(half)]

    assert len(verify(scoped(build)).dispatches) == 1


@pytest.mark.parametrize("size", [4, pytest.param(6, marks=large), pytest.param(64, marks=large)])
def test_a_llama_layer_is_one_launch(verify, size):
    y = scoped(examples.llama_layer, heads=3, shared=1, size=size, hidden=3 * size)
    assert len(verify([y], tolerance=1e-3).dispatches) == 1


@pytest.mark.parametrize(
    ("tiling", "launches"),
    [({"sink": True}, 1), ({"sink": False}, 3), ({"sink": False, "reuses_binary": False}, 1)],
)
@pytest.mark.parametrize(
    ("lengths", "size"),
    [([35, 2], 2), *(pytest.param([n, 1, 33], 70, marks=large) for n in (7, 64, 65, 129, 900))],
)
def test_decode_attention(verify, tiling, launches, lengths, size):
    def build(g):
        shape = len(lengths), max(lengths) + 3, 1, size
        keys, values = (g.input(name, shape, np.float16) for name in "kv")
        queries = g.scale(g.input("q", (len(lengths), 2, size)), 5)
        at = g.input("lengths", len(lengths), np.int64)
        return g.tanh(g.decode_attention(queries, keys, values, at, **tiling))

    y = scoped(build)
    inputs = random_inputs([y]) | {"lengths": np.array(lengths)}
    assert len(verify([y], inputs).dispatches) == launches


def test_the_old_rule_admits_an_unsunk_attention_and_the_build_fails():
    y = scoped(examples.decode_step, sink=False)
    with pytest.raises(ValueError, match="host must choose the tiling of decode_attention"):
        y.graph.compile([y], strategy="before")


def test_keys_and_values_side_by_side_need_no_copy(verify):
    g = Graph()
    cache = g.input("cache", (5, 2, 1, 4))
    y = g.attention(g.input("q", (1, 2, 4)), cache[:, 0], cache[:, 1], [3])
    assert len(verify([y]).dispatches) == 1


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_get_rows(verify, dtype):
    g = Graph()
    table = g.input("table", (9, 8), dtype)
    verify([g.get_rows(table, [7, 0, 7]), g.get_rows(table.T[::-1], [2])])


@pytest.mark.parametrize("length", [0, 257])
def test_a_bad_length_is_named(length):
    y = examples.decode_step(Graph())
    with pytest.raises(IndexError, match=f"lengths holds {length}; it must be at least 1"):
        y.graph.compile([y])(random_inputs([y]) | {"lengths": [1, 1, length, 1]})


@pytest.mark.parametrize("scope", [None, "all"])
def test_a_bound_program_reads_its_arrays_afresh(run, device, scope):
    """Two programs feed each other, so each call sees new values. A GPU replays all but one."""
    with (g := Graph()).scope(scope):
        y = g.scale(g.input("x", (2, 4)) @ g.constant(np.eye(4), np.float32), 2) + 1
    program = g.compile([y], device=device)

    def ping_pong(first, second, out):
        bind = partial(program.bind, replay=device == "gpu")
        there, back = bind({"x": first}, [second]), bind({"x": second}, [first])
        for _ in range(2):
            there(), back()
        return program({"x": first}, out)

    first, second, out = np.zeros((3, 2, 4), np.float32)
    assert_array_equal(run(ping_pong, first, second, out=[out])[0], np.full((2, 4), 31))


def test_what_cannot_be_bound(run, device):
    y = examples.decode_step(Graph(), sink=False)
    program, inputs = y.graph.compile([y], device=device), random_inputs([y])
    cause = "needs device='gpu'" if device == "cpu" else "Sink its tiling"
    with pytest.raises(ValueError, match=cause):
        run(program.bind, inputs, replay=True)
    with pytest.raises(ValueError, match="array for x would need a copy"):
        run(program.bind, inputs | {"x": inputs["x"][:, ::-1]})


def test_a_bound_program_still_checks_rows():
    g, rows = Graph(), np.array([1])
    bound = g.compile([g.get_rows([[1], [2]], g.input("rows", 1, np.int64))]).bind({"rows": rows})
    assert bound()[0] == 2
    rows[0] = 2
    with pytest.raises(IndexError, match="rows holds 2"):
        bound()


def test_overlap_is_found_among_many_arrays():
    g, out = Graph(), np.zeros((6, 4), np.float32)
    program = g.compile([g.input(str(i), 4) + i for i in range(6)])
    inputs = {str(i): out[5 - i] for i in range(6)}
    assert_array_equal(program(inputs, list(out)), np.repeat(np.arange(6), 4).reshape(6, 4))
    with pytest.raises(ValueError, match=r"out\[0\] overlaps out\[5\]"):
        program(inputs, [*out[:5], out[0]])
