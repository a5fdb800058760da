"""A program's jobs, in one table, and the launches that read them."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.kernels.arguments import Array
from companion.kernels.formats import bytes_of, is_quantised, name_of
from companion.kernels.formats.matrix import Quantized
from companion.kernels.gemm import gemm
from companion.kernels.nn import jobs
from companion.kernels.nn.calls import Call, Layout, View
from companion.kernels.nn.ops import attention
from companion.kernels.nn.ops.attention.tiling import SPLIT_BYTES
from companion.kernels.nn.ops.matmul import GEMM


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


def take_steps(steps: Sequence[Callable[[Any], None]], queue: Any) -> None:
    for step in steps:
        step(queue)


class JobTable:
    """Making one compiles its kernels. After `point_at`, its steps can be taken many times."""

    def __init__(self, device: Any, launches: Sequence[Launch], rounds: bool) -> None:
        """If it `rounds`, products of several tokens and bfloat16 weights use tensor cores."""
        self.device, self._rounds = device, rounds
        work = [call for launch in launches for call in launch.calls]
        packed = [
            jobs.Packed([], []) if call.kernel is GEMM else jobs.pack(call, Layout.of(call))
            for call in work
        ]
        self.fields = np.fromiter(itertools.chain(*(job.words for job in packed)), np.int64)
        spans = [
            *itertools.pairwise(itertools.accumulate((len(x.words) for x in packed), initial=0))
        ]
        places: list[int] = []
        buffers: list[int] = []
        for call, job, (start, stop) in zip(work, packed, spans, strict=True):
            places += [start + place for place in job.address_places]
            buffers += [view.buffer for view in (call.result, *call.operands) if stop > start]
        self._places, self._buffers = np.array(places, int), np.array(buffers, int)
        self._offsets = self.fields[self._places]
        remaining = iter(spans)
        self.steps = [self._step(each, [next(remaining) for _ in each.calls]) for each in launches]
        # A GPU's super kernels read their jobs from a copy of the table in its own memory.
        is_copied = device.name == "gpu" and any(launch.is_super for launch in launches)
        self._copy_bytes = self.fields.nbytes * is_copied
        self._scratch_places = [
            start + jobs.places_of(call.kernel)["scratch"]
            for call, (start, _) in zip(work, spans, strict=True)
            if device.name == "gpu" and attention.is_split(call)
        ]
        self._split_bytes = SPLIT_BYTES if self._scratch_places else 0
        self.scratch_bytes = self._split_bytes + self._copy_bytes

    def point_at(self, queue: Any, addresses: np.ndarray, scratch: int) -> None:
        """`addresses` has the start of each buffer, and `scratch` that of the table's own room."""
        self._addresses, self._copy_address = addresses, scratch + self._split_bytes
        self.fields.put(self._places, self._offsets + addresses[self._buffers])
        if self._split_bytes:
            self.fields[self._scratch_places] = scratch
            room = View(0, 0, (self._split_bytes,), (1,), np.dtype(np.uint8))
            queue.zeroed(self.device.array_at(queue, scratch, room))
        if self._copy_bytes:
            queue.write(self.fields, self._copy_address)

    def array_of(self, queue: Any, view: View) -> Array:
        return self.device.array_at(queue, int(self._addresses[view.buffer]) + view.offset, view)

    def _step(self, launch: Launch, spans: list[tuple[int, int]]) -> Callable[[Any], None]:
        call, own = launch.calls[0], [self.fields[start:stop] for start, stop in spans]
        if launch.is_super:
            run, offset = self.device.prepare_super(launch.calls, own), 8 * spans[0][0]
            return lambda queue: run(queue, self._copy_address + offset)
        if call.kernel is GEMM:
            x, weights = call.operands
            return partial(self._multiply, _as_matrix(x), weights, _as_matrix(call.result))
        run = self.device.prepare(call, own[0])
        if attention.is_tiled_by_host(call):
            return partial(self._tile_on_host, call, own[0], run)
        return run

    def _weights(self, queue: Any, view: View) -> Any:
        if not is_quantised(view.dtype):
            return self.array_of(queue, view)
        shape = view.shape[1], bytes_of(view.shape[0], view.dtype)
        blocks = View(view.buffer, view.offset, shape, (shape[1], 1), np.dtype(np.uint8))
        return Quantized(self.array_of(queue, blocks), name_of(view.dtype), is_transposed=True)

    def _multiply(self, x: View, weights: View, result: View, queue: Any) -> None:
        a, c = self.array_of(queue, x), self.array_of(queue, result)
        if self._rounds and (x.dtype, weights.dtype) == (np.float32, BFLOAT16) and a.size * c.size:
            self.device.multiply_rounded(a, self.array_of(queue, weights), c)
        else:
            gemm(a, self._weights(queue, weights), c)

    def _tile_on_host(self, call: Call, job: np.ndarray, run: Callable, queue: Any) -> None:
        """On a GPU the read waits for every earlier launch, and the GPU then waits for us."""
        lengths = self.device.read(queue, self.array_of(queue, call.operands[-1]))
        attention.tile_on_host(call, job, lengths)
        run(queue)
