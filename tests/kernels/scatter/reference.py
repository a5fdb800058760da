"""scatter_reduce in plain Python: exact integers, and float64 for the rest."""

import math
from collections import defaultdict

import numpy as np


def _reduce(values, reduce, is_integer):
    if reduce == "replace":
        return values[-1]
    if reduce in ("amax", "amin"):
        return (
            math.nan if any(x != x for x in values) else (max if reduce == "amax" else min)(values)
        )
    if reduce == "mean":
        return sum(values) // len(values) if is_integer else sum(values) / len(values)
    return sum(values) if reduce == "sum" else math.prod(values)


def reference(input, dim, index, src, reduce, include_self=True):
    """Updates whose index is out of range are skipped."""
    is_integer = input.dtype.kind in "iu"
    number = int if is_integer else float
    hits = defaultdict(list)
    for position in np.ndindex(index.shape):
        cell = list(position)
        cell[dim] = int(index[position])
        if 0 <= cell[dim] < input.shape[dim]:
            hits[tuple(cell)].append(number(src[position]))
    result = input.astype(np.int64 if is_integer else np.float64)
    for cell, values in hits.items():
        value = _reduce([number(input[cell])] * include_self + values, reduce, is_integer)
        result[cell] = (value + 2**63) % 2**64 - 2**63 if is_integer else value
    return result.astype(input.dtype) if is_integer else result
