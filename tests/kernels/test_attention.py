"""`companion.attention` against float64, and the graph's op on a cache of 16 bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import types
from numpy.testing import assert_allclose, assert_array_equal

from companion import Graph, attention
from companion.hardware.cuda import CAN_COMPILE
from companion.hardware.device import DeviceView
from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.kernels.attention.problem import call_for, job_for
from companion.kernels.nn.gpu import alone, plan
from tests.compiling import ptx_file
from tests.devices import EMULATED, on_cpu
from tests.kernels.views import scrambled

FLOAT32 = np.dtype(np.float32)
TOLERANCES = {FLOAT32: 4e-6, FLOAT16: 2e-3, BFLOAT16: 1.6e-2}  # for values of about 1
large = pytest.mark.large


def reference(q, k, v, causal=False, scale=None):
    """A masked key is left out, and a row whose scores are all -inf gives zeros."""
    q, k, v = (x.astype(float) for x in (q, k, v))
    if q.ndim > 2:
        k, v = (x.repeat(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    result, scale = np.empty(q.shape), q.shape[-1] ** -0.5 if scale is None else scale
    for i in range(q.shape[-2]):
        seen = np.s_[..., : i + 1 if causal else None, :]
        scores = (k[seen] * q[..., i, None, :]).sum(-1) * scale
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
        total = np.maximum(weights.sum(-1, keepdims=True), 1)
        result[..., i, :] = (weights[..., None] * v[seen]).sum(-2) / total
    return result


def normal(rng, dtype, heads, shared, tokens, keys, width, outer=()):
    q = rng.standard_normal((*outer, heads, tokens, width))
    return [x.astype(dtype) for x in (q, *rng.standard_normal((2, *outer, shared, keys, width)))]


def check(run, q, k, v, **options):
    got = run(attention, q, k, v, **options)
    assert (got.shape, got.dtype) == (q.shape, q.dtype)
    tolerance = TOLERANCES[q.dtype]
    assert_allclose(got.astype(float), reference(q, k, v, **options), tolerance, tolerance)


def test_the_reference_on_a_case_worked_by_hand():
    q, k, v = np.ones((2, 1)), np.log([[1.0], [3.0], [4.0]]), np.array([[8.0], [0.0], [2.0]])
    assert_allclose(reference(q, k, v), [[2], [2]])
    assert_allclose(reference(q, k, v, causal=True), [[8], [2]])


@pytest.mark.parametrize(
    ("dtype", "sizes", "causal"),
    [
        (BFLOAT16, (4, 2, 70, 70, 64), True),
        (BFLOAT16, (1, 1, 20, 150, 40), False),
        (FLOAT32, (3, 1, 45, 37, 24), True),
        (FLOAT32, (2, 1, 1, 600, 12), False),
        (BFLOAT16, (3, 1, 1, 129, 16), False),  # the fewest keys that a GPU splits
        (BFLOAT16, (4, 2, 1, 530, 64), False),
        (FLOAT16, (2, 2, 3, 40, 256), True),
        (FLOAT16, (2, 1, 17, 9, 5), True),
        *(
            pytest.param(dtype, (6, 2, 150, 170, width), True, marks=large)
            for dtype in TOLERANCES
            for width in (64, 96, 128, 256)
        ),
        pytest.param(FLOAT32, (1, 1, 16, 30_000, 64), False, marks=large),
        pytest.param(BFLOAT16, (32, 8, 1, 9000, 128), False, marks=large),
    ],
    ids=str,
)
def test_values(run, rng, dtype, sizes, causal):
    check(run, *normal(rng, dtype, *sizes, outer=(2,)), causal=causal)


@settings(max_examples=6 if EMULATED else 60)
@given(st.data())
def test_any_shape_and_view(run, data):
    def draw(*options):
        return data.draw(st.sampled_from(options))

    rng, shared = np.random.default_rng(data.draw(st.integers(0, 999))), draw(2, 1)
    sizes = shared * draw(3, 1), shared, draw(18, 1, 2, 67), draw(33, 1, 70), draw(8, 1, 7, 48)
    arrays = normal(rng, draw(BFLOAT16, FLOAT32), *sizes, outer=draw((), (2,), (2, 1, 2)))
    views = [scrambled(rng, x) if draw(True, False) else x for x in arrays]
    check(run, *views, causal=draw(True, False), scale=draw(None, -0.2, 0))


def test_views_that_are_read_where_they_lie(run, rng):
    """Tokens before heads, as a model has them; one sequence's keys for all; and no heads."""
    q, k, v = (x.swapaxes(1, 2) for x in normal(rng, BFLOAT16, 20, 20, 2, 2, 16, outer=(2,)))
    check(run, q[:, ::-1], np.broadcast_to(k[0], k.shape)[:, :, ::-1], v[:, :, ::-1], causal=True)
    check(run, q[0, 0], k[0, 0], v[0, 0])
    check(run, q[..., 1:9], k[..., 1:9], v[..., 1:9])


