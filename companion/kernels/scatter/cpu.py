"""Cutting a scatter into panels for the CPU, and sharing them among threads."""

from functools import cache
from typing import Any

import numba
import numpy as np

from companion.hardware.cpu import any_view
from companion.hardware.floats import arithmetic_type, as_bits
from companion.hardware.threads import run_on_threads
from companion.kernels.layout import three_axis_views
from companion.kernels.scatter import cpu_rows, rules
from companion.kernels.scatter.plan import MEAN, SPARSE, Plan

UPDATES_PER_THREAD = 30_000  # about 30 µs of work
MOST_LANES, FEWEST_LANES = 128, 32  # in a panel; threads that wrote fewer would share cache lines


@cache
def _variant(dtype: np.dtype, index_dtype: np.dtype, threaded: bool) -> Any:
    target = any_view(dtype, 3, readonly=False)
    views = target, any_view(index_dtype, 3), any_view(dtype, 3)
    options, total = numba.types.UniTuple(numba.intp, 7), arithmetic_type(target.dtype)
    kernel = cpu_rows.scatter_panels_threaded if threaded else cpu_rows.scatter_panels
    return kernel.compile((*views, options, total, numba.intp, numba.intp))


class Cpu:
    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def copy(self, source: np.ndarray, target: np.ndarray) -> None:
        np.copyto(target, source)

    def read(self, array: np.ndarray) -> np.ndarray:
        return array

    def any_outside(self, index: np.ndarray, width: int) -> bool:
        largest = index.view(f"u{index.itemsize}").max()  # unsigned, so a negative one is huge
        return int(largest) >= min(width, np.iinfo(index.dtype).max + 1)

    def scatter(
        self, source: np.ndarray, target: np.ndarray, dim: int, index: np.ndarray, src: np.ndarray,
        reduction: int, include_self: bool, plan: Plan,
    ) -> bool:  # fmt: skip
        """Gives whether it skipped an update."""
        if source is not target:
            self.copy(source, target)
        views = three_axis_views(dim, as_bits(target), index, as_bits(src))
        return (
            sum(_scatter(*view, target.dtype, reduction, include_self, plan) for view in views) > 0
        )


def _scatter(
    target: np.ndarray, index: np.ndarray, src: np.ndarray,
    dtype: np.dtype, reduction: int, include_self: bool, plan: Plan,
) -> int:  # fmt: skip
    (outer, width, lanes), updates = target.shape, index.shape[1]
    staged = plan.widened or reduction == MEAN
    compacts = staged and not plan.whole_row and SPARSE * updates < width
    if index.strides[2] == 0:
        index = index[:, :, :1]
    # Compacting numbers one lane's cells, so lanes with indices of their own go one by one.
    most_lanes = 1 if compacts and index.shape[2] > 1 else MOST_LANES
    is_float, identity = rules.total_type(dtype).kind == "f", rules.identity(reduction, dtype)
    skipped = 0

    def run(threads: int) -> None:
        nonlocal skipped
        share = lanes if outer >= threads else max(FEWEST_LANES, -(-lanes // threads))
        panel_lanes = min(lanes, share, most_lanes)
        panels = outer * -(-lanes // panel_lanes)
        flags = include_self, plan.counted, staged, compacts, is_float
        options = reduction, *map(int, flags), panel_lanes
        threads = min(threads, panels)
        kernel = _variant(target.dtype, index.dtype, threads > 1)
        bounds = (panels, threads) if threads > 1 else (0, panels)
        skipped = kernel(target, index, src, options, identity, *bounds)

    shares = src.size // UPDATES_PER_THREAD
    if shares < 2 or not run_on_threads(shares, run):
        run(1)
    return skipped
