"""Quantised weights: their bytes against the `gguf` package, and their products against float64."""

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from companion import Graph, Quantized, gemm, quantize
from companion.hardware.floats import BFLOAT16
from companion.kernels.formats import quantised_formats
from tests.devices import EMULATED, on_cpu

FORMATS = list(quantised_formats())
each_format = pytest.mark.parametrize("form", FORMATS)


def kind(form):
    return gguf.GGMLQuantizationType[form.upper()]


def awkward(rng):
    """Rows of every size, with ties, zeros, outliers and values that land on a half."""
    values = rng.standard_normal((64, 96)) * 10.0 ** rng.integers(-9, 4, (64, 1))
    values[0], values[1], values[2, ::7] = 0, -3, 100
    values[3], values[4] = rng.integers(-254, 255, 96) / 2, rng.integers(-16, 17, 96) / 2
    values[3, ::32], values[4, ::32], values[4, 1::32] = 127, 8, -8
    return values.astype(np.float32)


@pytest.mark.parametrize("form", ["q8_0", "q4_0"])
def test_the_bytes_are_ggufs(form, rng):
    values = awkward(rng)
    assert_array_equal(quantize(values, form).blocks, gguf.quantize(values, kind(form)))


@each_format
def test_any_bytes_decode_as_gguf_decodes_them(form, rng):
    blocks = quantize(awkward(rng), form).blocks.reshape(64, 3, -1)
    blocks[..., 2:] = rng.integers(256, size=blocks[..., 2:].shape)
    w = Quantized(blocks.reshape(64, -1), form)
    assert_array_equal(w.dequantize(), gguf.dequantize(w.blocks, kind(form)))
    assert w.T.shape == w.T.dequantize().shape == (96, 64)


def test_each_format_has_the_error_that_its_bits_allow(rng):
    values = rng.standard_normal((5000, 64)).astype(BFLOAT16)
    errors = {x: (quantize(values, x).dequantize() - values).std() for x in FORMATS}
    assert errors["q8_0"] < 0.006 and errors["iq4_nl"] < 0.08 < errors["q4_0"] < 0.09


@each_format
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "holds nan"),
        (-np.inf, "holds inf"),
        (1e8, "overflows float16"),
        (1e300, "overflows"),
    ],
)
def test_a_bad_weight_is_found(form, value, cause):
    values = np.zeros((3000, 96))
    assert not quantize(values, form).dequantize().any()
    values[2999, 40] = value
    with pytest.raises(ValueError, match=rf"matrix\[2999, 32:64\].*{cause}"):
        quantize(values, form)