both_kernels = pytest.mark.parametrize("tokens", [2, 40])
two_types = pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16], ids=str)


@both_kernels
@two_types
def test_very_negative_scores_and_masked_rows(run, rng, tokens, dtype):
    q, k, v = normal(rng, dtype, 3, 3, tokens, 70, 8)
    q[...], k[0], k[1], k[2, :66] = 1, -(2.0**100), -np.inf, -np.inf
    check(run, q, k, v)
    assert not reference(q, k, v)[1].any()


@both_kernels
@two_types
def test_a_query_is_not_spoilt_by_a_nan_that_it_cannot_see(run, rng, tokens, dtype):
    q, k, v = normal(rng, dtype, 3, 3, tokens, 70, 8)
    k[:, tokens:] = v[:, tokens:] = k[0, tokens - 1] = v[1, tokens - 1] = np.nan
    check(run, q, k, v, causal=True)
    assert np.isnan(reference(q, k, v, causal=True)).sum() == 2 * 8


def test_empty_arrays(run, rng):
    assert run(attention, *normal(rng, FLOAT32, 2, 1, 0, 5, 4)).shape == (2, 0, 4)
    assert_array_equal(run(attention, *normal(rng, FLOAT32, 2, 1, 3, 0, 4)), np.zeros((2, 3, 4)))


def test_lists_are_float32():
    assert_array_equal(attention([[0]], [[1], [2]], [[2], [4]]), np.float32([[3]]), strict=True)


