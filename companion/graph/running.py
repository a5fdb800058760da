"""Running a program's launches: giving each buffer memory, for one call or for many."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from companion.graph.binding import Binding, overlapping
from companion.graph.nodes import Node, Schedule
from companion.graph.table import JobTable, Launch, take_steps
from companion.hardware.strides import is_dense
from companion.hardware.threads import Turns
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.reduce import reduce

SCRATCH_ALIGNMENT = 256


def _copy(source: Array, target: Array) -> None:
    if isinstance(source, np.ndarray):
        np.copyto(target, source)
    else:
        reduce(source, "max", (), out=target)  # over no axes


class Runner:
    """Kernels see dense, aligned buffers. Any other array goes through a copy."""

    def __init__(
        self, device: Any, planned: Schedule, launches: list[Launch], names: set[str], rounds: bool
    ) -> None:
        self.device, self.planned, self.launches = device, planned, launches
        self.new_table = partial(JobTable, device, launches, rounds)
        self.binding = Binding(planned, names, device.name)
        self._turns = Turns()  # the jobs, and a CPU's scratch, serve one call at a time
        # Made on first use. Python 3.11's cached_property has a lock that a fork could inherit.
        self._table: JobTable | None = None
        self._constants: tuple[np.ndarray, list[Array]] | None = None
        # Only scratch that some call writes gets memory; what fusion keeps in registers does not.
        written = {call.result.buffer for launch in launches for call in launch.calls}
        used = sorted(written & planned.scratch.keys())
        sizes = (planned.scratch[x] + -planned.scratch[x] % SCRATCH_ALIGNMENT for x in used)
        *starts, self.scratch_bytes = itertools.accumulate(sizes, initial=0)
        self.scratch, self.scratch_starts = np.array(used, int), np.array(starts, np.int64)

    def _constant_addresses(self) -> np.ndarray:
        """By buffer. The arrays that are kept beside them keep that memory alive."""
        if self._constants is None:
            leaves = [x for x in self.planned.leaves if x.op == "constant"]
            arrays = [self.device.put(x.settings["data"]) for x in leaves]
            addresses = np.zeros(self.planned.buffer_count, np.int64)
            addresses[[x.view.buffer for x in leaves]] = [*map(self.device.address_of, arrays)]
            self._constants = addresses, arrays
        return self._constants[0]

    def arrays(self, inputs: Any, out: Any) -> tuple[tuple, dict[Node, Array], list[Node]]:
        """The results, the array of each input and output, and the nodes that need a stand-in."""
        given, targets = self.binding.arrays(inputs, out)
        outputs, clashes = self.planned.outputs, set()
        if targets is None:
            out = [self.device.new_result(given.values(), y.shape, y.dtype) for y in outputs]
            targets = [arguments.as_input("out", array) for array in out]
        else:
            clashes = {y for y, _ in overlapping(dict(zip(outputs, targets, strict=True)), given)}
        arrays = given | dict(zip(outputs, targets, strict=True))
        unusable = [node for node, x in arrays.items() if node in clashes or not self._is_usable(x)]
        return tuple(out), arrays, unusable

    def run(self, inputs: Any, out: Any) -> tuple:
        results, arrays, unusable = self.arrays(inputs, out)
        self._turns.take(self._launch, arrays, unusable)
        return results

    def _launch(self, arrays: dict[Node, Array], unusable: list[Node]) -> None:
        with self.queues(arrays)() as queue:
            stand_ins = {x: queue.empty(arrays[x].shape, arrays[x].dtype) for x in unusable}
            for node in unusable:
                if not node.is_output:
                    _copy(arrays[node], stand_ins[node])
            table = self._table = self._table or self.new_table()
            scratch = self.device.scratch(queue, self.scratch_bytes + table.scratch_bytes)
            check_indices = self.point(table, queue, arrays | stand_ins, scratch)
            check_indices()
            take_steps(table.steps, queue)
            for node, stand_in in stand_ins.items():
                if node.is_output or node.view.buffer in self.binding.written:
                    _copy(stand_in, arrays[node])

    def queues(self, arrays: dict[Node, Array]) -> Callable[[], Any]:
        return self.device.queues({repr(node): array for node, array in arrays.items()})

    def point(
        self, table: JobTable, queue: Any, arrays: dict[Node, Array], scratch: int
    ) -> Callable[[], None]:
        """Put those addresses in the jobs. Gives a check of the rows and positions found there."""
        addresses = self._turns.take(self._constant_addresses).copy()
        addresses[self.scratch] = scratch + self.scratch_starts
        for node, array in arrays.items():
            addresses[node.view.buffer] = self.device.address_of(array)
        table.point_at(queue, addresses, scratch + self.scratch_bytes)
        limits = self.binding.indices if self.device.name == "cpu" else ()  # a GPU would wait
        indices = [(node, table.array_of(queue, node.view), valid) for node, valid in limits]

        def check_indices() -> None:
            for node, index, valid in indices:
                for bad in index[(index < valid.start) | (index >= valid.stop)][:1]:
                    raise IndexError(
                        f"{node} holds {bad}; it must be at least {valid.start} and less than "
                        f"{valid.stop}"
                    )

        return check_indices

    def _is_usable(self, array: Array) -> bool:
        is_aligned = self.device.address_of(array) % self.device.alignment == 0
        return is_aligned and is_dense(array.shape, array.strides, array.itemsize)
