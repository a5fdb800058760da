"""Each op and each fused kernel against float64, on every device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

from companion import Graph
from companion.graph import PATTERNS, Pattern, elementwise, examples, random_graphs
from companion.kernels.nn import formulas
from tests.devices import EMULATED
from tests.graph.reference import OPS
from tests.kernels.views import scrambled

F32, F16 = np.float32, np.float16
W = F32([1, 2, 3, 4])
both_ways = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "unfused"])
large = pytest.mark.large


@pytest.mark.parametrize("shape", [(3, 8), pytest.param((130, 2100), marks=large)], ids=str)
@pytest.mark.parametrize("name", [pattern.name for pattern in PATTERNS])
def test_each_pattern_is_one_launch(verify, name, shape):
    y = examples.one_pattern(Graph(), name, *shape)
    program = verify([y], tolerance=1e-3 if name == "rope_set_rows" else 1e-5)
    assert [each.name for each in program.dispatches if each.name != "copy"] == [name]


@given(st.integers(0, 2**32))
def test_random_graphs_give_the_same_results_fused(verify, seed):
    verify(random_graphs.random_graph(seed, steps=2 if EMULATED else 4), tolerance=2e-5)


@pytest.mark.parametrize("name", ["multi_add", "multi_mul", "unary_mul", "relu_square"])
def test_float16_is_rounded_between_steps(verify, name):
    y = examples.one_pattern(Graph(), name, 3, 50, F16)
    inputs = random_graphs.random_inputs([y])
    for x in inputs.values():
        x[1] *= F16(0.01)  # so that products are subnormal
    assert [each.name for each in verify([y], inputs).dispatches] == [name]


@both_ways
def test_a_number_beside_float16_keeps_its_digits_and_its_range(run, device, fuse):
    g, given = Graph(), F16([60000, -3e4, 0.001, 2.5])
    x, wide = g.input("x", 4, F16), given.astype(np.float64)
    cases = [
        (x * F32(1e-8), wide * 1e-8), (1e-8 * x, wide * 1e-8), (x * ([1e-8] * 4), wide * 1e-8),
        (x[2:3] * 1e6, wide[2:3] * 1e6), (70000 - x[:1], 70000 - wide[:1]),
        (x[3:] - 2.4999, wide[3:] - float(F32(2.4999))),
        (x * 1e-8 * 1e5, F16(wide * 1e-8).astype(np.float64) * 1e5),
    ]  # fmt: skip
    program = g.compile([y for y, _ in cases], fuse, device)
    for got, (_, want) in zip(run(program, {"x": given}), cases, strict=True):
        assert_array_equal(got, F16(want), strict=True)
    assert (program.dispatches[-1].name == "multi_mul") == fuse


@pytest.mark.filterwarnings("ignore:overflow")
@both_ways
def test_a_run_of_adds_keeps_its_order_and_its_overflow(run, device, fuse):
    for dtype, terms, want in (F32, [1e8, 1, -1e8], 0), (F16, [6e4, 6e4, -6e4], np.inf):
        g = Graph()
        a, b, c = (g.input(name, 1, dtype) for name in "abc")
        inputs = dict(zip("abc", np.array(terms, dtype)[:, None], strict=True))
        assert run(g.compile([a + b + c], fuse, device), inputs)[0] == want


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", formulas.UNARY)
def test_unary_ops_over_their_whole_range(run, device, op):
    g, sizes = Graph(), np.geomspace(1e-12, 15, 40 if EMULATED else 4000)
    x = F32([*sizes, *-sizes, 0, 80, 90, -90, 1e18, -1e18, np.inf, np.nan])
    (got,) = run(g.compile([getattr(g, op)(g.input("x", len(x)))], device=device), {"x": x})
    assert_allclose(got, OPS[op](x.astype(np.float64)), rtol=2e-6, atol=1e-30)


@pytest.mark.parametrize("kind", formulas.GLUS)
def test_each_glu_on_bfloat16_weights_of_a_ragged_depth(verify, rng, kind):
    g = Graph()
    x = g.input("x", 13)
    gate, up = (g.constant(rng.normal(0, 3, (13, 7)).astype(bfloat16)) for _ in range(2))
    assert len(verify([g.glu(x @ gate, x @ up, kind)]).dispatches) == 1


def test_broadcasting_views_and_mixed_types(verify):
    g = Graph()
    x, y = g.input("x", (2, 1, 3, 1, 2, 5)), g.input("y", (4, 2, 6), F16)
    z = (2 - x[..., ::-1]) * y.transpose(1, 0, 2)[1, :, None, 1:] + np.arange(5).astype(bfloat16)
    verify(
        [z, g.copy(z[0].T, F16), g.rms_norm(x.T), z.reshape(-1, 10)[::7], x, z, z[1, 0, 2, 3, 1, 4]]
    )


def test_products_of_several_tokens_and_of_either_layout(verify):
    g = Graph()
    x, w = g.input("x", (2, 3, 5)), g.input("w", (5, 4))
    verify([x @ w, x[0, 0] @ w, x[:, 1] @ w, x.transpose(1, 0, 2) @ w, x[:1, :1, :4] @ w.T])


@pytest.mark.parametrize(("mode", "partner"), [("neox", 2), ("normal", 1)])
def test_a_rotation_far_into_a_sequence(run, device, mode, partner):
    g, want = Graph(), np.zeros((2, 4))
    y = g.rope(g.input("x", (1, 2, 4)), [1_000_003], base=100, mode=mode)
    for head, (first, angle) in enumerate([(0, 1_000_003), (3 - partner, 100_000.3)]):
        want[head, [first, first + partner]] = np.cos(angle), np.sin(angle)
    (got,) = run(g.compile([y], device=device), {"x": np.eye(4, dtype=F32)[None, [0, 3 - partner]]})
    assert_allclose(got[0], want, atol=1e-6)


@pytest.mark.parametrize(
    ("depth", "size", "dtype"),
    [(40, 6, F16), (5, 8, F32), pytest.param(700, 130, F32, marks=large)],
)
def test_attention(verify, depth, size, dtype):
    g = Graph()
    keys, values = (g.input(name, (depth, 2, size), dtype) for name in "kv")
    verify([g.attention(g.scale(g.input("q", (2, 4, size)), 9), keys, values, [0, depth - 2])])


@pytest.mark.parametrize(("tokens", "launches"), [(1, 12), (3, 16)])
def test_a_llama_layer(verify, tokens, launches):
    g = Graph()
    y = examples.llama_layer(g, tokens, heads=2, shared=1, size=4, hidden=12)
    assert len(verify([y], tolerance=1e-3).dispatches) == launches
    assert len(g.compile([y], fuse=False).dispatches) == 19


@both_ways
def test_intermediates_that_are_wanted_are_kept(run, device, fuse):
    """After microsoft/onnxruntime#17320."""
    g = Graph()
    t = g.input("x", 4) + [1, -1, 0, 2]  # noqa: RUF005
    u = t + [0, 1, -1, -4]  # noqa: RUF005
    y = g.rms_norm(u) * W
    got = run(g.compile([t, u, y], fuse, device), {"x": W})
    assert_allclose(got, [[2, 1, 3, 6], [2, 2, 2, 2], [1, 2, 3, 4]], rtol=1e-5)
    assert_allclose(run(g.compile([y + t], fuse, device), {"x": W}), [[3, 3, 6, 10]], rtol=1e-5)