X = np.zeros((2, 4, 3, 8), FLOAT32)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"q": X[0, 0, 0]}, ValueError, r"q has shape \(8,\)"),
        (dict.fromkeys("qkv", np.zeros((1, 257), FLOAT32)), ValueError, "width of 1 to 256"),
        ({"k": X[:1]}, ValueError, r"k has shape .* must be \(2, heads, length, 8\)"),
        ({"k": X[..., :4]}, ValueError, r"must be \(2, heads, length, 8\)"),
        (dict.fromkeys("kv", X[:, :3]), ValueError, "k has 3 heads; that must divide the 4"),
        (dict.fromkeys("kv", X[:, :0]), ValueError, "k has 0 heads"),
        ({"v": X[:, :, :2]}, ValueError, "v has shape .* that of k"),
        (
            dict.fromkeys("kv", np.broadcast_to(X[:, :, :1], (2, 4, 2**31, 8))),
            ValueError,
            "at most",
        ),
        ({"q": X.astype(float)}, TypeError, "q is float64; it must be float32, float16 or"),
        ({"v": X.astype(FLOAT16)}, TypeError, "v is float16; it must be float32, as q is"),
        ({"k": DeviceView(256, X.shape, X.strides, X.dtype)}, ValueError, "k is on the GPU"),
        ({"causal": "yes"}, TypeError, "causal is 'yes'"),
        ({"scale": np.nan}, ValueError, "scale is nan"),
        ({"scale": "1"}, TypeError, "scale is a str"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        attention(**dict.fromkeys("qkv", X) | changes)


def layer(tokens, context, dtype, heads, shared, size):
    """As a model has it: the cache's row 2p has the keys of position p, and 2p + 1 its values."""
    g = Graph()
    at, key_rows, value_rows, lengths = (g.input(name, tokens, np.int64) for name in "pabn")
    q, k = g.input("q", (tokens, heads, size)), g.input("k", (tokens, shared, size))
    cache = g.input("cache", (2 * context, shared * size), dtype)
    cache = g.set_rows(cache, key_rows, g.rope(k, at).reshape(tokens, -1))
    cache = g.set_rows(cache, value_rows, g.input("v", (tokens, shared * size)))
    pairs = cache.reshape(-1, 2, shared, size)
    if tokens == 1:
        return g.decode_attention(q, pairs[None, :, 0], pairs[None, :, 1], lengths)
    return g.attention(q, pairs[:, 0], pairs[:, 1], at)


@pytest.mark.parametrize(
    ("tokens", "start", "dtype"),
    [(1, 9, BFLOAT16), (1, 520, BFLOAT16), (20, 50, BFLOAT16), (1, 70, FLOAT16)]
    + [pytest.param(200, 333, dtype, marks=large) for dtype in (FLOAT16, BFLOAT16)],
    ids=str,
)
def test_a_graph_writes_and_reads_a_cache_of_16_bits(run, rng, tokens, start, dtype):
    (heads, shared, size), end, at = (4, 2, 16), start + tokens, np.arange(start, start + tokens)
    y = layer(tokens, 600, dtype, heads, shared, size)
    q, k, v = (rng.standard_normal((tokens, n, size), FLOAT32) for n in (heads, shared, shared))
    inputs = {"p": at, "a": 2 * at, "b": 2 * at + 1, "n": at + 1, "q": q, "k": k}
    before = rng.standard_normal((1200, shared * size)).astype(dtype)
    before[2 * start :] = np.nan
    caches, results = [before.copy(), before.copy()], []
    for fuse, cache in zip((True, False), caches, strict=True):
        program = y.graph.compile([y], fuse, "cpu" if run is on_cpu else "gpu")
        assert ("rope_set_rows" in [each.name for each in program.dispatches]) == fuse
        results += run(program, inputs | {"v": v.reshape(tokens, -1), "cache": cache})
    assert_array_equal(*results)
    assert_array_equal(*(cache.view(np.uint16) for cache in caches))

    keys, values = caches[0].reshape(-1, 2, shared, size).astype(float).transpose(1, 2, 0, 3)
    turns = np.exp(1j * at[:, None, None] * 1e4 ** -(np.arange(size // 2) / (size // 2)))
    turned = (k[..., : size // 2] + 1j * k[..., size // 2 :]) * turns
    want = np.concatenate([turned.real, turned.imag], -1)
    assert_allclose(keys[:, start:end].swapaxes(0, 1), want, TOLERANCES[dtype] / 2, 1e-5)
    assert_array_equal(values[:, start:end].swapaxes(0, 1), v.astype(dtype).astype(float))
    # Only tensor cores round the queries and the weights.
    tolerance = TOLERANCES[FLOAT32 if tokens == 1 or run is on_cpu else dtype]
    for i, got in enumerate(results[0]):
        want = reference(q[i, :, None], keys[:, : at[i] + 1], values[:, : at[i] + 1])
        assert_allclose(got, want[:, 0], tolerance, tolerance)


@pytest.mark.parametrize("scope", [None, "both"])
def test_calls_that_split_their_keys_share_their_scratch(run, rng, scope):
    q, k, v = normal(rng, FLOAT32, 1, 1, 1, 800, 4)
    g = Graph()
    keys, values = (g.input(name, (800, 1, 4)) for name in "kv")
    with g.scope(scope):
        y = g.attention(
            g.attention(g.input("q", q.shape), keys, values, [799]), keys, values, [555]
        )
    program = g.compile([y], device="cpu" if run is on_cpu else "gpu")
    (got,) = run(program, {"q": q, "k": k[0, :, None], "v": v[0, :, None]})
    assert len(program.dispatches) == (1 if scope else 2)
    assert_allclose(got, reference(reference(q, k, v), k[:, :556], v[:, :556]), atol=2e-6)


def pretend_to_have(monkeypatch, capability):
    from companion.kernels.nn.ops.attention import gpu_tiled

    monkeypatch.setattr(gpu_tiled, "compute_capability", lambda: capability)


@pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")
def test_a_gpu_without_tensor_cores_gets_the_kernel_that_needs_none(rng, monkeypatch):
    q, k, v = normal(rng, BFLOAT16, 2, 1, 64, 64, 64)
    call = call_for((q, q, k, v), (0, 0, 0, 0), True, 1, 1)
    for capability, name in ((7, 5), "attend_in_parts"), ((8, 0), "attend_in_tiles"):
        pretend_to_have(monkeypatch, capability)
        assert plan(call)[0].function.__name__ == name


@pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")
@pytest.mark.parametrize(
    ("tokens", "wanted"),
    [(1, ["ld.global.v4", "shfl.sync"]), (64, ["cp.async.cg", "x4.trans", "mma.sync", "ex2"])],
)
def test_the_instructions_that_speed_depends_on(rng, monkeypatch, tokens, wanted):
    q, k, v = normal(rng, BFLOAT16, 2, 1, tokens, 64, 64)
    call = call_for((q, q, k, v), (0, 0, 0, 0), True, 1, 1)
    pretend_to_have(monkeypatch, (9, 0))
    launch, bounds = plan(call)
    job = types.UniTuple(types.int64, len(job_for(call, [0] * 5)))
    ptx = ptx_file(alone(call.kernel, launch.function, *bounds), (job,), (9, 0)).read_text()
    assert [instruction for instruction in wanted if instruction not in ptx] == []
    assert ".local" not in ptx, "an array has left the registers"
    assert ".f64" not in ptx, "float32 arithmetic was promoted"
