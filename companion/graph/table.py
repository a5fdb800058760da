"""A program's jobs, in one table, and the launches that read them."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.kernels.arguments import Array
from companion.kernels.gemm import gemm
from companion.kernels.nn import calls
from companion.kernels.nn.calls import Call, View
from companion.kernels.nn.tiling import parts_for


class Launch(NamedTuple):
    calls: list[Call]  # one, unless it is a super kernel
    is_super: bool


def _as_matrix(view: View) -> View:
    """Any axes beyond two are dense, or have length 1."""
    *outer, width = view.shape
    row_strides = (stride for side, stride in zip(outer, view.strides, strict=False) if side > 1)
    return view._replace(
        shape=(int(np.prod(outer)), width), strides=([0, *row_strides][-1], view.strides[-1])
    )


class JobTable:
    """Making one compiles its kernels. After `point_at`, it can be launched any number of times."""

    def __init__(self, device: Any, launches: Sequence[Launch]) -> None:
        self.device = device
        work = [call for launch in launches for call in launch.calls]
        encoded = [[] if call.family == calls.GEMM else calls.encode(call) for call in work]
        self.fields = np.fromiter(itertools.chain(*encoded), np.int64)
        spans = [*itertools.pairwise(itertools.accumulate(map(len, encoded), initial=0))]
        places: list[int] = []
        buffers: list[int] = []
        for call, (start, stop) in zip(work, spans, strict=True):
            places += range(start + calls.VIEWS, stop, calls.VIEW_FIELDS)
            buffers += [view.buffer for view in (call.result, *call.operands) if stop > start]
        self._places, self._buffers = np.array(places, int), np.array(buffers, int)
        self._offsets = self.fields[self._places]
        remaining = iter(spans)
        self.steps = [self._step(each, [next(remaining) for _ in each.calls]) for each in launches]
        # A GPU's super kernels read their jobs from a copy of the table in its own memory.
        is_copied = device.name == "gpu" and any(launch.is_super for launch in launches)
        self.copy_bytes = self.fields.nbytes * is_copied

    def point_at(self, queue: Any, addresses: np.ndarray, copy_address: int) -> None:
        """`addresses` has the start of each buffer."""
        self._addresses, self._copy_address = addresses, copy_address
        self.fields.put(self._places, self._offsets + addresses[self._buffers])
        if self.copy_bytes:
            queue.write(self.fields, copy_address)

    def launch_all(self, queue: Any) -> None:
        for step in self.steps:
            step(queue)

    def array_of(self, queue: Any, view: View) -> Array:
        return self.device.array_at(queue, int(self._addresses[view.buffer]) + view.offset, view)

    def _step(self, launch: Launch, spans: list[tuple[int, int]]) -> Callable[[Any], None]:
        call, jobs = launch.calls[0], [self.fields[start:stop] for start, stop in spans]
        if launch.is_super:
            run, offset = self.device.prepare_super(launch.calls, jobs), 8 * spans[0][0]
            return lambda queue: run(queue, self._copy_address + offset)
        if call.family == calls.GEMM:
            return partial(self._multiply, [*map(_as_matrix, (*call.operands, call.result))])
        run = self.device.prepare(call, jobs[0])
        return partial(self._tile_on_host, call, jobs[0], run) if call.tiling is None else run

    def _multiply(self, matrices: list[View], queue: Any) -> None:
        gemm(*(self.array_of(queue, view) for view in matrices))

    def _tile_on_host(self, call: Call, job: np.ndarray, run: Callable, queue: Any) -> None:
        """On a GPU the read waits for every earlier launch, and the GPU then waits for us."""
        lengths = self.device.read(queue, self.array_of(queue, call.operands[-1]))
        job[calls.TILING] = parts_for(min(int(lengths.max()), call.depth))
        run(queue)
