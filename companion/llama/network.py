"""The graph of a Llama decoder, in llama.cpp's order of nodes.

Weights are inputs, so that every graph shares one copy. So is each layer's cache, in which row 2p
has the keys of position p, and row 2p + 1 its values: each is a band, with the other as its gap.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from companion.graph import Graph, Tensor
from companion.llama.model import EMBEDDING, FINAL_NORM, HEAD, Model, weight_name


class Places(NamedTuple):
    """What differs from one call to the next. Each field has an integer for each token."""

    tokens: Any
    positions: Any
    key_rows: Any
    value_rows: Any
    lengths: Any

    @classmethod
    def of(cls, tokens: Any, start: int) -> "Places":
        at = np.arange(start, start + len(tokens))
        return cls(tokens, at, 2 * at, 2 * at + 1, at + 1)


def cache_name(layer: int) -> str:
    return f"cache {layer}"


def cache_shape(model: Model, context: int) -> tuple[int, int]:
    return 2 * context, model.config.shared_heads * model.config.head_size


def _layer(
    g: Graph, model: Model, weight: Callable[[str], Tensor], cache: Tensor, x: Tensor, at: Places
) -> Tensor:
    config, tokens = model.config, x.shape[0]

    def rotated(heads: Tensor) -> Tensor:
        return g.rope(
            heads.reshape(tokens, -1, config.head_size), at.positions, base=config.rope_base
        )

    normed = g.rms_norm(x, config.eps) * weight("input_layernorm")
    queries = rotated(normed @ weight("self_attn.q_proj"))
    keys = rotated(normed @ weight("self_attn.k_proj"))
    cache = g.set_rows(cache, at.key_rows, keys.reshape(tokens, -1))
    cache = g.set_rows(cache, at.value_rows, normed @ weight("self_attn.v_proj"))
    pairs = cache.reshape(-1, 2, config.shared_heads, config.head_size)
    if tokens == 1:
        heads = g.decode_attention(queries, pairs[None, :, 0], pairs[None, :, 1], at.lengths)
    else:
        heads = g.attention(queries, pairs[:, 0], pairs[:, 1], at.positions)
    x = heads.reshape(tokens, -1) @ weight("self_attn.o_proj") + x

    normed = g.rms_norm(x, config.eps) * weight("post_attention_layernorm")
    gated = g.glu(normed @ weight("mlp.gate_proj"), normed @ weight("mlp.up_proj"))
    return gated @ weight("mlp.down_proj") + x


def logits_after(g: Graph, model: Model, context: int, at: Places) -> Tensor:
    """Adds those tokens to the caches, and scores each token that might follow the last."""
    stored = {name: g.input(name, x.shape, x.dtype) for name, x in model.weights.items()}
    x = g.get_rows(stored[EMBEDDING], at.tokens)
    for i in range(model.config.layers):
        cache = g.input(cache_name(i), cache_shape(model, context))
        x = _layer(g, model, lambda part, i=i: stored[weight_name(i, part)].T, cache, x, at)  # type: ignore[misc]
    normed = g.rms_norm(x[-1], model.config.eps) * stored[FINAL_NORM]
    return normed @ stored[EMBEDDING if model.config.is_tied else HEAD].T
