"""Each entry point refuses bad input for its real cause, before it copies or converts any."""

import tracemalloc

import numpy as np
import pytest

from companion import (
    Graph,
    batch_norm_statistics,
    gemm,
    llama,
    plan_reduction,
    reduce,
    scatter_reduce,
    softmax,
    trace_reduction,
)

F32 = np.float32
ONES, MODEL = np.ones((2, 2), F32), llama.seeded(llama.Config(1, 4, 4, 1, 1, 4, context=9))
# No machine could convert the first. The second is 4,000,000 values in 32 kB.
ENDLESS, GRID = range(10**15), [[0] * 2000] * 2000


def repeated(dtype, *shape):
    return np.broadcast_to(np.zeros((), dtype), shape)


def graph(build):
    g = Graph()
    return build(g, g.input("x", (2, 2)))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scatter_of(index):
    return scatter_reduce(ONES[0], 0, index, repeated(F32, 10**15), "sum")


TOO_MUCH = [
    (lambda: gemm(ENDLESS, ONES), "must have 2 dimensions"),
    (lambda: gemm(GRID, ONES), "must have 2000 rows"),
    (lambda: gemm([ENDLESS], [[1]]), "must have 1000000000000000 rows"),
    (lambda: scatter_of(repeated(np.int16, 10**15)), "along dim it may have"),
    (lambda: scatter_of(repeated(np.uint8, 10**15)), "along dim it may have"),
    (lambda: scatter_of(ENDLESS), "along dim it may have"),
    (lambda: scatter_reduce(GRID, 2, GRID, GRID, "sum"), "dim is 2"),
    (lambda: scatter_reduce(ONES[0], 0, np.ones(10**6, "i1"), ONES[0], "sum"), "no longer than"),
    (lambda: reduce(ENDLESS, "sum", strategy="merged"), "too large to run this plan"),
    (lambda: reduce(repeated(bool, 10**15), "sum", strategy="before"), "too large to run"),
    (lambda: reduce(GRID, "sum", out=ONES), "out has shape"),
    (lambda: reduce(ONES, "sum", ENDLESS), "at most 64 axes"),
    (lambda: reduce(range(10**30), "sum"), "x cannot be read as an array"),
    (lambda: trace_reduction(ENDLESS, "sum"), "too large to run this plan"),
    (lambda: plan_reduction(ENDLESS, 0), "at most 64 axes"),
    (lambda: softmax(GRID, 2), "axis 2"),
    (lambda: batch_norm_statistics(ENDLESS), "axis 1"),
    (lambda: Graph().input("x", ENDLESS), "at most 64 axes"),
    (lambda: Graph().constant(ENDLESS), "at most 2⁴⁰ values"),
    (lambda: Graph().constant(repeated(np.float64, 10**15), F32), "at most 2⁴⁰ values"),
    (lambda: Graph().constant(repeated(F32, *[10] * 7)), "at most 6 axes"),
    (lambda: graph(lambda g, x: x + repeated(F32, 10**12)), "must broadcast"),
    (lambda: graph(lambda g, x: x @ GRID), "must end in 2000"),
    (lambda: graph(lambda g, x: g.ssm_conv(x, repeated(F32, 10**11, 2))), "1 to 8 taps"),
    (lambda: graph(lambda g, x: g.input("y", (2**30, 1)) @ g.input("z", (1, 2**30))), "2⁴⁰"),
    (lambda: graph(lambda g, x: g.compile([x])({"x": GRID})), "must have shape"),
    (lambda: graph(lambda g, x: g.compile([x]).bind({"x": ENDLESS})), "must have shape"),
    (lambda: llama.Decoder(MODEL).feed(ENDLESS), "the context holds 9"),
    (lambda: llama.Decoder(MODEL).feed(repeated(int, 10**15)), "the context holds 9"),
    (lambda: llama.Decoder(MODEL).feed([ENDLESS]), "list of integers"),
    (lambda: llama.Decoder(MODEL, context=10**15), "at most 9"),
    (lambda: llama.generate(MODEL, "x", 10**15), "the model holds 9"),
    (lambda: llama.chat(MODEL, "x" * 1000), "1,000 characters"),
]


@pytest.mark.parametrize(("call", "cause"), TOO_MUCH, ids=[cause for _, cause in TOO_MUCH])
def test_a_limit_is_checked_before_any_copy(call, cause):
    def refuse():
        with pytest.raises((ValueError, TypeError, IndexError), match=cause):
            call()

    refuse()  # which compiles what a Decoder needs
    assert peak_bytes(refuse) < 2e6


@pytest.mark.parametrize("dtype", ["i2", "u1", "u4", ">i4"])
def test_a_narrow_index_stays_broadcast(rng, dtype):
    cells, x = rng.integers(100, size=(20_000, 1)), np.zeros((100, 128), F32)
    src = np.broadcast_to(F32(1), (20_000, 128))
    index = np.broadcast_to(cells.astype(dtype), src.shape)
    assert (np.bincount(cells[:, 0]) == scatter_reduce(x, 0, index, src, "sum").T).all()
    assert peak_bytes(lambda: scatter_reduce(x, 0, index, src, "sum")) < 1e6


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gemm(x, ONES),
        lambda x: gemm(ONES, x),
        lambda x: gemm(ONES, ONES, x),
        lambda x: scatter_reduce(x, 0, [[0]], [[1]], "sum"),
        lambda x: scatter_reduce(ONES, 0, [[0]], x, "sum"),
        lambda x: scatter_reduce(ONES, 0, [[0]], ONES, "sum", out=x),
        lambda x: reduce(x, "sum"),
        lambda x: reduce(ONES, "sum", (), out=x),
        lambda x: trace_reduction(x, "sum"),
        softmax,
        batch_norm_statistics,
        Graph().constant,
        lambda x: Graph().input("x", 2, x.dtype),
        lambda x: graph(lambda g, y: g.compile([y])({"x": x})),
        lambda x: graph(lambda g, y: g.compile([y])({"x": ONES}, [x])),
    ],
)
def test_the_wrong_byte_order_is_named(call):
    with pytest.raises(TypeError, match="float32 in the wrong byte order"):
        call(ONES.astype(ONES.dtype.newbyteorder()))
