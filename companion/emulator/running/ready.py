"""Which lanes run next: those at the earliest place, so that lanes which have parted meet again."""

import heapq

import numpy as np

from companion.emulator.checking.geometry import Lanes
from companion.emulator.running.activations import Edge, Place, Priority
from companion.hardware.limits import WARP


class Ready:
    def __init__(self, turns: np.ndarray | None) -> None:
        """With a turn for each of a block's warps, the earliest runs as far as it can."""
        self._turns = None if turns is None else turns.repeat(WARP)  # for each thread
        self._groups: dict[Priority, tuple[Place, Lanes]] = {}
        self._heap: list[Priority] = []

    def __bool__(self) -> bool:
        return bool(self._heap)

    def pop(self) -> tuple[Place, Lanes]:
        return self._groups.pop(heapq.heappop(self._heap))

    def push(self, edge: Edge, lanes: Lanes) -> None:
        if self._turns is None:
            self._join(edge.priority, edge.place, lanes)
            return
        turns = self._turns[lanes.numbers % len(self._turns)]
        for turn, part in lanes.by_value(turns):
            self._join(((turn,), *edge.priority), edge.place, part)

    def _join(self, priority: Priority, place: Place, lanes: Lanes) -> None:
        if priority in self._groups:
            lanes = Lanes.of_all([self._groups[priority][1].numbers, lanes.numbers])
        else:
            heapq.heappush(self._heap, priority)
        self._groups[priority] = place, lanes
