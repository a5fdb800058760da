"""A slow, plain model of upstream's kernel for one row, and wrong ways to skip its counts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16, BITS_TYPES, FLOAT16
from companion.kernels.arguments import choose

COMBINE = {
    "sum": np.add,
    "mean": np.add,
    "prod": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}
Scatter = Callable[..., np.ndarray]


def needs_counts(reduce: str, include_self: bool) -> bool:
    return reduce == "mean" or (reduce != "replace" and not include_self)


def _model(
    counted: Callable[[str, bool], bool] = needs_counts,
    widened: Callable[[np.dtype, bool], bool] = lambda dtype, counted: True,
    has_16_bit_path: bool = True,
) -> Scatter:
    def scatter(
        row: Any, index: Any, src: Any, reduce: str, include_self: bool = True
    ) -> np.ndarray:
        """A new row. A list is taken as float32, and `src` is given the row's type."""
        combine = choose("reduce", reduce, COMBINE | {"replace": lambda old, new: new})
        row = row if isinstance(row, np.ndarray) else np.array(row, np.float32)
        keeps_counts, totals = counted(reduce, include_self), row.copy()
        if row.dtype in BITS_TYPES:
            if widened(row.dtype, keeps_counts):
                totals = row.astype(np.float32)
            elif not has_16_bit_path and reduce != "replace":
                return totals
        counts = np.zeros(len(row), int)
        for cell, value in zip(index, np.asarray(src).astype(row.dtype), strict=True):
            if not 0 <= cell < len(row):
                raise IndexError(f"index holds {cell}, and the cells are 0 to {len(row) - 1}")
            is_first = keeps_counts and not include_self and not counts[cell]
            totals[cell] = value if is_first else combine(totals[cell], totals.dtype.type(value))
            counts[cell] += keeps_counts
        if reduce == "mean":
            totals = totals / np.maximum(counts + include_self, 1)
        return totals.astype(row.dtype)

    return scatter


right = _model()
never_counts = _model(counted=lambda reduce, include_self: False)
drops_updates = _model(widened=lambda dtype, counted: counted, has_16_bit_path=False)
rounds_each_step = _model(widened=lambda dtype, counted: counted)

# Each wrong version's fault, and a hint towards it that stops short of the answer.
SUSPECTS = {
    drops_updates: (
        "drops 16-bit updates",
        "is right in float32. Try a type that the kernel must widen, in a case with no counts.",
    ),
    rounds_each_step: (
        "rounds 16-bit floats at each step",
        "does its 16-bit sums in 16 bits. Small whole numbers are exact there: when is 1 too "
        "little to change a total?",
    ),
    _model(widened=lambda dtype, counted: counted or dtype != BFLOAT16): (
        "widens float16 but not bfloat16",
        "was mended for one 16-bit type only. bfloat16 stops counting in ones at 256. "
        "The right answer must fit the type too: in bfloat16, 2050 is 2048.",
    ),
    _model(widened=lambda dtype, counted: counted or dtype != FLOAT16): (
        "widens bfloat16 but not float16",
        "was mended for one 16-bit type only. float16 stops counting in ones at 2048.",
    ),
    _model(counted=lambda reduce, include_self: not include_self): (
        "has no counts for a mean that includes self",
        "keeps counts only when self is left out. Which other mode in your table needs them?",
    ),
    _model(counted=lambda reduce, include_self: reduce == "mean"): (
        "has no counts to leave self out",
        "keeps counts only for a mean. Try the other reason for them, on a cell whose own value "
        "would change the result.",
    ),
}
