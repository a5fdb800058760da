"""Happens-before: which earlier accesses each thread is guaranteed to come after.

Time counts the launch's accesses. A barrier orders all of a block's accesses up to some time, so
one number says what it did; likewise for a warp. The race checker tests those numbers itself. What
travels through fences, atomics and numbered barriers is `Knowledge`, which is asked only afterwards.
"""

from collections import deque
from collections.abc import Iterable

import numpy as np

from companion.emulator.checking.geometry import Batch
from companion.hardware.limits import WARP

THREAD, WHOLE_WARP, WHOLE_BLOCK, ATOMICS_OF_THREAD = range(4)
Times = dict[tuple[int, int], int]  # up to when the accesses of each thread, warp or block are past
IN_BLOCK, IN_GRID = range(2)  # how far a fence reaches


class Knowledge:
    """Some accesses that are past, and all that its sources know. Nothing is copied until asked."""

    def __init__(self, times: Times, sources: Iterable["Knowledge | None"] = ()) -> None:
        self.times, self.sources = times, [source for source in sources if source]
        self._known: Times = {}
        self._pending, self._seen = deque([self]), {self}

    def covers(self, keys: list[tuple[int, int]], time: int) -> bool:
        """It searches the nearest sources first, and carries on from there the next time."""
        while not any(self._known.get(key, 0) >= time for key in keys):
            if not self._pending:
                return False
            source = self._pending.popleft()
            self._known |= {k: max(t, self._known.get(k, 0)) for k, t in source.times.items()}
            self._pending += (new := [x for x in source.sources if x not in self._seen])
            self._seen.update(new)
        return True


class Ordering:
    def __init__(self) -> None:
        self.time = self.grid_time = 0
        self._left_at: dict[tuple[int, int], Knowledge] = {}  # by place, and block or −1 for all

    def begin(self, batch: Batch) -> None:
        self._batch, self._padded = batch, batch.geometry.padded
        self.block_times = np.zeros(len(batch.blocks), np.int32)
        self.warp_times = np.zeros(batch.size // WARP, np.int32)
        self.lane_times = np.zeros((batch.size, WARP), np.int32)  # for masks of part of a warp
        self._fence_times = np.zeros((2, batch.size), np.int32)
        self._has_fences = False
        self._knowledge: dict[int, Knowledge] = {}  # of each lane that has any

    def sync_grid(self) -> None:
        self.grid_time = self.time

    def sync_blocks(self, blocks: np.ndarray) -> None:
        self.block_times[blocks] = self.time
        self._pool(blocks, self._padded)

    def sync_warps(self, warps: np.ndarray) -> None:
        self.warp_times[warps] = self.time
        self._pool(warps, WARP)

    def sync_lanes(self, lanes: np.ndarray, masks: np.ndarray) -> None:
        """Each lane with those of its warp that its mask names."""
        named = (masks[:, None] >> np.arange(WARP, dtype=np.uint32) & 1).astype(bool)
        groups = np.unique(lanes // WARP << 32 | masks, return_inverse=True)[1]
        pooled = np.zeros((groups.max() + 1, WARP), np.int32)
        np.maximum.at(pooled, groups, np.where(named, self.time, self.lane_times[lanes]))
        self.lane_times[lanes] = pooled[groups]
        self._pool(np.unique(lanes // WARP), WARP)

    def _pool(self, groups: np.ndarray, width: int) -> None:
        """Threads that meet share what they know, and a fence of one serves for all."""
        if self._has_fences:
            times = self._fence_times.reshape(2, -1, width)
            times[:, groups] = times[:, groups].max(axis=2, keepdims=True)
        for first in (groups * width).tolist() if self._knowledge else ():
            members = range(first, first + width)
            if known := {*map(self._knowledge.get, members)} - {None}:
                shared = known.pop() if len(known) == 1 else Knowledge({}, known)
                self._knowledge.update(dict.fromkeys(members, shared))

    def fence(self, lanes: np.ndarray, reach: int) -> None:
        self._fence_times[: reach + 1, lanes] = self.time
        self._has_fences = True

    def past_of(self, lane: int, until: int, source: Knowledge | None = None) -> Knowledge:
        """All that comes before that lane, up to a time."""
        thread = self._batch.first_thread + lane
        times = {
            (THREAD, thread - lane % WARP + other): min(time, until)
            for other, time in enumerate(self.lane_times[lane].tolist())
            if time
        }
        times[THREAD, thread], times[ATOMICS_OF_THREAD, thread] = until, self.time
        times[WHOLE_WARP, thread // WARP] = min(int(self.warp_times[lane // WARP]), until)
        block_time = int(self.block_times[lane // self._padded])
        times[WHOLE_BLOCK, thread // self._padded] = min(block_time, until)
        return Knowledge(times, [self._knowledge.get(lane), source])

    def learn(self, lane: int, knowledge: Knowledge | None) -> None:
        own = self._knowledge.get(lane)
        if knowledge and knowledge is not own and knowledge not in (own.sources if own else ()):
            self._knowledge[lane] = Knowledge({}, [knowledge, own]) if own else knowledge

    def communicate(self, lanes: np.ndarray, places: np.ndarray, reads: bool, writes: bool) -> None:
        """An atomic write after a fence leaves its thread's past at that place, for any reader."""
        if not (reads and self._left_at) and not (writes and self._has_fences):
            return
        fences = self._fence_times[:, lanes].T.tolist()
        for lane, place, times in zip(lanes.tolist(), places.tolist(), fences, strict=True):
            block = (self._batch.first_thread + lane) // self._padded
            for key, time in ((place, block), times[IN_BLOCK]), ((place, -1), times[IN_GRID]):
                if reads:
                    self.learn(lane, self._left_at.get(key))
                if writes and time and (key[1] < 0 or time > times[IN_GRID]):
                    self._left_at[key] = self.past_of(lane, time, self._left_at.get(key))

    def are_ordered(
        self, lanes: np.ndarray, threads: np.ndarray, times: np.ndarray, are_atomic: np.ndarray
    ) -> np.ndarray:
        """For accesses that no barrier orders: whether each comes before its lane all the same."""

        def is_ordered(lane: int, thread: int, time: int, is_atomic: bool) -> bool:
            keys = [(THREAD, thread), (WHOLE_WARP, thread // WARP)]
            keys += [
                (WHOLE_BLOCK, thread // self._padded),
                *[(ATOMICS_OF_THREAD, thread)] * is_atomic,
            ]
            return lane in self._knowledge and self._knowledge[lane].covers(keys, time)

        if not self._knowledge:
            return np.zeros(len(lanes), bool)
        columns = (column.tolist() for column in (lanes, threads, times, are_atomic))
        return np.array([*map(is_ordered, *columns)], bool)
