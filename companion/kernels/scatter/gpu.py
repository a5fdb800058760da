"""Choosing among the GPU scatters, and launching them."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from companion.hardware.device import DeviceView, dense_strides
from companion.hardware.queue import Queue
from companion.kernels.combining import MEAN, REPLACE, SUM
from companion.kernels.layout import restride, three_axis_views
from companion.kernels.scatter import crowding, gpu_global, gpu_passes, gpu_shared, rules
from companion.kernels.scatter.gpu_cells import Rule, Scratch
from companion.kernels.scatter.gpu_layout import PER_THREAD, THREADS, Shape, Strided
from companion.kernels.scatter.gpu_staged import (
    LOAD,
    RESET,
    STORE,
    UPDATE,
    SlotSteps,
    staged_kernel,
)
from companion.kernels.scatter.plan import WIDE, Plan

GRID_LIMIT = 65_535  # blocks along y and z
SCRATCH_CELLS = 1 << 23  # rows go through the scratch in batches of this size, or one at a time
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FEWEST_BLOCKS, FEWEST_CELLS = 64, 256  # for shared memory; fewer would leave the GPU idle


def _strided(view: DeviceView) -> Strided:
    return Strided(*view.flat(), *view.steps)


def _batches(views: tuple[DeviceView, ...], rows: int, lanes: int) -> Iterator[list[DeviceView]]:
    outer, _, all_lanes = views[0].shape
    for top, left in itertools.product(range(0, outer, rows), range(0, all_lanes, lanes)):
        yield [view[top : top + rows, :, left : left + lanes] for view in views]


def prefers_shared(target: DeviceView, updates: int, chunk: int, visits_every_cell: bool) -> bool:
    """Whether rows in shared memory beat global atomics."""
    outer, width, lanes = target.shape
    chunks = -(-width // chunk)
    fills_the_gpu = (
        lanes == 1 and outer * chunks >= FEWEST_BLOCKS and width + updates >= FEWEST_CELLS
    )
    rescans_little = (chunks - 1) * updates <= width + 2 * updates
    return fills_the_gpu and rescans_little and (visits_every_cell or WIDE * updates >= width)


class Gpu:
    makes_the_host_wait = True  # to read a result

    def __init__(self, queue: Queue) -> None:
        self.queue, self.empty, self.read = queue, queue.empty, queue.read
        self._scratch: dict[str, DeviceView] = {}

    def _walk(self, kernel: Any, shape: tuple[int, ...], *args: Any) -> None:
        outer, places, lanes = shape
        across = min(THREADS, 1 << (lanes - 1).bit_length())
        down = THREADS // across
        blocks = -(-places // (down * PER_THREAD)), outer, -(-lanes // across)
        self.queue.launch(kernel, blocks, (across, down), Shape(outer, places, lanes), *args)

    def _walkable(self, *views: DeviceView) -> Iterator[list[DeviceView]]:
        """Same-shaped arrays in pieces that fit a grid, whichever way is quickest to walk."""
        axis = max(range(views[0].ndim), key=views[0].shape.__getitem__)
        for piece in three_axis_views(axis, *views):
            yield from _batches(piece, GRID_LIMIT, GRID_LIMIT * THREADS)

    def copy(self, source: DeviceView, target: DeviceView) -> None:
        for to, origin in self._walkable(target, source):
            self._walk(gpu_passes.copy, to.shape, _strided(origin), _strided(to))

    def survey(self, checked: DeviceView, sampled: DeviceView | None, dim: int, width: int) -> int:
        """Both passes answer in one flag, so the host waits once."""
        flag = self.queue.new_flag()
        for (piece,) in self._walkable(checked):
            self._walk(gpu_passes.flag_outside, piece.shape, _strided(piece), width, flag.flat()[0])
        if sampled is not None:
            self._sample(sampled, dim, flag)
        return self.queue.read_flag(flag)

    def _sample(self, index: DeviceView, dim: int, flag: DeviceView) -> None:
        runs = index.shape[dim] // crowding.RUN
        buckets = 8 * runs + 1  # so many that cells which share one seldom pass for a crowd
        for piece in three_axis_views(dim, index):
            for (rows,) in _batches(piece, GRID_LIMIT, GRID_LIMIT * THREADS):
                outer, _, lanes = rows.shape
                tallies = self.queue.zeroed(self.empty((outer, buckets, lanes), INT32))
                args = _strided(rows), _strided(tallies), buckets, flag.flat()[0]
                self._walk(gpu_passes.flag_crowd, (outer, runs, lanes), *args)

    def scatter(
        self, source: DeviceView, target: DeviceView, dim: int, index: DeviceView, src: DeviceView,
        reduction: int, include_self: bool, plan: Plan,
    ) -> bool:  # fmt: skip
        """Gives False: to learn whether it skipped an update would mean waiting for the GPU."""
        total_type = rules.total_type(target.dtype, plan.in_float64)
        is_integer_mean = reduction == MEAN and total_type.kind != "f"
        rule = Rule(reduction, bool(include_self), bool(plan.counted), is_integer_mean)
        identity = rules.identity(reduction, target.dtype, plan.in_float64)
        has_rows_without_updates = target.size // target.shape[dim] > index.size // index.shape[dim]
        if source is not target and has_rows_without_updates:
            self.copy(source, target)
            source = target
        staged = plan.widened or reduction in (MEAN, REPLACE) or target.itemsize < 4
        visits_every_cell = source is not target or (plan.whole_row and plan.widened)
        chunk = gpu_shared.CHUNK_BYTES // total_type.itemsize
        for to, origin, cells, values in three_axis_views(dim, target, source, index, src):
            if prefers_shared(to, cells.shape[1], chunk, visits_every_cell):
                self._in_shared((to, origin, cells, values), rule, identity, chunk)
                continue
            if source is not target:
                self.copy(origin, to)
            if staged:
                by_cell = plan.whole_row or WIDE * cells.shape[1] >= to.shape[1]
                self._staged((to, cells, values), rule, identity, by_cell)
            else:
                self._direct((to, cells, values), rule, identity)
        return False

    def _in_shared(self, views: tuple, rule: Rule, identity: Any, chunk: int) -> None:
        extra_bytes = 4 * (rule.counted or rule.reduction == REPLACE) + 8 * rule.is_integer_mean
        aligned = all(view.runs_in_fours(1) and view.shape[1] % 4 == 0 for view in views)
        for to, origin, cells, values in _batches(views, GRID_LIMIT, 1):
            rows, width, _ = to.shape
            self.queue.launch(
                gpu_shared.chunk_kernel(rule, aligned, identity.itemsize),
                (-(-width // chunk), rows), gpu_shared.THREADS,
                _strided(origin), _strided(to), width, _strided(cells), _strided(values),
                cells.shape[1], identity,
                shared_bytes=gpu_shared.CHUNK_BYTES + chunk * extra_bytes,
            )  # fmt: skip

    def _scratch_for(
        self, name: str, like: DeviceView, dtype: np.dtype, needed: bool
    ) -> DeviceView:
        """One allocation serves every batch, because the first is the largest."""
        shape = like.shape if needed else (0, 0, 0)
        if name not in self._scratch:
            self._scratch[name] = self.empty(shape, dtype)
        return restride(self._scratch[name], shape, dense_strides(shape, dtype.itemsize))

    def _batches_for(self, views: tuple, has_scratch: bool) -> Iterator[list[DeviceView]]:
        _, width, lanes = views[0].shape
        most_rows = max(1, SCRATCH_CELLS // width) if has_scratch else GRID_LIMIT * lanes
        lanes = min(lanes, most_rows, GRID_LIMIT * THREADS)
        return _batches(views, min(GRID_LIMIT, most_rows // lanes), lanes)

    def _direct(self, views: tuple, rule: Rule, identity: Any) -> None:
        reduction, counted = rule.reduction, rule.counted
        for to, cells, values in self._batches_for(views, counted):
            counts = self._scratch_for("counts", to, INT32, counted)
            if counted:
                self.queue.zeroed(counts)
            operands = _strided(to), to.shape[1], _strided(cells)
            if not rule.include_self:
                self._walk(gpu_global.reset_directly, cells.shape, *operands, identity)
            outer, updates, lanes = cells.shape
            adds_rows = (
                (reduction, counted, to.dtype, cells.steps[2], lanes % 4)
                == (SUM, False, np.float32, 0, 0)
                and to.runs_in_fours(2)
                and values.runs_in_fours(2)
            )
            if adds_rows:
                self._walk(
                    gpu_global.add_rows, (outer, updates, lanes // 4), *operands, _strided(values)
                )
            else:
                args = *operands, _strided(values), reduction, _strided(counts)
                self._walk(gpu_global.update_directly, cells.shape, *args)

    def _staged(self, views: tuple, rule: Rule, identity: Any, by_cell: bool) -> None:
        uses_counts = rule.counted or rule.reduction == REPLACE
        stages = (LOAD, UPDATE, STORE) if rule.include_self else (LOAD, RESET, UPDATE, STORE)
        for to, cells, values in self._batches_for(views, True):
            totals = self._scratch_for("totals", to, identity.dtype, True)
            counts = self._scratch_for("counts", to, INT32, uses_counts)
            highs = self._scratch_for("highs", to, INT64, rule.is_integer_mean)
            scratch = Scratch(totals.flat()[0], counts.flat()[0], highs.flat()[0])
            args = (
                _strided(to), to.shape[1], _strided(cells), _strided(values),
                scratch, SlotSteps(*totals.steps), identity,
            )  # fmt: skip
            for stage in stages:
                over_cells = by_cell and stage in (LOAD, STORE)
                shape = to.shape if over_cells else cells.shape
                self._walk(staged_kernel(stage, rule), shape, over_cells, *args)
