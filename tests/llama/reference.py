"""A Llama decoder in plain float64 NumPy, with no cache and no graph."""

import numpy as np


def logits(model, tokens):
    """After each of the tokens."""
    c, count = model.config, len(tokens)
    weights = {
        name.removeprefix("model.").removesuffix(".weight"): getattr(
            x, "dequantize", lambda x=x: x
        )().astype(np.float64)
        for name, x in model.weights.items()
    }
    angles = np.outer(
        np.arange(count), c.rope_base ** (-np.arange(0, c.head_size, 2) / c.head_size)
    )

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + c.eps) * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).reshape(count, -1, c.head_size).swapaxes(0, 1)
        return split.repeat(c.heads // len(split), 0)

    def rotate(x):
        (a, b), cos, sin = np.split(x, 2, -1), np.cos(angles), np.sin(angles)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    x = weights["embed_tokens"][tokens]
    for layer in (f"layers.{i}." for i in range(c.layers)):
        h = norm(x, layer + "input_layernorm")
        q, k, v = (heads(h, f"{layer}self_attn.{name}_proj") for name in "qkv")
        scores = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / np.sqrt(c.head_size)))
        mixed = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + mixed @ weights[layer + "self_attn.o_proj"].T
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = (h @ weights[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[layer + "mlp.down_proj"].T
    return norm(x, "norm") @ weights["embed_tokens" if c.is_tied else "lm_head"].T
