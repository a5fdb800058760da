"""Cutting a scatter into panels for the CPU, and sharing them among threads.

A panel is whole rows, so one long row or a narrow graph gets one thread. So does NumPy's copy of
the input, which is nearly all of a wide scatter that is not in place.
"""

from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np

from companion.hardware.cpu import any_view, threaded
from companion.hardware.floats import as_bits
from companion.hardware.threads import run_on_threads
from companion.kernels.combining import MEAN
from companion.kernels.layout import three_axis_views
from companion.kernels.scatter import cpu_lanes, cpu_rows, crowding, rules
from companion.kernels.scatter.plan import WIDE, Plan

UPDATES_PER_THREAD = 30_000  # about 30 µs of work
# Threads that split narrower panels would fight over cache lines, and be slower than one thread.
PANEL_LANES = 128


def _on_threads(kernel: Any) -> Any:
    @threaded
    def share_out(
        target: Any, index: Any, src: Any, options: tuple, identity: Any, panels: int, threads: int
    ) -> int:
        skipped = 0
        for thread in numba.prange(threads):
            first, last = np.intp(thread) * panels, (np.intp(thread) + 1) * panels
            skipped += kernel(
                target, index, src, options, identity, first // threads, last // threads
            )
        return skipped

    return share_out


@cache
def _variant(
    kernel: Any, dtype: np.dtype, index_dtype: np.dtype, total: np.dtype, on_threads: bool
) -> Any:
    target = any_view(dtype, 3, readonly=False)
    views = target, any_view(index_dtype, 3), any_view(dtype, 3)
    options, identity = numba.types.UniTuple(numba.intp, 6), numba.from_dtype(total)
    kernel = _on_threads(kernel) if on_threads else kernel
    return kernel.compile((*views, options, identity, numba.intp, numba.intp))


@lru_cache(2)
def _sampled_places(updates: int) -> np.ndarray:
    """Kept, because working them out takes as long as reading the sample."""
    return crowding.sampled_place(np.arange(updates // crowding.RUN))


class Cpu:
    makes_the_host_wait = False  # to read a result

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def copy(self, source: np.ndarray, target: np.ndarray) -> None:
        np.copyto(target, source)

    def read(self, array: np.ndarray) -> np.ndarray:
        return array

    def survey(self, checked: Any, sampled: Any, dim: int, width: int) -> int:
        """Either view of the index may be None."""
        if checked is not None and self.any_outside(checked, width):
            return crowding.OUTSIDE
        is_crowded = sampled is not None and self.sample_has_crowd(sampled, dim)
        return crowding.CROWDED if is_crowded else crowding.NOTHING

    def any_outside(self, index: np.ndarray, width: int) -> bool:
        largest = index.view(f"u{index.itemsize}").max()  # unsigned, so a negative one is huge
        return int(largest) >= min(width, np.iinfo(index.dtype).max + 1)

    def sample_has_crowd(self, index: np.ndarray, dim: int) -> bool:
        places = _sampled_places(index.shape[dim])
        cells = np.sort(np.moveaxis(index, dim, -1)[..., places])  # so equal ones are side by side
        return bool((cells[..., crowding.CROWD - 1 :] == cells[..., : 1 - crowding.CROWD]).any())

    def scatter(
        self, source: np.ndarray, target: np.ndarray, dim: int, index: np.ndarray, src: np.ndarray,
        reduction: int, include_self: bool, plan: Plan,
    ) -> bool:  # fmt: skip
        """Gives whether it skipped an update."""
        if source is not target:
            self.copy(source, target)
        views = three_axis_views(dim, as_bits(target), index, as_bits(src))
        how = target.dtype, reduction, include_self, plan
        return sum(_scatter(to, at, values, *how) for to, at, values in views) > 0


def _scatter(
    target: np.ndarray, index: np.ndarray, src: np.ndarray,
    dtype: np.dtype, reduction: int, include_self: bool, plan: Plan,
) -> int:  # fmt: skip
    (outer, width, lanes), updates = target.shape, index.shape[1]
    staged = plan.widened or reduction == MEAN
    compacts = staged and not plan.whole_row and WIDE * updates < width
    identity = rules.identity(reduction, dtype, plan.in_float64)
    is_float, shares_index = identity.dtype.kind == "f", index.strides[2] == 0
    # Wide rows with their own indices, and exact integer means, go one by one.
    by_lanes = lanes > 1 and (shares_index or not compacts) and (is_float or not staged)
    if by_lanes and shares_index:
        index = index[:, :, :1]
    kernels = cpu_lanes if by_lanes else cpu_rows
    kernel = kernels.scatter_staged if staged else kernels.scatter_directly
    skipped = 0

    def run(threads: int) -> None:
        nonlocal skipped
        panel_lanes = min(lanes, PANEL_LANES) if by_lanes else 1
        panels = outer * -(-lanes // panel_lanes)
        options = (
            reduction,
            *map(int, (include_self, plan.counted, compacts, is_float)),
            panel_lanes,
        )
        threads = min(threads, panels)
        call = _variant(kernel, target.dtype, index.dtype, identity.dtype, threads > 1)
        bounds = (panels, threads) if threads > 1 else (0, panels)
        skipped = call(target, index, src, options, identity, *bounds)

    shares = src.size // UPDATES_PER_THREAD
    if shares < 2 or not run_on_threads(shares, run):
        run(1)
    return skipped
