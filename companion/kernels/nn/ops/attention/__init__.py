"""Attention: each query takes a mean of the values, weighted by the softmax of its scores.

No kernel holds more than a span of scores. Each keeps the largest so far, and when a larger one
comes it scales down what it has summed. The kernels are long, so each has a file beside this one:
`cpu_blocked` and `gpu_tiled` for many queries, and `cpu_split` and `gpu_split` for few.
"""

from typing import Any

import numpy as np

from companion.hardware.limits import WARP
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, OwnLaunch, View
from companion.kernels.nn.jobs import Address, Operand, places_of
from companion.kernels.nn.ops.attention import cpu_blocked, cpu_split
from companion.kernels.nn.ops.attention.tiling import (
    ENOUGH_BLOCKS,
    MOST_PARTS,
    MOST_SPLITS,
    ON_DEVICE,
    THREADS,
    TILINGS,
    parts_for,
    splits_for,
)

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


def has_many_queries(tokens: int, group: int) -> bool:
    """If so, the cost is arithmetic, and tiles pay. Otherwise it is reading the keys and values."""
    return tokens > 1 and tokens * group >= FEWEST_TO_BLOCK


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    (sequences, tokens, shared, group, size), keys = call.result.shape, call.operands[1]
    cost = 2 * layout.rows * call.settings["capacity"] * size * keys.dtype.itemsize
    if has_many_queries(tokens, group):
        tiles = sequences * shared * -(-tokens * group // cpu_blocked.QUERIES)
        return [OnCpu(cpu_blocked.kernel_for(keys.dtype), tiles, cost // 4)]
    if layout.rows >= ENOUGH_HEADS:
        return [OnCpu(cpu_split.whole_heads(keys.dtype), layout.rows, cost)]
    parts = MOST_PARTS * layout.rows
    scratch_bytes = 4 * parts * (size + 2)
    return [
        OnCpu(cpu_split.parts_of_heads(keys.dtype), parts, cost, scratch_bytes=scratch_bytes),
        OnCpu(cpu_split.join_parts, layout.rows, scratch_bytes // 4),
    ]


def _in_chunks(view: View) -> bool:
    """Whether 16-byte accesses divide its rows. Buffers are aligned."""
    *outer, _ = view.strides_as(view.shape)
    return not any(n % 16 for n in (view.offset, *outer, view.shape[-1] * view.dtype.itemsize))


def _stored_in_chunks(call: Call) -> str | None:
    """The type of the keys and values, if 16-byte accesses divide them."""
    _, keys, values, _ = call.operands
    is_aligned = call.settings["stride"] % 16 == 0 and _in_chunks(keys) and _in_chunks(values)
    return keys.dtype.name if is_aligned else None


def _in_parts(stored: str | None) -> Any:
    from companion.kernels.nn.ops.attention import gpu_split

    return gpu_split.kernel_for(stored)


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    """Until the tiling is known, it might need a block for each head."""
    blocks = -(-layout.rows * (call.settings["parts"] or MOST_PARTS) // MOST_PARTS)
    blocks = min(blocks * call.settings["splits"], MOST_BLOCKS)
    return OnGpu(_in_parts(_stored_in_chunks(call)), blocks, THREADS)


def _on_tensor_cores(call: Call, layout: Layout) -> OwnLaunch | None:
    from companion.kernels.nn.ops.attention import gpu_tiled

    (sequences, tokens, shared, group, size), (queries, keys, *_) = call.result.shape, call.operands
    is_aligned = _stored_in_chunks(call) and _in_chunks(queries) and _in_chunks(call.result)
    if not (has_many_queries(tokens, group) and is_aligned and gpu_tiled.can_run()):
        return None
    width = max(64, 1 << (size - 1).bit_length())
    tiling = TILINGS[keys.dtype.itemsize, width]
    return OwnLaunch(
        gpu_tiled.kernel_for(queries.dtype.name, keys.dtype.name, width, tiling),
        sequences * shared * -(-tokens * group // tiling.queries),
        tiling.warps * WARP,
        tiling.blocks_per_sm,
        gpu_tiled.shared_bytes(tiling, width * keys.dtype.itemsize),
    )


KERNEL = Kernel(
    {
        **dict.fromkeys(["queries", "keys", "values", "counts"], Operand),
        "is_listed": int,  # or else, on a GPU, each count's address is the count
        "extra": int,  # which turns a count into a length: 1 for a position, 0 for a length
        "capacity": int,  # the positions that keys and values have
        "stride": int,  # the bytes from one position to the next
        "factor": float,  # for each score
        "tokens": int,  # of each sequence
        "shared": int,  # heads of keys
        "group": int,  # heads of queries for each of those
        "parts": int,  # the tiling: a count, ON_DEVICE, or None for the host to find at each launch
        "splits": int,  # the most blocks of a GPU that may share one head's keys
        "scratch": Address,
    },
    _cpu_passes,
    _gpu_launch,
    walks=[(formulas.copy, 4)],
    walked_on_gpu=lambda: [_in_parts("float32")],
    alone_on_gpu=_on_tensor_cores,
)


def is_split(call: Call) -> bool:
    """If so, a GPU needs SPLIT_BYTES at `scratch`. They start as zeros; calls may share them."""
    return call.kernel is KERNEL and call.settings["splits"] > 1


def is_tiled_by_host(call: Call) -> bool:
    return call.kernel is KERNEL and call.settings["parts"] is None


def tile_on_host(call: Call, job: np.ndarray, lengths: np.ndarray) -> None:
    longest = min(int(lengths.max()), call.settings["capacity"])
    job[places_of(KERNEL)["parts"]] = parts_for(longest)


def of_sequences(
    result: View, queries: View, keys: View, values: View, counts: View, **given: Any
) -> Call:
    """`counts` is [sequence, token], and the others are [sequence, token or position, head, size].

    The call is on [sequence, token, shared head, which of its heads, size].
    """
    (sequences, tokens, heads, size), (_, capacity, shared, _) = result.shape, keys.shape
    group = heads // shared

    def in_groups(view: View) -> View:
        *outer, head, step = view.strides
        strides = *outer, head * group, head, step
        return view._replace(shape=(sequences, tokens, shared, group, size), strides=strides)

    def first_position(view: View) -> View:
        sequence, _, head, _ = view.strides
        strides = sequence, 0, head, 0, view.dtype.itemsize
        return view._replace(shape=(sequences, 1, shared, 1, size), strides=strides)

    counts = counts._replace(shape=(*counts.shape, 1, 1, 1), strides=(*counts.strides, 0, 0, 0))
    operands = in_groups(queries), first_position(keys), first_position(values), counts
    most_splits = min(ENOUGH_BLOCKS // max(sequences * tokens * heads, 1), MOST_SPLITS)
    settings = {"is_listed": 1, "extra": 1, "capacity": capacity, "stride": keys.strides[1]}
    settings |= {"tokens": tokens, "shared": shared, "group": group, "parts": ON_DEVICE}
    settings |= {"splits": splits_for(capacity, most_splits)}
    return Call(KERNEL, in_groups(result), operands, settings | {"factor": size**-0.5} | given)


def _with_axis(view: View, axis: int) -> View:
    shape, strides = view.shape, view.strides
    return view._replace(
        shape=(*shape[:axis], 1, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:])
    )


def call(*views: View) -> Call:
    return of_sequences(*(_with_axis(view, 0) for view in views))


def decode_call(
    result: View, queries: View, keys: View, values: View, lengths: View, *, sink: bool,
    reuses_binary: bool,
) -> Call:  # fmt: skip
    """Compiled afresh, it tiles for a full cache."""
    parts = ON_DEVICE if sink else None if reuses_binary else parts_for(keys.shape[1])
    result, queries, lengths = (_with_axis(view, 1) for view in (result, queries, lengths))
    return of_sequences(result, queries, keys, values, lengths, extra=0, parts=parts)


OPS = [Op("attention", reference, call), Op("decode_attention", decode_reference, decode_call)]
