"""What a thread has learnt of others' accesses, through fences, atomics and numbered barriers.

It is passed on far more often than it is asked about, so passing it on copies nothing.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from companion.hardware.limits import WARP

THREAD, WHOLE_WARP, WHOLE_BLOCK, ATOMICS_OF_THREAD = range(4)
Subject = tuple[int, int]  # one of those, and its number


class Past(NamedTuple):
    """Up to what times the accesses of others came before some threads. Each has a row."""

    threads: np.ndarray
    blocks: np.ndarray
    own_times: np.ndarray
    block_times: np.ndarray
    warp_times: np.ndarray
    lane_times: np.ndarray  # a column for each lane of its warp, or none
    now: int  # up to which its own atomics are past, with no fence

    def times(self, rows: np.ndarray) -> Iterator[tuple[Subject, int]]:
        for row in rows.tolist():
            thread = self.threads.item(row)
            yield (THREAD, thread), self.own_times.item(row)
            yield (ATOMICS_OF_THREAD, thread), self.now
            yield (WHOLE_WARP, thread // WARP), self.warp_times.item(row)
            yield (WHOLE_BLOCK, self.blocks.item(row)), self.block_times.item(row)
            for lane, time in enumerate(self.lane_times[row].tolist()):
                yield (THREAD, thread // WARP * WARP + lane), time


class Knowledge:
    """The past of some threads, and all that its sources know."""

    __slots__ = "_search", "past", "rows", "sources"

    def __init__(
        self, sources: Sequence["Knowledge"], past: Past | None = None,
        rows: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self.sources, self.past, self.rows = sources, past, rows
        self._search: _Search | None = None

    def times(self) -> Iterator[tuple[Subject, int]]:
        """Without those of its sources."""
        if self.past is not None and self.rows is not None:
            yield from self.past.times(self.rows)

    def covers(self, subjects: list[Subject], time: int) -> bool:
        """Whether what any of the subjects did at that time is known to be past."""
        self._search = self._search or _Search(self)
        return self._search.covers(subjects, time)


class _Search:
    """It reads the nearest sources first, and carries on from there the next time."""

    def __init__(self, start: Knowledge) -> None:
        self._known: dict[Subject, int] = {}
        self._pending, self._seen = deque([start]), {start}

    def covers(self, subjects: list[Subject], time: int) -> bool:
        while not any(self._known.get(subject, 0) >= time for subject in subjects):
            if not self._pending:
                return False
            self._read(self._pending.popleft())
        return True

    def _read(self, knowledge: Knowledge) -> None:
        for subject, time in knowledge.times():
            if time > self._known.get(subject, 0):
                self._known[subject] = time
        for source in knowledge.sources:
            if source not in self._seen:
                self._seen.add(source)
                self._pending.append(source)
