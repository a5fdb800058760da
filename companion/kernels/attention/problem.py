"""From arrays in SDPA's layout to a call of the graph's op."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from companion.kernels.arguments import Array
from companion.kernels.nn import jobs
from companion.kernels.nn.calls import Call, Layout, View
from companion.kernels.nn.ops import attention
from companion.kernels.nn.ops.attention.tiling import ENOUGH_BLOCKS, MOST_PARTS, parts_for


def _sequence_stride(x: Array) -> int | None:
    """Of all the axes before the heads, as one. None if no one stride steps through them."""
    axes = [(n, stride) for n, stride in zip(x.shape[:-3], x.strides, strict=False) if n > 1]
    is_even = all(outer == n * inner for (_, outer), (n, inner) in pairwise(axes))
    return (axes[-1][1] if axes else 0) if is_even else None


def can_be_read(x: Array) -> bool:
    """Where it lies. Any other view must be copied first."""
    return _sequence_stride(x) is not None and (x.shape[-1] == 1 or x.strides[-1] == x.itemsize)


def _as_view(x: Array, offset: int) -> View:
    heads, length, width = [1, *x.shape][-3:]
    head_stride, stride, _ = [0, *x.strides][-3:]
    shape = math.prod(x.shape[:-3]), length, heads, width
    return View(
        0, offset, shape, (_sequence_stride(x) or 0, stride, head_stride, x.itemsize), x.dtype
    )


def call_for(
    arrays: Sequence[Array], offsets: Sequence[int], causal: bool, factor: float, count_bytes: int
) -> Call:
    """`arrays` has the result, q, k and v. The counts are 0, 1, 2, ..., `count_bytes` apart.

    If it is causal, they are the tokens' positions. Otherwise all take the first, plus every key.
    """
    result, q, k, v = map(_as_view, arrays, offsets)
    (sequences, tokens, heads, _), keys = q.shape, k.shape[1]
    counts = View(0, 0, (sequences, tokens), (0, count_bytes * causal), np.dtype(np.int64))
    keys = min(keys, tokens) if causal else keys
    k, v = (x._replace(shape=(sequences, keys, *x.shape[2:])) for x in (k, v))
    # With heads enough for every warp of a GPU, cutting their keys into parts gains nothing.
    is_crowded = sequences * tokens * heads >= MOST_PARTS * ENOUGH_BLOCKS
    parts, extra = 1 if is_crowded else parts_for(keys), 1 if causal else keys
    return attention.of_sequences(result, q, k, v, counts, factor=factor, parts=parts, extra=extra)


def job_for(call: Call, addresses: Sequence[int]) -> np.ndarray:
    """With those addresses for its result and its operands."""
    words, places = jobs.pack(call, Layout.of(call))
    job = np.array(words, np.int64)
    job[places] = addresses
    return job
