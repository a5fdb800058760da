"""Races: the shadow memory proposes pairs of accesses, and the ordering has the last word."""

from functools import partial

import numpy as np

from companion.emulator.checking import shadow, stories
from companion.emulator.checking.access import ATOMIC, ATOMIC_READ, OBSERVING_ATOMIC, Access
from companion.emulator.checking.findings import RACE, Findings, Where
from companion.emulator.checking.geometry import Batch
from companion.emulator.checking.memory import Memory
from companion.emulator.checking.moves import PLACE
from companion.emulator.checking.ordering import Ordering

Site = tuple[Where, int]  # a place in the program, and a kind of access


class Races:
    def __init__(
        self, memory: Memory, ordering: Ordering, findings: Findings, dialect: stories.Dialect
    ) -> None:
        self._memory, self._ordering, self._findings = memory, ordering, findings
        self._dialect, self._shadow = dialect, shadow.Shadow()
        self._shadow.scene[shadow.HAS_REPLICAS] = dialect.has_replicas
        self._sites: dict[Site, int] = {}  # numbered
        self._site_at = np.zeros(1024, np.int32)  # for each time

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        self._shadow.scene[shadow.FIRST_THREAD] = batch.first_thread
        self._shadow.scene[shadow.PADDED] = batch.geometry.padded

    def check(self, access: Access, found: np.ndarray, changes: np.ndarray) -> None:
        """`changes` has, for each lane that stores, a bit for each byte that it has changed."""
        ordering, records, kind = self._ordering, self._shadow, access.kind
        self._tick(access)
        records.make_room(len(found), access.size)
        records.scene[shadow.TIME] = ordering.time
        records.scene[shadow.GRID_TIME] = ordering.grid_time
        conflicts = np.empty((shadow.SETS * len(found), 2), np.int64)
        count = shadow.check(
            found, access.lanes, access.size, kind, changes, records.directory, records.pages,
            records.scene, ordering.block_times, ordering.warp_times, ordering.lane_times,
            conflicts,
        )  # fmt: skip
        if kind == ATOMIC_READ:
            ordering.communicate(access.lanes, found[:, PLACE], True, None)
        elif kind >= ATOMIC:
            ordering.communicate(access.lanes, found[:, PLACE], kind == OBSERVING_ATOMIC, changes)
        if count:
            self._judge(access, conflicts[:count, 0], conflicts[:count, 1])

    def _tick(self, access: Access) -> None:
        self._ordering.time += 1
        if self._ordering.time == len(self._site_at):
            self._site_at = np.concatenate([self._site_at, self._site_at])
        site = self._sites.setdefault((access.where, access.kind), len(self._sites))
        self._site_at[self._ordering.time] = site

    def _judge(self, access: Access, places: np.ndarray, records: np.ndarray) -> None:
        """Each record is of an earlier access, which conflicts with the one at that place."""
        threads, times = shadow.thread_and_time(records)
        are_atomic = records & shadow.IS_ATOMIC != 0
        is_race = ~self._ordering.are_ordered(access.lanes[places], threads, times, are_atomic)
        is_race |= records & shadow.IN_FLIGHT != 0
        sites = self._site_at[times]
        for site in np.unique(sites[is_race]):
            chosen = is_race & (sites == site)
            self._report([*self._sites][site], threads[chosen], access, places[chosen])

    def _report(self, site: Site, threads: np.ndarray, access: Access, places: np.ndarray) -> None:
        """The pair that is furthest apart needs the strongest cure, so it tells the story."""
        (where, kind), geometry = site, self._batch.geometry
        own_threads = self._batch.first_thread + access.lanes[places]
        pair = (threads ^ own_threads).argmax()
        first = stories.Side(int(threads[pair]), kind)
        second = stories.Side(int(own_threads[pair]), access.kind)
        element = self._memory.element_at(access.address_at(places[pair]), access.itemsize)
        tell = partial(stories.race, first, second, element, geometry, self._dialect)
        self._findings.add(RACE, [where, access.where], len(places), tell)
