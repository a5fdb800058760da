"""Graphs that the lessons, the benchmarks and the tests share."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.graph.builder import Graph
from companion.graph.tensor import Tensor

HEAD_SIZE = 64


def _weights(g: Graph, name: str, depth: int, width: int) -> Tensor:
    """Stored as a model stores them, with each column contiguous."""
    return g.input(name, (width, depth)).T


def one_pattern(g: Graph, name: str, rows: int, width: int, dtype: Any = np.float32) -> Tensor:
    """A graph that the named pattern fuses. A product has one token, of `rows` values."""

    def full(name: str) -> Tensor:
        return g.input(name, (rows, width), dtype)

    def product(name: str, x: Tensor, is_biased: bool) -> Tensor:
        y = x @ _weights(g, name, rows, width)
        return y + g.input(f"{name} bias", width) if is_biased else y

    def gated(is_biased: bool) -> Tensor:
        x = g.input("x", (1, rows))
        return g.glu(product("gate", x, is_biased), product("up", x, is_biased))

    def rope_set_rows() -> Tensor:
        at, size = g.input("positions", rows, np.int64), math.gcd(width, HEAD_SIZE)
        keys = g.rope(g.input("x", (rows, width // size, size)), at).reshape(rows, width)
        return g.set_rows(g.input("cache", (rows + 1, width), np.float16), at, keys)[:1]

    builders: dict[str, Callable[[], Tensor]] = {
        "rope_set_rows": rope_set_rows,
        "multi_add": lambda: full("a") + full("b") + full("c") + full("d"),
        "multi_mul": lambda: full("a") * full("b") * full("c") * full("d"),
        "biased_glu": lambda: gated(True),
        "matmul_glu": lambda: gated(False),
        "matmul_add": lambda: product("w", g.input("x", (1, rows)), True),
        "norm_mul_add": lambda: g.rms_norm(full("x")) * g.input("w", width) + full("residual"),
        "norm_mul": lambda: g.rms_norm(full("x")) * g.input("w", width),
        "conv_silu": lambda: g.silu(
            g.ssm_conv(g.input("x", (rows + 3, width)), g.input("taps", (4, width)))
        ),
        "unary_mul": lambda: g.silu(full("a")) * full("b"),
        "relu_square": lambda: g.square(g.relu(full("x"))),
        "softcap": lambda: g.scale(g.tanh(g.scale(full("x"), 1 / 30)), 30),
    }
    return builders[name]()


def chain(g: Graph, size: int, ops: int = 32) -> Tensor:
    """Dependent ops of eight kinds, on rows of 256. A norm needs what other threads wrote."""
    y, w = g.input("x", (size // 256, 256)), g.input("w", (size // 256, 256))
    kinds: list[Callable[[Tensor], Tensor]] = [
        lambda y: y * w,
        lambda y: y + w,
        g.relu,
        lambda y: g.scale(y, 0.5, 0.25),
        g.square,
        lambda y: y - w,
        g.rms_norm,
        g.silu,
    ]
    for kind in itertools.islice(itertools.cycle(kinds), ops):
        y = kind(y)
    return y


def decode_attention(g: Graph, queries: Tensor | None = None, **tiling: bool) -> Tensor:
    """For four sequences of up to 256 tokens. `tiling` goes to the op."""
    queries = queries or g.input("queries", (4, 9, HEAD_SIZE))
    keys, values = (g.input(name, (4, 256, 3, HEAD_SIZE)) for name in ("keys", "values"))
    return g.decode_attention(queries, keys, values, g.input("lengths", 4, np.int64), **tiling)


def decode_step(g: Graph, **tiling: bool) -> Tensor:
    """The same, with two small ops on each side."""
    x = g.input("x", (4, 9, HEAD_SIZE))
    return g.tanh(decode_attention(g, g.scale(g.rms_norm(x), 2), **tiling)) + x


def llama_layer(
    g: Graph, tokens: int = 1, heads: int = 9, shared: int = 3, size: int = 64, hidden: int = 1536
) -> Tensor:
    """One decoder layer in llama.cpp's order of nodes, with a float16 cache of 256 positions."""
    width, kept = heads * size, shared * size
    x, at = g.input("x", (tokens, width)), g.input("positions", tokens, np.int64)

    def project(name: str, source: Tensor, columns: int) -> Tensor:
        return source @ _weights(g, name, source.shape[-1], columns)

    def remember(name: str, rows: Tensor) -> Tensor:
        return g.set_rows(g.input(name, (256, kept), np.float16), at, rows)

    normed = g.rms_norm(x) * g.input("attention norm", width)
    queries = g.rope(project("query", normed, width).reshape(tokens, heads, size), at)
    new_values = project("value", normed, kept)
    new_keys = g.rope(project("key", normed, kept).reshape(tokens, shared, size), at)
    caches = remember("keys", new_keys.reshape(tokens, kept)), remember("values", new_values)
    keys, values = (cache.reshape(-1, shared, size) for cache in caches)
    x = project("output", g.attention(queries, keys, values, at).reshape(tokens, width), width) + x
    normed = g.rms_norm(x) * g.input("feed-forward norm", width)
    return (
        project(
            "down", g.glu(project("gate", normed, hidden), project("up", normed, hidden)), width
        )
        + x
    )
