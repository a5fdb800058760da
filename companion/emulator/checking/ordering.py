"""Happens-before: which earlier accesses each thread is guaranteed to come after.

Time counts the launch's accesses. A barrier orders all of a block's accesses up to some time, so
one number says what it did; likewise for a warp. The shadow memory tests those numbers itself. What
travels through fences, atomics and numbered barriers is `Knowledge`, which is asked afterwards.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from companion.emulator.checking.geometry import LANE_BITS, Batch, Lanes
from companion.emulator.checking.knowledge import (
    ATOMICS_OF_THREAD,
    THREAD,
    WHOLE_BLOCK,
    WHOLE_WARP,
    Knowledge,
    Past,
)
from companion.hardware.limits import ALL_LANES, WARP

IN_BLOCK, IN_GRID = range(2)  # how far a fence reaches
_ANY_BLOCK = -1
_NOTHING = 0  # the number of no knowledge


def _groups(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each key, with the places that hold it."""
    order = keys.argsort(kind="stable")
    in_order = keys[order]
    cuts = (in_order[1:] != in_order[:-1]).nonzero()[0] + 1
    for start, end in pairwise([0, *cuts.tolist(), len(keys)]):
        if start < end:
            yield in_order.item(start), order[start:end]


class Ordering:
    def __init__(self) -> None:
        self.time = self.grid_time = 0
        # What atomic writes have left at each place, for the readers of one block or of any.
        self._released: dict[int, dict[int, Knowledge]] = {}

    def begin(self, batch: Batch) -> None:
        self._batch, self._padded = batch, batch.geometry.padded
        self.block_times = np.zeros(len(batch.blocks), np.int32)
        self.warp_times = np.zeros(batch.size // WARP, np.int32)
        self.lane_times = np.zeros((batch.size, WARP), np.int32)  # for masks of part of a warp
        self._fence_times = np.zeros((2, batch.size), np.int32)  # for each reach
        self._has_fences = self._has_lane_times = False
        # Lanes mostly know the same, so each has only the number of its knowledge.
        self._knowledge = [Knowledge([])]
        self._known_by = np.full(batch.size, _NOTHING)

    # Barriers.

    def sync_grid(self) -> None:
        self.grid_time = self.time

    def sync_blocks(self, blocks: np.ndarray) -> None:
        self.block_times[blocks] = self.time
        self._pool(blocks, self._padded)

    def sync_warps(self, lanes: Lanes, masks: np.ndarray) -> None:
        """Each lane with those of its warp that its mask names."""
        if np.count_nonzero(masks != ALL_LANES):
            self._sync_lanes(lanes.numbers, masks)
        else:
            self.warp_times[lanes.warps] = self.time
        self._pool(lanes.warps, WARP)

    def _sync_lanes(self, lanes: np.ndarray, masks: np.ndarray) -> None:
        is_named = masks[:, None] & LANE_BITS != 0
        _, parties = np.unique(lanes // WARP << 32 | masks, return_inverse=True)
        pooled = np.zeros((parties.max() + 1, WARP), np.int32)
        np.maximum.at(pooled, parties, np.where(is_named, self.time, self.lane_times[lanes]))
        self.lane_times[lanes], self._has_lane_times = pooled[parties], True

    def _pool(self, groups: np.ndarray, width: int) -> None:
        """Threads that meet share what they know, and a fence of one serves for all."""
        if self._has_fences:
            times = self._fence_times.reshape(2, -1, width)
            times[:, groups] = times[:, groups].max(axis=2, keepdims=True)
        if len(self._knowledge) > 1:
            known_by = self._known_by.reshape(-1, width)
            differs = (known_by[groups] != known_by[groups, :1]).any(axis=1)
            for group in groups[differs].tolist():
                known_by[group] = self._number(Knowledge(self._known(known_by[group])))

    # Knowledge.

    def _number(self, knowledge: Knowledge) -> int:
        self._knowledge.append(knowledge)
        return len(self._knowledge) - 1

    def _known(self, numbers: np.ndarray) -> list[Knowledge]:
        return [self._knowledge[number] for number in sorted({*numbers.tolist()} - {_NOTHING})]

    def _past(self, lanes: np.ndarray, until: np.ndarray) -> Past:
        """All that barriers put before each lane, up to a time for each."""
        threads = self._batch.first_thread + lanes
        lane_times = self.lane_times[lanes, : WARP if self._has_lane_times else 0]
        return Past(
            threads,
            threads // self._padded,
            until,
            np.minimum(self.block_times[lanes // self._padded], until),
            np.minimum(self.warp_times[lanes // WARP], until),
            np.minimum(lane_times, until[:, None]),
            self.time,
        )

    def past_of(self, lanes: np.ndarray) -> Knowledge:
        past = self._past(lanes, np.full(len(lanes), self.time))
        return Knowledge(self._known(self._known_by[lanes]), past, np.arange(len(lanes)))

    def learn(self, lanes: np.ndarray, news: Knowledge) -> None:
        for number, places in _groups(self._known_by[lanes]):
            own = self._knowledge[number]
            if news not in own.sources:
                self._known_by[lanes[places]] = self._number(Knowledge([news, own]))

    def are_ordered(
        self, lanes: np.ndarray, threads: np.ndarray, times: np.ndarray, are_atomic: np.ndarray
    ) -> np.ndarray:
        """For accesses that no barrier orders: whether each comes before its lane all the same."""
        numbers, is_ordered = self._known_by[lanes], np.zeros(len(lanes), bool)
        for i in numbers.nonzero()[0].tolist():
            thread = threads.item(i)
            subjects = [
                (THREAD, thread),
                (WHOLE_WARP, thread // WARP),
                (WHOLE_BLOCK, thread // self._padded),
            ]
            if are_atomic[i]:
                subjects.append((ATOMICS_OF_THREAD, thread))
            is_ordered[i] = self._knowledge[numbers[i]].covers(subjects, times.item(i))
        return is_ordered

    # Fences and atomics.

    def fence(self, lanes: np.ndarray, reach: int) -> None:
        self._fence_times[: reach + 1, lanes] = self.time
        self._has_fences = True

    def communicate(
        self, lanes: np.ndarray, places: np.ndarray, reads: bool, changes: np.ndarray | None
    ) -> None:
        """An atomic that changes a place after a fence leaves its thread's past there for readers.

        `changes` says which lanes did. It is None for a load.
        """
        if changes is None or not self._has_fences:
            if reads:
                self._acquire(lanes, places)
            return
        is_releasing = (changes != 0) & (self._fence_times[IN_BLOCK, lanes] != 0)
        if not reads:
            self._release(lanes[is_releasing], places[is_releasing])
            return
        # Blocks take their turns in order, and each learns only from those before it.
        firsts = lanes.searchsorted(np.unique(lanes[is_releasing] // self._padded) * self._padded)
        for start, end in pairwise([0, *firsts.tolist(), len(lanes)]):
            turn = slice(start, end)
            self._release(lanes[turn][is_releasing[turn]], places[turn][is_releasing[turn]])
            self._acquire(lanes[turn], places[turn])

    def _release(self, lanes: np.ndarray, places: np.ndarray) -> None:
        if not len(lanes):
            return
        in_block, in_grid = self._fence_times[:, lanes]
        if len(fenced := in_grid.nonzero()[0]):
            self._leave(lanes[fenced], places[fenced], in_grid[fenced], _ANY_BLOCK)
        if len(fenced := (in_block > in_grid).nonzero()[0]):
            for block, rows in _groups(self._blocks_of(lanes[fenced])):
                own = fenced[rows]
                self._leave(lanes[own], places[own], in_block[own], block)

    def _acquire(self, lanes: np.ndarray, places: np.ndarray) -> None:
        if not self._released or self._released.keys().isdisjoint(places.tolist()):
            return
        for place, rows in _groups(places):
            left, readers = self._released.get(place, {}), lanes[rows]
            if _ANY_BLOCK in left:
                self.learn(readers, left[_ANY_BLOCK])
            if left.keys() - {_ANY_BLOCK}:
                for block, own in _groups(self._blocks_of(readers)):
                    if block in left:
                        self.learn(readers[own], left[block])

    def _blocks_of(self, lanes: np.ndarray) -> np.ndarray:
        return self._batch.first_block + lanes // self._padded

    def _leave(self, lanes: np.ndarray, places: np.ndarray, until: np.ndarray, block: int) -> None:
        past, numbers = self._past(lanes, until), self._known_by[lanes]
        for place, rows in _groups(places):
            left, sources = self._released.setdefault(place, {}), self._known(numbers[rows])
            if block in left:
                sources.append(left[block])
            left[block] = Knowledge(sources, past, rows)
