"""A graph's outputs by NumPy in float64, rounding only where a tensor is float16."""

import numpy as np
from numpy.lib.stride_tricks import as_strided


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def glu(gate, up, kind):
    if kind == "geglu":
        return gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) / 2 * up
    if kind == "swiglu_oai":
        gate = np.minimum(gate, 7)
        return gate * sigmoid(1.702 * gate) * (np.clip(up, -7, 7) + 1)
    return gate * sigmoid(gate) * up


def rope(x, positions, rates, remainders, mode):
    half = x.shape[-1] // 2
    first, second = (np.s_[:half], np.s_[half:]) if mode == "neox" else (np.s_[::2], np.s_[1::2])
    turn = np.exp(1j * positions[:, None, None] * (rates + remainders))
    turned, result = (x[..., first] + 1j * x[..., second]) * turn, np.empty(x.shape)
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


def attention(queries, keys, values, positions):
    keys, values = (np.repeat(x, queries.shape[1] // x.shape[1], axis=1) for x in (keys, values))
    scores = np.einsum("thd,shd->ths", queries, keys) / np.sqrt(keys.shape[-1])
    scores = np.where(np.arange(len(keys)) <= positions[:, None, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("ths,shd->thd", weights / weights.sum(-1, keepdims=True), values)


def decode_attention(queries, keys, values, lengths, **tiling):
    sequences = zip(queries[:, None], keys, values, lengths[:, None] - 1, strict=True)
    return np.concatenate([attention(*sequence) for sequence in sequences])


def set_rows(values, rows, cache):
    cache[rows.astype(int)] = values
    return cache


def ssm_conv(x, taps):
    windows = np.lib.stride_tricks.sliding_window_view(x, len(taps), axis=-2)
    return (windows * taps.T).sum(-1)


OPS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "copy": np.copy, "matmul": np.matmul,
    "square": np.square, "tanh": np.tanh, "sigmoid": sigmoid, "glu": glu, "rope": rope,
    "attention": attention, "ssm_conv": ssm_conv, "set_rows": set_rows,
    "decode_attention": decode_attention,
    "get_rows": lambda table, rows: table[rows.astype(int)],
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "scale": lambda x, factor, bias: x * factor + bias,
    "rms_norm": lambda x, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps),
}  # fmt: skip


def reference(outputs, inputs):
    tensors, waiting = set(), list(outputs)
    while waiting:
        waiting += waiting[0].operands if waiting[0] not in tensors else ()
        tensors.add(waiting.pop(0))
    found = {}
    for tensor in sorted(tensors, key=lambda tensor: tensor.number):
        if tensor.op == "view":
            size, memory = tensor.dtype.itemsize, found[tensor.owner].reshape(-1)
            strides = [8 * stride // size for stride in tensor.strides]
            found[tensor] = as_strided(memory[tensor.offset // size :], tensor.shape, strides)
            continue
        if tensor.operands:
            value = OPS[tensor.op](*(found[x] for x in tensor.operands), **tensor.settings)
        else:
            value = (
                tensor.settings["data"]
                if tensor.op == "constant"
                else inputs[tensor.settings["name"]]
            )
        rounded = np.asarray(value).astype(np.float16 if tensor.dtype == np.float16 else np.float64)
        found[tensor] = value if tensor.base else np.array(rounded, np.float64, order="C")
        found[tensor][...] = rounded
    return [found[y] for y in outputs]
