"""Attention, with the layout and the meaning of PyTorch's `scaled_dot_product_attention`.

The kernels are those of the graph's op, in `nn/ops/attention`.
"""

import math
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.hardware.plans import planned
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.attention import cpu
from companion.kernels.nn.ops.attention.tiling import MOST_HEAD_SIZE

TYPES = np.dtype(np.float32), FLOAT16, BFLOAT16
MOST_KEYS = 2**30
LARGEST_SCALE = 1e38  # the kernels hold it as a float32, times log2(e)


def _check_shapes(q: tuple, k: tuple, v: tuple) -> None:
    if len(q) < 2 or not 0 < q[-1] <= MOST_HEAD_SIZE:
        raise ValueError(
            f"q has shape {q}; it must be (..., heads, length, width), with a width of 1 to "
            f"{MOST_HEAD_SIZE}"
        )
    if len(k) != len(q) or k[:-3] != q[:-3] or k[-1] != q[-1]:
        sides = [*map(str, q[:-3]), *["heads"] * (len(q) > 2), "length", str(q[-1])]
        raise ValueError(f"k has shape {k}; to match q, {q}, it must be ({', '.join(sides)})")
    if len(q) > 2 and (q[-3] % k[-3] if k[-3] else q[-3]):
        raise ValueError(f"k has {k[-3]} heads; that must divide the {q[-3]} heads of q")
    if v != k:
        raise ValueError(f"v has shape {v}; it must be that of k, {k}")
    if k[-2] > MOST_KEYS:
        raise ValueError(f"k has a length of {k[-2]:,}; it must be at most {MOST_KEYS:,}")


def _as_scale(scale: Any, width: int) -> float:
    if scale is None:
        return 1 / math.sqrt(width)
    if not abs(factor := arguments.as_real("scale", scale)) <= LARGEST_SCALE:
        raise ValueError(f"scale is {factor}; it must be a finite float32")
    return factor


def _as_floats(name: str, value: Any, previewed: Array) -> Array:
    array = arguments.in_full(name, value, previewed)
    if isinstance(value, arguments.SEQUENCES) and array.dtype.kind in "biuf":
        return array.astype(np.float32)
    if array.dtype not in TYPES:
        arguments.refuse_type(name, array.dtype, "float32, float16 or bfloat16")
    return array


@planned
def attention(q: Any, k: Any, v: Any, *, causal: bool = False, scale: float | None = None) -> Any:
    """softmax(q @ k.mT * scale) @ v, for arrays of (..., heads, length, width).

    If `causal`, query i sees keys 0 to i. If k and v have fewer heads, each serves a group of
    neighbouring heads of q. `scale` is 1 / sqrt(width), unless it is given.
    """
    given = {"q": q, "k": k, "v": v}
    arrays = {name: arguments.preview(name, value) for name, value in given.items()}
    _check_shapes(*(array.shape for array in arrays.values()))
    if len({isinstance(array, np.ndarray) for array in arrays.values()}) > 1:
        arguments.refuse_mixed_devices(**arrays)
    causal, factor = arguments.as_flag("causal", causal), _as_scale(scale, arrays["q"].shape[-1])
    q, k, v = (_as_floats(name, given[name], arrays[name]) for name in given)
    for name, array in ("k", k), ("v", v):
        if array.dtype != q.dtype:
            arguments.refuse_type(name, array.dtype, f"{q.dtype}, as q is")
    if isinstance(q, np.ndarray):
        return cpu.attend(q, k, v, causal, factor)

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.attention import gpu

    with queue_for(q=q, k=k, v=v) as queue:
        out = empty_like(q, q.shape)
        if q.size:
            gpu.attend(queue, view_of(out), q, k, v, causal, factor)
    return out
