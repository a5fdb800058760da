"""Attention on NumPy arrays. The kernels take float32 queries, and give a float32 result."""

import numpy as np

from companion.kernels.attention.problem import call_for, can_be_read, job_for
from companion.kernels.nn.cpu import Passes
from companion.kernels.nn.ops.attention import has_many_queries


def _readable(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    is_usable = x.dtype == dtype and x.flags.aligned and can_be_read(x)
    return x if is_usable else np.array(x, dtype, order="C")


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool, factor: float) -> np.ndarray:
    dtype, wide, tokens = q.dtype, np.dtype(np.float32), q.shape[-2]
    if not q.size or not k.size:
        return np.zeros(q.shape, dtype)
    if causal:
        k, v = k[..., :tokens, :], v[..., :tokens, :]
    # Many queries would each widen the same keys again, so that is done once.
    stored = wide if has_many_queries(tokens, 1) else dtype
    q, k, v = _readable(q, wide), _readable(k, stored), _readable(v, stored)
    if k.strides[-2] != v.strides[-2]:  # the kernels step through both as one
        k, v = np.ascontiguousarray(k), np.ascontiguousarray(v)
    arrays, counts = (np.empty(q.shape, wide), q, k, v), np.arange(tokens, dtype=np.int64)
    call = call_for(arrays, (0, 0, 0, 0), causal, factor, counts.itemsize)
    Passes(call, job_for(call, [x.ctypes.data for x in (*arrays, counts)])).run()
    return arrays[0].astype(dtype, copy=False)
