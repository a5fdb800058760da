"""The graph of a Llama decoder, in llama.cpp's order of nodes.

Weights are inputs, so that every graph shares one copy. So is each layer's cache, in which row 2p
has the keys of position p, and row 2p + 1 its values: each is a band, with the other as its gap.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from companion.graph import Graph, Tensor
from companion.llama.model import EMBEDDING, FINAL_NORM, HEAD, Config, weight_name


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


def cache_shape(config: Config, context: int) -> tuple[int, int]:
    return 2 * context, config.shared_heads * config.head_size


def as_inputs(g: Graph, arrays: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: g.input(name, x.shape, x.dtype) for name, x in arrays.items()}


def of_layer(config: Config, i: int, everything: Mapping[str, Any]) -> dict[str, Any]:
    """That layer's weights and cache, under names that are the same for every layer."""
    weights = {part: everything[weight_name(i, part)] for part in config.layer_shapes()}
    return weights | {"cache": everything[cache_name(i)]}


def layer(
    g: Graph,
    config: Config,
    own: Mapping[str, Tensor],
    x: Tensor,
    at: Places,
    is_last: bool = False,
) -> Tensor:
    """Of the last layer's result only the last token is read, so the others stop at the cache."""

    def weight(part: str) -> Tensor:
        return own[part].T

    def rotated(heads: Tensor, positions: Tensor) -> Tensor:
        heads = heads.reshape(heads.shape[0], -1, config.head_size)
        return g.rope(heads, positions, base=config.rope_base)

    def kept(y: Tensor) -> Tensor:
        return y[-1:] if is_last else y

    normed = g.rms_norm(x, config.eps) * weight("input_layernorm")
    queries = rotated(kept(normed) @ weight("self_attn.q_proj"), kept(at.positions))
    keys = rotated(normed @ weight("self_attn.k_proj"), at.positions)
    cache = g.set_rows(own["cache"], at.key_rows, keys.reshape(x.shape[0], -1))
    cache = g.set_rows(cache, at.value_rows, normed @ weight("self_attn.v_proj"))
    pairs, x = cache.reshape(-1, 2, config.shared_heads, config.head_size), kept(x)
    if x.shape[0] == 1:
        heads = g.decode_attention(queries, pairs[None, :, 0], pairs[None, :, 1], kept(at.lengths))
    else:
        heads = g.attention(queries, pairs[:, 0], pairs[:, 1], at.positions)
    x = heads.reshape(x.shape[0], -1) @ weight("self_attn.o_proj") + x

    normed = g.rms_norm(x, config.eps) * weight("post_attention_layernorm")
    gated = g.glu(normed @ weight("mlp.gate_proj"), normed @ weight("mlp.up_proj"))
    return gated @ weight("mlp.down_proj") + x


def scores(g: Graph, config: Config, stored: Mapping[str, Tensor], x: Tensor) -> Tensor:
    """Of each token that might follow the last."""
    normed = g.rms_norm(x[-1], config.eps) * stored[FINAL_NORM]
    return normed @ stored[head_name(config)].T


def head_name(config: Config) -> str:
    return EMBEDDING if config.is_tied else HEAD


def logits_after(g: Graph, config: Config, stored: Mapping[str, Tensor], at: Places) -> Tensor:
    """The whole model: it adds those tokens to the caches, and scores the next."""
    x = g.get_rows(stored[EMBEDDING], at.tokens)
    for i in range(config.layers):
        x = layer(g, config, of_layer(config, i, stored), x, at)
    return scores(g, config, stored, x)
