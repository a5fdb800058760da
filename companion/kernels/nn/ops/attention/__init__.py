"""Attention: each query takes a mean of the values, weighted by the softmax of its scores.

No kernel holds more than a span of scores. Each keeps the largest so far, and when a larger one
comes it scales down what it has summed. The kernels are long, so each has a file beside this one.
"""

from typing import Any

import numpy as np

from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.jobs import Address, Operand, places_of
from companion.kernels.nn.ops.attention import cpu_blocked, cpu_split
from companion.kernels.nn.ops.attention.tiling import MOST_PARTS, ON_DEVICE, THREADS, parts_for

MOST_BLOCKS = 2048  # each may read every length, to choose the tiling
ENOUGH_HEADS = 32  # to share evenly among a CPU's threads
FEWEST_TO_BLOCK = 16  # queries that share their keys


def reference(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Queries are [token, head, size]. Keys and values are [position, shared head, size]."""
    result, group = np.empty_like(queries), queries.shape[1] // keys.shape[1]
    for token, head in np.ndindex(queries.shape[:2]):
        seen = np.s_[: positions[token] + 1, head // group]
        scores = keys[seen] @ queries[token, head] / np.sqrt(keys.shape[-1])
        weights = np.exp(scores - scores.max())
        result[token, head] = weights @ values[seen] / weights.sum()
    return result


def decode_reference(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, lengths: np.ndarray, **_: bool
) -> np.ndarray:
    """Each token is of a sequence with keys of its own."""
    sequences = zip(queries[:, None], keys, values, lengths[:, None] - 1, strict=True)
    return np.concatenate([reference(*sequence) for sequence in sequences])


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    (tokens, shared, group, size), keys = call.result.shape, call.operands[1]
    cost = 2 * layout.rows * call.settings["capacity"] * size * keys.dtype.itemsize
    if call.settings["extra"] and tokens * group >= FEWEST_TO_BLOCK:
        tiles = -(-tokens * group // cpu_blocked.QUERIES)
        return [OnCpu(cpu_blocked.kernel_for(keys.dtype), shared * tiles, cost // 4)]
    if layout.rows >= ENOUGH_HEADS:
        return [OnCpu(cpu_split.whole_heads(keys.dtype), layout.rows, cost)]
    parts = MOST_PARTS * layout.rows
    scratch_bytes = 4 * parts * (size + 2)
    return [
        OnCpu(cpu_split.parts_of_heads(keys.dtype), parts, cost, scratch_bytes=scratch_bytes),
        OnCpu(cpu_split.join_parts, layout.rows, scratch_bytes // 4),
    ]


def _on_gpu() -> Any:
    from companion.kernels.nn.ops.attention import gpu

    return gpu.attend


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    """Until the tiling is known, it might need a block for each head."""
    blocks = -(-layout.rows * (call.settings["parts"] or MOST_PARTS) // MOST_PARTS)
    return OnGpu(_on_gpu(), min(blocks, MOST_BLOCKS), THREADS)


KERNEL = Kernel(
    {
        **dict.fromkeys(["queries", "keys", "values", "counts"], Operand),
        "extra": int,  # which turns a count into a length: 1 for a position, 0 for a length
        "capacity": int,  # the positions that keys and values have
        "stride": int,  # the bytes from one position to the next
        "factor": float,  # for each score
        "shared": int,  # heads of keys
        "group": int,  # heads of queries for each of those
        "parts": int,  # the tiling: a count, ON_DEVICE, or None for the host to find at each launch
        "scratch": Address,
    },
    _cpu_passes,
    _gpu_launch,
    walks=[(formulas.copy, 4)],
    walked_on_gpu=lambda: [_on_gpu()],
)


def is_tiled_by_host(call: Call) -> bool:
    return call.kernel is KERNEL and call.settings["parts"] is None


def tile_on_host(call: Call, job: np.ndarray, lengths: np.ndarray) -> None:
    longest = min(int(lengths.max()), call.settings["capacity"])
    job[places_of(KERNEL)["parts"]] = parts_for(longest)


def call(result: View, queries: View, keys: View, values: View, counts: View, **given: Any) -> Call:
    """On [token, shared head, which of its heads, size]."""
    (tokens, heads, size), (capacity, shared, _) = result.shape, keys.shape[-3:]
    group = heads // shared

    def in_groups(view: View) -> View:
        token, head, step = view.strides
        strides = token, head * group, head, step
        return view._replace(shape=(tokens, shared, group, size), strides=strides)

    def first_position(view: View) -> View:
        *token, _, head, _ = view.strides
        strides = *token, head, 0, view.dtype.itemsize
        return view._replace(shape=(*view.shape[:-3], shared, 1, size), strides=strides)

    operands = in_groups(queries), *map(first_position, (keys, values)), counts.down_first_axis(4)
    settings = {"extra": 1, "capacity": capacity, "stride": keys.strides[-3], "parts": ON_DEVICE}
    settings |= {"shared": shared, "group": group}
    return Call(KERNEL, in_groups(result), operands, settings | {"factor": size**-0.5} | given)


def decode_call(result: View, *operands: View, sink: bool, reuses_binary: bool) -> Call:
    """Compiled afresh, it tiles for a full cache."""
    parts = ON_DEVICE if sink else None if reuses_binary else parts_for(operands[1].shape[1])
    return call(result, *operands, extra=0, parts=parts)


OPS = [Op("attention", reference, call), Op("decode_attention", decode_reference, decode_call)]
