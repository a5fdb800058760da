"""Choosing CPU kernels for a reduction's strides, and cutting a long reduction into parts.

Parts keep the rounding error small on any axis, and give threads something to share. There is at
most one partial result for every thirty values.
"""

from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np

from companion.hardware.floats import bits_type
from companion.hardware.jobs import JobKernel
from companion.hardware.octet import LANES
from companion.kernels.reduce import cpu_kernels
from companion.kernels.reduce.cpu_kernels import BATCH, JOB, MOST_OFFSETS, PANEL
from companion.kernels.reduce.parts import InParts
from companion.kernels.reduce.plan import ceil_div
from companion.kernels.reduce.problem import SINGLE, Axis, Problem, distance, offsets_of, size_of

VALUES_PER_THREAD = 1 << 17  # about 20 µs of work
NARROW, WIDE = 64, 256  # a narrower row is viewed as part of one this wide
SHORTEST_PART = 64
STRIDED_PANEL = 256  # outputs that are far apart take a cache line each


def reduce(op: int, x: np.ndarray, axes: tuple[int, ...], out: np.ndarray) -> None:
    layouts = (Buffer(place, a.shape, a.strides, a.dtype) for place, a in enumerate((x, out)))
    recipe = _recipe(op, axes, *layouts)
    arrays = [x, out, *(np.empty(buffer.shape, buffer.dtype) for buffer in recipe.scratch)]
    addresses = [array.ctypes.data for array in arrays]
    for kernel, template, source, target, tasks, threads in recipe.launches:
        job = template.copy()
        job[0] += addresses[source]
        job[1] += addresses[target]
        kernel.run(job, tasks, threads)


class Buffer(NamedTuple):
    """An array without its address: x, out, and then each scratch array."""

    place: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


class Recipe:
    """The launches for one layout. Working them out takes longer than a small reduction does."""

    def __init__(self, op: int, axes: tuple[int, ...], x: Buffer, out: Buffer) -> None:
        self.scratch: list[Buffer] = []
        self.launches: list[tuple[JobKernel, np.ndarray, int, int, int, int]] = []
        self._in_parts = InParts(self._empty, self._solve)
        self._solve(Problem.of(op, x, axes, out))

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Buffer:
        self.scratch.append(Buffer(2 + len(self.scratch), shape, (dtype.itemsize,), dtype))
        return self.scratch[-1]

    def _solve(self, problem: Problem) -> None:
        problem = problem.in_memory_order()
        lanes, inner = problem.innermost
        is_dense = inner.stride == problem.x.dtype.itemsize
        if is_dense and inner.length < LANES and lanes.stride == inner.length * inner.stride:
            self._across_rows(problem, inner.length)
        elif distance(inner) <= distance(lanes) and inner.length >= LANES:
            self._along_rows(problem)
        else:
            self._across_rows(problem, 1)

    def _along_rows(self, problem: Problem) -> None:
        *outer, run = problem.reduced
        is_lone = problem.outputs < 4 and not outer  # the kernel works on four rows at once
        if run.length > (16 if is_lone else MOST_OFFSETS) * BATCH:
            most = min(MOST_OFFSETS * BATCH, run.length // 4)
            self._in_parts.cut(problem, len(outer), most)
        elif not self._cut_to_fit(problem, outer, MOST_OFFSETS // ceil_div(run.length, BATCH)):
            is_dense = run.stride == problem.x.dtype.itemsize
            kernel = cpu_kernels.along_rows(*_types(problem), is_dense)
            self._launch(kernel, problem, problem.kept, outer, run, PANEL)

    def _across_rows(self, problem: Problem, run: int) -> None:
        """Each output has `run` values side by side, at each position along the `outer` axes."""
        kept, outer = problem.kept, problem.reduced[: -1 if run > 1 else None]
        lanes, _ = problem.innermost
        if outer and lanes.length < NARROW and outer[-1].stride == lanes.length * lanes.stride:
            copies = min(WIDE // lanes.length, outer[-1].length // SHORTEST_PART)
            if copies > 1:
                return self._in_parts.interleave(problem, len(outer) - 1, copies)
        longer = [place for place, axis in enumerate(kept) if axis.length >= LANES]
        if longer:  # the closest axis that can fill a vector
            lanes = kept[longer[-1]]
            kept = [*kept[: longer[-1]], *kept[longer[-1] + 1 :], lanes]
        if lanes.stride != run * problem.x.dtype.itemsize:
            run, outer = 0, problem.reduced
        if self._cut_to_fit(problem, outer, MOST_OFFSETS):
            return
        if run > 1 and not outer and lanes.out_stride == problem.out.dtype.itemsize:
            kernel, panel = cpu_kernels.short_rows(*_types(problem), run), lanes.length
        else:
            kernel = cpu_kernels.across_rows(*_types(problem), run)
            panel = PANEL if run else STRIDED_PANEL
        self._launch(kernel, problem, kept, outer, SINGLE, panel)

    def _cut_to_fit(self, problem: Problem, outer: list[Axis], room: int) -> bool:
        """If the first reduced axes, `outer`, have over `room` positions, solve it in parts."""
        for place in reversed(range(len(outer))):
            if outer[place].length > room:
                self._in_parts.cut(problem, place, room)
                return True
            room //= max(outer[place].length, 1)
        return False

    def _launch(
        self, kernel: JobKernel, problem: Problem,
        kept: list[Axis], outer: list[Axis], run: Axis, panel: int,
    ) -> None:  # fmt: skip
        *others, lanes = kept or [SINGLE]
        shares = problem.outputs * problem.length // VALUES_PER_THREAD
        threads = min(shares, numba.config.NUMBA_NUM_THREADS)
        if threads > 1:  # several tasks for each, so that they finish together
            even = ceil_div(lanes.length, ceil_div(4 * threads, size_of(others)))
            panel = min(panel, max(even, 4 if run.length > 1 else NARROW))
        offsets, job = offsets_of(outer), np.zeros(1, JOB)
        starts, counts = (problem.start, problem.out_start), (len(offsets), len(others))
        job[0] = *starts, problem.divisor, *lanes, panel, run.length, run.stride, *counts, 0, 0
        job["offsets"][0, : len(offsets)] = offsets
        for place, axis in enumerate(reversed(others)):
            job["outer"][0, place] = axis
        tasks = size_of(others) * ceil_div(lanes.length, panel)
        buffers = problem.x.place, problem.out.place
        self.launches.append((kernel, job.view(np.intp), *buffers, tasks, threads))


_recipe = lru_cache(256)(Recipe)


def _types(problem: Problem) -> tuple[int, np.dtype, np.dtype, np.dtype]:
    return problem.op, bits_type(problem.x.dtype), problem.total, bits_type(problem.out.dtype)
