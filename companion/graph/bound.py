"""A program tied to its arrays, so that each call costs little more than its launches."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from companion.graph.running import Runner
from companion.graph.table import take_steps
from companion.hardware.threads import Turns
from companion.kernels.nn.ops.attention import is_tiled_by_host


class Bound:
    """Made by `Program.bind`. Each call reads what the arrays hold then, and gives the results."""

    def __init__(self, runner: Runner, inputs: Any, out: Any, replay: bool) -> None:
        self._runner, self._device, self._turns = runner, runner.device, Turns()
        if replay and self._device.name == "cpu":
            raise ValueError("replay is True, which records a CUDA graph; it needs device='gpu'")
        if replay and any(is_tiled_by_host(launch.calls[0]) for launch in runner.launches):
            raise ValueError(
                "a CUDA graph cannot be recorded: the host must read the lengths to choose an "
                "attention's tiling, and the host cannot run during a replay. Sink its tiling"
            )
        self._results, self._arrays, unusable = runner.arrays(inputs, out)
        for node in unusable:
            raise ValueError(
                f"the array for {node} would need a copy; to be bound, it must be dense, aligned "
                "and, if it is an output, apart from the inputs"
            )
        self._table = runner.new_table()
        self._scratch = self._device.hold(runner.scratch_bytes + self._table.scratch_bytes)
        self._open_queue = runner.queues(self._arrays)
        with self._open_queue() as queue:
            scratch = self._device.address_of(self._scratch)
            self._check_indices = runner.point(self._table, queue, self._arrays, scratch)
        self._steps: list[Callable[[Any], None]] = self._table.steps
        self._replays, self._is_new = replay, True

    def only(self, places: Iterable[int], *, replay: bool = False) -> "Bound":
        """For a profile: just those of `program.dispatches`, on the same memory."""
        part = copy.copy(self)
        part._steps = [self._table.steps[place] for place in places]
        part._replays, part._is_new = replay, True
        return part

    def __call__(self) -> tuple:
        self._turns.take(self._run)
        return self._results

    def _run(self) -> None:
        with self._open_queue() as queue:
            self._check_indices()
            if self._is_new and self._device.name == "gpu":
                steps = [queue.rehearse(step) for step in self._steps]
                if self._replays:  # only now, when every kernel has been compiled and loaded
                    steps = [queue.record(partial(take_steps, steps))]
                self._steps, self._is_new = steps, False
            else:
                take_steps(self._steps, queue)
