"""An op is one file, and so is a format: their references, and the manual's examples of each."""

import linecache
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion import Graph, Quantized, gemm, quantize
from companion.graph.random_graphs import random_inputs
from companion.kernels.formats import FORMATS
from companion.kernels.nn.ops import OPS
from companion.resources import PACKAGE
from tests.graph import reference


def example(heading):
    manual = (PACKAGE.parent / "docs/graphs.md").read_text("utf-8")
    text, file = (
        re.search(rf"## {heading}\n.*?```python\n(.*?)```", manual, re.S)[1],
        f"<{heading}>",
    )
    linecache.cache[file] = 0, None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), names := {"__name__": __name__})
    return names


def test_the_manuals_op(run, device, monkeypatch):
    (op,) = example("Adding an op")["OPS"]
    monkeypatch.setitem(OPS, op.name, op)
    g = Graph()
    y = g.relu(g.apply("cumsum", g.input("x", (7, 3, 5)).T, start=1))
    x = random_inputs([y])["x"]
    (got,) = run(g.compile([y], device=device), {"x": x})
    assert_allclose(got, np.maximum(1 + x.T.astype(float).cumsum(-1), 0), atol=1e-5)
    with pytest.raises(TypeError, match="start"):
        g.apply("cumsum", y)
    with pytest.raises(ValueError, match="one of 'cumsum'"):
        g.apply("rope", y)


def test_the_manuals_format(run, rng, monkeypatch):
    form = example("Adding a format")["FORMAT"]
    monkeypatch.setitem(FORMATS, form.dtype, form)
    weights, a = rng.uniform(-1, 1, (5, 128)), rng.standard_normal((9, 128), np.float32)
    w = quantize(weights, "odd4")
    assert np.abs(w.dequantize() - weights).max() < 1.01 / 15
    got = run(lambda a, blocks: gemm(a, Quantized(blocks, "odd4").T), a, w.blocks)
    assert_allclose(got, a @ w.T.dequantize(), atol=0.15)


def test_each_ops_reference_agrees_with_the_tests_own(rng):
    x, cache, at = (
        rng.standard_normal((3, 4, 6)),
        rng.standard_normal((5, 2, 6)),
        np.array([4, 1, 2]),
    )
    cases = [(name, [x], {}) for name in "copy relu square sigmoid silu tanh softplus".split()]  # noqa: SIM905
    cases += [(name, [x, x[0]], {}) for name in ("add", "sub", "mul")]
    cases += [("glu", [9 * x, 9 * x[0]], {"kind": k}) for k in ("swiglu", "geglu", "swiglu_oai")]
    cases += [("rope", [x, at, x[0, 0, :3], x[1, 0, :3]], {"mode": m}) for m in ("neox", "normal")]
    cases += [
        ("scale", [x], {"factor": 2, "bias": 3}),
        ("rms_norm", [x], {"eps": 0.5}),
        ("matmul", [x, x[0].T], {}),
        ("ssm_conv", [x, x[0, :2]], {}),
        ("set_rows", [x[:, :2], at, cache], {}),
        ("get_rows", [cache, at], {}),
        ("attention", [x, cache, cache[::-1], at], {}),
        ("decode_attention", [x, *rng.standard_normal((2, 3, 5, 2, 6)), at], {}),
    ]
    assert {name for name, _, _ in cases} == set(OPS)
    for name, operands, settings in cases:
        ours, want = (
            each(*map(np.copy, operands), **settings)
            for each in (OPS[name].reference, reference.OPS[name])
        )
        assert_allclose(ours, want, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("tokens", "size"), [(23, 10), (70, 64), (6, 256)])
def test_blocked_attention_sees_no_later_nan(rng, dtype, tokens, size):
    queries = 3 * rng.standard_normal((tokens, 6, size), np.float32)
    keys, values = rng.standard_normal((2, 150, 2, size)).astype(dtype)
    positions = rng.permutation(140)[:tokens]
    want = reference.attention(*(x.astype(float) for x in (queries, keys, values)), positions)
    last = positions.max()
    keys[last:], values[last:], want[positions == last] = np.nan, np.nan, np.nan
    g = Graph()
    (got,) = g.compile([g.attention(queries, keys, values, positions)])()
    assert_allclose(got, want, atol=2e-5)