@both_ways
def test_a_result_in_the_buffer_of_its_input(run, device, fuse):
    """After ggml-org/llama.cpp#21566."""
    g, want = Graph(), [[2.924234, -2.857722]]
    given = g.input("x", (1, 2))
    for x in given, g.copy(given):  # in place, and by reuse of the copy's buffer
        y = g.glu(x @ [[1, 1], [0, 1]], x @ [[2, 1], [1, -1]])
        program, array = g.compile([y if x is given else g.copy(y)], fuse, device), F32([[1, 2]])
        assert_allclose(run(program, {"x": array}, out=[array])[0], want, rtol=1e-5)
    assert ("overlaps an operand" in program.explain()) == fuse


@both_ways
def test_the_norm_is_the_second_and_smaller_operand(run, device, fuse):
    """After ggml-org/ggml#1365."""
    g = Graph()
    x, w = g.input("x", (1, 4)), F32([[1, 2, 3, 4], [5, 6, 7, 8]])
    program = g.compile([w * g.rms_norm(x), g.rms_norm(x) * w], fuse, device)
    got = run(program, {"x": F32([[3, -3, 3, -3]])})
    assert_allclose(got, [[[1, -2, 3, -4], [5, -6, 7, -8]]] * 2, rtol=1e-5)


@large
@both_ways
@pytest.mark.parametrize("shape", [(70000, 1, 4), (1, 70000, 4), (70000, 1, 1, 4)], ids=str)
def test_more_than_65535_rows(run, device, fuse, shape):
    """After ggml-org/llama.cpp#27901."""
    g = Graph()
    program = g.compile([g.rms_norm(g.input("x", shape)) * W + 1], fuse, device)
    (got,) = run(program, {"x": np.tile(F32([2, -2, 2, -2]), (*shape[:-1], 1))})
    assert_allclose(got, np.broadcast_to([2, -1, 4, -3], shape), rtol=1e-5)
    assert len(program.dispatches) == (1 if fuse else 3)


@both_ways
def test_float16_silu_is_rounded_before_the_product(run, device, fuse):
    """After EricLBuehler/mistral.rs#1867."""
    g = Graph()
    program = g.compile([g.silu(g.input("g", 3, F16)) * g.input("u", 3, F16)], fuse, device)
    (got,) = run(program, {"g": F16([1, 2, -1]), "u": F16([5, 5, 5])})
    assert got.tolist() == [3.654296875, 8.8125, -1.345703125]


def test_any_view_as_an_input_a_cache_or_an_output(run, device, rng):
    g = Graph()
    x, cache, out = (scrambled(rng, rng.random((3, 5), F32))[::-1] for _ in range(3))
    want = cache.copy()
    want[[2, 0]] = x[:2]
    y = g.set_rows(g.input("cache", (3, 5)), [2, 0], g.input("x", (3, 5))[:2])
    run(g.compile([y], device=device), {"x": x, "cache": cache}, out=[out])
    assert_array_equal([cache, out], [want, want])


def test_empty_tensors(run, device):
    g = Graph()
    x = g.input("x", (1, 0))
    program = g.compile([g.rms_norm(x) * 2, x @ np.ones((0, 3), F32) + 1], device=device)
    assert [y.tolist() for y in run(program, {"x": np.ones((1, 0), F32)})] == [[[]], [[1, 1, 1]]]


def test_a_users_pattern_runs_and_its_edits_are_seen(run, device):
    for offset in "0", "1":  # as when a notebook's cell is edited
        names = {"__name__": "__main__"}
        exec(f"def formula(values, scalars): return values[0] ** 4 + {offset}", names)

        def kernel(nodes, formula=names["formula"]):
            return elementwise(formula, nodes[-1], nodes[0].operands)

        g = Graph()
        y = g.square(g.square(g.input("x", 4)))
        program = g.compile([y], True, device, patterns=[Pattern("fourth", ["square"] * 2, kernel)])
        assert_array_equal(run(program, {"x": W})[0], W**4 + int(offset))
