"""Running a program's calls: giving each buffer memory, and putting its address in the jobs."""

import itertools
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from companion.graph.binding import Binding
from companion.graph.nodes import Node, Schedule
from companion.hardware.strides import is_dense
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.gemm import gemm
from companion.kernels.nn import calls
from companion.kernels.nn.calls import Call, View
from companion.kernels.reduce import reduce

SCRATCH_ALIGNMENT = 256


def _copy(source: Array, target: Array) -> None:
    if isinstance(source, np.ndarray):
        np.copyto(target, source)
    else:
        reduce(source, "max", (), out=target)  # over no axes


def _as_matrix(view: View) -> View:
    """Any axes beyond two are dense, or have length 1."""
    *outer, width = view.shape
    row_strides = (stride for side, stride in zip(outer, view.strides, strict=False) if side > 1)
    return view._replace(
        shape=(int(np.prod(outer)), width), strides=([0, *row_strides][-1], view.strides[-1])
    )


class Runner:
    """Kernels see dense, aligned buffers. Any other array goes through a copy."""

    def __init__(self, device: Any, planned: Schedule, work: list[Call], names: set[str]) -> None:
        self.device, self.planned, self.work = device, planned, work
        self.binding = Binding(planned, names, device.name)
        self.lock = threading.Lock()  # the jobs, and a CPU's scratch, serve one call at a time
        # Only scratch that some call writes gets memory; what fusion keeps in registers does not.
        used = sorted({call.result.buffer for call in work} & planned.scratch.keys())
        sizes = (planned.scratch[x] + -planned.scratch[x] % SCRATCH_ALIGNMENT for x in used)
        *starts, self.scratch_bytes = itertools.accumulate(sizes, initial=0)
        self.scratch, self.scratch_starts = np.array(used, int), np.array(starts, np.int64)

    @cached_property
    def prepared(self) -> tuple[Callable[[np.ndarray], None], list[Any]]:
        """A function that gives all jobs their buffers' addresses, and a launch for each call."""
        jobs = [[] if call.family == calls.GEMM else calls.encode(call) for call in self.work]
        table = np.fromiter(itertools.chain(*jobs), np.int64)
        places: list[int] = []
        buffers, launches, start = [], [], 0
        for call, job in zip(self.work, jobs, strict=True):
            stop = start + len(job)
            launches.append(self.device.prepare(call, table[start:stop]) if job else None)
            places += range(start + calls.VIEWS, stop, calls.VIEW_FIELDS)
            buffers += [view.buffer for view in (call.result, *call.operands) if job]
            start = stop
        at, of = np.array(places, int), np.array(buffers, int)
        offsets = table[at]
        return lambda addresses: table.put(at, offsets + addresses[of]), launches

    @cached_property
    def constants(self) -> tuple[np.ndarray, list[Array]]:
        """Their addresses, by buffer, and the arrays that keep those alive."""
        leaves = [x for x in self.planned.leaves if x.op == "constant"]
        arrays = [self.device.put(x.settings["data"]) for x in leaves]
        addresses = np.zeros(self.planned.buffer_count, np.int64)
        addresses[[x.view.buffer for x in leaves]] = list(map(self.device.address_of, arrays))
        return addresses, arrays

    def run(self, inputs: Any, out: Any) -> tuple:
        given, targets = self.binding.arrays(inputs, out)
        outputs, clashes = self.planned.outputs, set()
        if targets is None:
            out = [self.device.new_result(given.values(), y.shape, y.dtype) for y in outputs]
            targets = [arguments.as_input("out", array) for array in out]
        else:
            pairs = itertools.product(zip(outputs, targets, strict=True), given.values())
            clashes = {y for (y, target), x in pairs if arguments.overlap(target, x)}
        arrays = given | dict(zip(outputs, targets, strict=True))
        with self.lock, self.device.queue({repr(node): x for node, x in arrays.items()}) as queue:
            stand_ins = {
                node: queue.empty(array.shape, array.dtype)
                for node, array in arrays.items()
                if node in clashes or not self._is_usable(array)
            }
            for node in stand_ins.keys() & given.keys():
                _copy(arrays[node], stand_ins[node])
            self._launch_all(queue, self._addresses(queue, arrays | stand_ins))
            for node, stand_in in stand_ins.items():
                if node.is_output or node.view.buffer in self.binding.written:
                    _copy(stand_in, arrays[node])
        return tuple(out)

    def _is_usable(self, array: Array) -> bool:
        is_aligned = self.device.address_of(array) % self.device.alignment == 0
        return is_aligned and is_dense(array.shape, array.strides, array.itemsize)

    def _addresses(self, queue: Any, arrays: dict[Node, Array]) -> np.ndarray:
        addresses, start = self.constants[0].copy(), self.device.scratch(queue, self.scratch_bytes)
        addresses[self.scratch] = start + self.scratch_starts
        for node, array in arrays.items():
            addresses[node.view.buffer] = self.device.address_of(array)
        return addresses

    def _launch_all(self, queue: Any, addresses: np.ndarray) -> None:
        def array_of(view: View) -> Array:
            return self.device.array_at(queue, int(addresses[view.buffer]) + view.offset, view)

        for node, count in self.binding.indices if self.device.name == "cpu" else ():
            index = array_of(node.view)
            for bad in index[(index < 0) | (index >= count)][:1]:
                raise IndexError(f"{node} holds {bad}; it must be at least 0 and less than {count}")
        point_jobs_at, launches = self.prepared
        point_jobs_at(addresses)
        for call, launch in zip(self.work, launches, strict=True):
            if launch:
                launch(queue)
            else:
                gemm(*(array_of(_as_matrix(view)) for view in (*call.operands, call.result)))