W = quantize(np.ones((3, 32)), "q4_0")
A = np.ones((2, 32), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: quantize(np.ones((2, 33)), "q8_0"), ValueError, "multiple of 32"),
        (lambda: quantize(np.ones(32), "q8_0"), ValueError, "two axes"),
        (lambda: quantize([range(10**10 + 1)], "q8_0"), ValueError, "multiple of 32"),
        (lambda: quantize(A, "q5_k"), ValueError, "one of 'q8_0', 'q4_0', 'iq4_nl'"),
        (lambda: quantize(A + 1j, "q8_0"), TypeError, "real numbers"),
        (lambda: quantize(W, "q8_0"), ValueError, "dequantize"),
        (lambda: Quantized(W.blocks, "q8_0"), ValueError, "multiple of 34 bytes"),
        (lambda: Quantized(W.blocks[::2], "q4_0"), ValueError, "contiguous"),
        (lambda: gemm(A, W), ValueError, "must be w.T"),
        (lambda: gemm(A[:, :31], W.T), ValueError, "must have 31 rows"),
        (lambda: gemm(A.astype(float), W.T), TypeError, "float32, because b is q4_0"),
        (lambda: gemm(A, W.T, strategy="merged"), ValueError, "must be 'tuned'"),
        (lambda: gemm(W, A.T), ValueError, "dequantize"),
        (lambda: Graph().matmul(A[:, :3], W), ValueError, "must be w.T"),
        (lambda: Graph().rms_norm(W), TypeError, "x is q4_0"),
        (lambda: Graph().input("w", (2, 48), W.dtype), ValueError, "multiple of 32"),
    ],
)
def test_bad_input_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def in_eight_bits(rng, shape):
    """Activations that rounding leaves as they are, so that a product can be checked closely."""
    blocks = rng.integers(-127, 128, (*shape[:-1], shape[-1] // 32, 32))
    blocks[..., 5] = 127
    scales = 2.0 ** rng.integers(-8, 0, (*blocks.shape[:-1], 1))
    return (blocks * scales).reshape(shape).astype(np.float32)


def any_weights(rng, shape, form):
    blocks = quantize(rng.standard_normal(shape), form).blocks.reshape(
        -1, W.nbytes // 3 + 16 * (form == "q8_0")
    )
    blocks[:, 2:] = rng.integers(256, size=blocks[:, 2:].shape)  # with q8_0's -128 among them
    return Quantized(blocks.reshape(shape[0], -1), form)


def times(form):
    return lambda a, blocks, **options: gemm(a, Quantized(blocks, form).T, **options)


def assert_close(got, want):
    assert_allclose(got, want, rtol=0, atol=3e-5 * np.abs(want).max())


@each_format
@settings(max_examples=4 if EMULATED else 40)
@given(
    m=st.sampled_from([1, 2, 9] if EMULATED else [1, 2, 7, 8, 13, 259]),
    n=st.sampled_from([1, 3, 32, 37, 70]),
    blocks=st.sampled_from([1, 2, 3, 4, 5, 18]),
    beta=st.sampled_from([0, 0, 0.5]),
    order=st.sampled_from("CF"),
)
def test_a_product_of_any_shape_and_view(run, form, m, n, blocks, beta, order):
    rng = np.random.default_rng(m * n)
    a, w = (
        np.asarray(in_eight_bits(rng, (m, 32 * blocks)), order=order),
        any_weights(rng, (n, 32 * blocks), form),
    )
    buffer = np.full((m, n + 3), 2 if beta else np.nan, np.float32, order)
    want = (1 + 2 * beta) * a.astype(float) @ w.T.dequantize() + 2 * beta
    run(times(form), a, w.blocks, out=buffer[:, :n], alpha=1 + 2 * beta, beta=beta)
    assert_close(buffer[:, :n], want)
    assert_array_equal(buffer[:, n:], np.full((m, 3), 2 if beta else np.nan))


def test_a_long_row(run, rng):
    a, w = in_eight_bits(rng, (1, 8192 + 96)), any_weights(rng, (9, 8192 + 96), "q4_0")
    assert_close(run(times("q4_0"), a, w.blocks), a.astype(float) @ w.T.dequantize())


@pytest.mark.parametrize("m", [4, 12])
def test_rounding_the_activations_costs_what_the_docs_say_and_hides_no_nan(run, rng, m):
    a, w = (
        rng.standard_normal((m, 256), np.float32),
        quantize(rng.standard_normal((40, 256)), "q8_0"),
    )
    want = a.astype(float) @ w.T.dequantize()
    assert 0.003 < (run(times("q8_0"), a, w.blocks) - want).std() / want.std() < 0.007
    a[0, 3], a[1, 99], a[2] = np.nan, np.inf, 0
    got = run(times("q8_0"), a, w.blocks)
    assert not np.isfinite(got[:2]).any() and not got[2].any() and np.isfinite(got[3:]).all()


def test_nothing_to_multiply(run):
    out = np.full((2, 3), 4, np.float32)
    assert_array_equal(run(times("q4_0"), A * np.nan, W.blocks, out=out, alpha=0, beta=0.5), 2)
    assert gemm(A[:0], W.T).shape == (0, 3)
    assert_array_equal(gemm(A[:, :0], quantize(np.ones((3, 0)), "q4_0").T), np.zeros((2, 3)))


@each_format
@pytest.mark.parametrize(("tokens", "scope"), [(1, None), (1, "all"), (9, None)])
def test_a_graph_takes_them_fused_and_unfused(run, rng, form, tokens, scope):
    if EMULATED and scope and form != "q4_0":
        pytest.skip("each format compiles a super kernel of its own")
    gate, up = (any_weights(rng, (37, 160), form) for _ in "gu")
    values, bias = in_eight_bits(rng, (tokens, 160)) / 64, rng.random((tokens, 37), np.float32)
    with (g := Graph()).scope(scope):
        x, w = g.input("x", values.shape), g.input("w", up.shape, up.dtype)
        outputs = [g.glu(x @ g.constant(gate).T, x @ w.T), x @ up.T + bias]
        outputs += [g.get_rows(w, [36, 0]), x @ w[4:9].T, w[:, 3] * 2]
    gated, raised = (values.astype(float) @ each.T.dequantize() for each in (gate, up))
    wanted = [gated / (1 + np.exp(-gated)) * raised, raised + bias, up.dequantize()[[36, 0]]]
    wanted += [raised[:, 4:9], up.dequantize()[:, 3] * 2]
    for fuse in True, False:
        program = g.compile(outputs, fuse, "cpu" if run is on_cpu else "gpu")

        def call(x, blocks, program=program):
            return program({"x": x, "w": Quantized(blocks, form)})

        for got, want in zip(run(call, values, up.blocks), wanted, strict=True):
            assert_close(got, want)
        assert ("matmul_glu" in program.explain().split("not ")[0]) == (fuse and tokens == 1)


def test_a_graph_counts_the_packed_bytes_and_checks_its_input():
    g = Graph()
    program = g.compile([g.input("x", 32) @ g.input("w", W.shape, W.dtype).T])
    assert program.dispatches[0].bytes_moved == 4 * 32 + 3 * 18 + 4 * 3
    for wrong, cause in [(W.dequantize(), "not quantised"), (W.T, "transposed")]:
        with pytest.raises((TypeError, ValueError), match=cause):
            program({"x": A[0], "w": wrong})


@pytest.mark.slow
@pytest.mark.parametrize("features", ["+avx2,+avx,+fma,+f16c,+ssse3", "+ssse3", ""])
def test_older_processors_and_the_portable_path(python, features):
    from companion.hardware.vector import FEATURES

    if not set(filter(None, features.split(","))) <= FEATURES or "+sse2" not in FEATURES:
        pytest.skip("this processor cannot stand in for that one")
    options = [__file__, "-qx", "-n", "0", "-k", "any_shape", "-p", "no:cacheprovider"]
    code = f"import pytest; exit(pytest.main({options}))"
    assert "passed" in python(code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=features)
