"""Reporting the accesses that miss their arrays, or that no GPU would make."""

from functools import partial

import numpy as np

from companion.emulator.checking import moves, stories
from companion.emulator.checking.access import Access
from companion.emulator.checking.findings import (
    MISALIGNED,
    OUT_OF_BOUNDS,
    Findings,
    Where,
    name_lines,
)
from companion.emulator.checking.geometry import Batch
from companion.emulator.checking.memory import Memory


class Strays:
    def __init__(self, memory: Memory, findings: Findings, batch: Batch) -> None:
        self._memory, self._findings, self._batch = memory, findings, batch

    def report(self, access: Access, found: np.ndarray) -> None:
        """For an access of which `locate` says that some lanes failed."""
        for failure in moves.READ_ONLY, moves.MISALIGNED, moves.OUTSIDE:
            places = np.flatnonzero(found[:, moves.WHERE] == failure)
            if len(places):
                self._report(access, failure, places)

    def _report(self, access: Access, failure: int, places: np.ndarray) -> None:
        address = access.address_at(places[0])
        thread, region = self._batch.name(access.lanes[places[0]]), self._memory.nearest(address)
        if region is None:
            kind, tell = OUT_OF_BOUNDS, partial(stories.wild_pointer, thread, access, address)
        elif failure == moves.OUTSIDE:
            kind, tell = OUT_OF_BOUNDS, partial(stories.outside, thread, access, address, region)
        elif failure == moves.MISALIGNED:
            kind, tell = MISALIGNED, partial(stories.misaligned, thread, access, address, region)
        else:
            (at,) = name_lines(access.where)
            raise ValueError(f"{region.name} is read-only, but {thread} writes to it at {at}")
        self._findings.add(kind, [access.where], len(places), tell)

    def check_index(
        self, where: Where, lanes: np.ndarray, pointers: np.ndarray, axis: int,
        indices: np.ndarray, lengths: np.ndarray,
    ) -> None:  # fmt: skip
        """Python's arrays have axes, and an index can leave its axis and stay in the array."""
        places = np.flatnonzero((indices < 0) | (indices >= lengths))
        if not len(places):
            return
        first = places[0]
        thread, region = self._batch.name(lanes[first]), self._memory.nearest(int(pointers[first]))
        name = region.name if region else "an array"
        index, length = int(indices[first]), int(lengths[first])
        tell = partial(stories.bad_index, thread, name, axis, index, length)
        self._findings.add(OUT_OF_BOUNDS, [where], len(places), tell)
