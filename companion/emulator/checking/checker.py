"""The checker: every access of a launch goes through it, to be made, judged and counted."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator import limits
from companion.emulator.checking import accesses, atomics, findings, shadow, stories
from companion.emulator.checking.accesses import MARK, PLACE, WHERE
from companion.emulator.checking.findings import Counts, Findings, Line, Where
from companion.emulator.checking.geometry import Batch, Geometry
from companion.emulator.checking.memory import GLOBAL, SHARED, UNWRITTEN, Memory
from companion.emulator.checking.ordering import Ordering
from companion.emulator.checking.trace import Event

Taints = np.ndarray | None  # for each value: 0, or the number of the origin of its garbage
_NO_CHANGES = np.zeros(0, np.int64)


class Access(NamedTuple):
    """One instruction's access, for each lane that runs it."""

    where: Where
    kind: int  # one of those in `shadow`
    space: int
    lanes: np.ndarray  # ascending
    addresses: np.ndarray  # int64
    itemsize: int
    items: int = 1

    @property
    def size(self) -> int:
        return self.itemsize * self.items


class Origin(NamedTuple):
    """Where a kernel picked up a value that is not defined."""

    kind: str
    where: Where
    tell: Callable[[str], str]


class Checker:
    batch: Batch

    def __init__(
        self, memory: Memory, geometry: Geometry, dialect: stories.Dialect, traces: bool = False
    ) -> None:
        self.memory, self.geometry, self.dialect = memory, geometry, dialect
        self.ordering, self.findings = Ordering(), Findings()
        self.counts: dict[Line, Counts] = defaultdict(Counts)
        self.trace: list[Event] | None = [] if traces else None
        self.printed = ""
        self.changes = 0  # how many accesses have changed memory
        self._shadow = shadow.Shadow()
        self._sites: dict[tuple[Where, int], int] = {}  # each place and kind of access, numbered
        self._site_at = np.zeros(1024, np.int32)  # for each time
        self._origins: dict[tuple[str, Where], Origin] = {}

    def begin(self, batch: Batch) -> None:
        self.batch = batch
        self.ordering.begin(batch)
        self._shadow.scene[[shadow.FIRST_THREAD, shadow.PADDED]] = (
            batch.first_thread,
            self.geometry.padded,
        )

    def load(self, access: Access, may_pair: bool = True) -> tuple[np.ndarray, Taints]:
        """A row of bytes for each lane. One that fails gets zeros."""
        found, spaces = self._locate(access)
        data = np.empty((len(found), access.size), np.uint8)
        taints = np.empty((len(found), access.items), np.uint8)
        is_tainted = accesses.load(found, data, taints)
        counts = self.counts[access.where[0]]
        sectors, wavefronts = self._count(access, found, spaces, may_pair)
        counts.load_sectors += sectors
        counts.shared_load_wavefronts += wavefronts
        self._check_races(access, found, spaces)
        return data, self._with_origins(access, taints) if is_tainted else None

    def store(self, access: Access, data: np.ndarray, taints: Taints) -> None:
        found, spaces = self._locate(access)
        taints = self._leaving(access, found, taints)
        changes = np.empty(len(found), np.int64)
        self.changes += accesses.store(found, data, taints, changes)
        if access.kind != shadow.START_COPY:
            counts = self.counts[access.where[0]]
            sectors, wavefronts = self._count(access, found, spaces, may_pair=False)
            counts.store_sectors += sectors
            counts.shared_store_wavefronts += wavefronts
        self._check_races(access, found, spaces, changes)

    def update(
        self, access: Access, operation: str, given: np.ndarray, swaps: np.ndarray, taints: Taints
    ) -> tuple[np.ndarray, Taints]:
        """An atomic. Its operands, and the old values that it gives, are bits in int64."""
        found, spaces = self._locate(access)
        taints, olds = self._leaving(access, found, taints), np.zeros_like(given)
        number = atomics.OPERATIONS.index(operation)
        self.changes += atomics.update(found, number, access.itemsize, given, swaps, olds, taints)
        self._check_races(access, found, spaces)
        return olds, self._with_origins(access, taints) if taints.any() else None

    def end_copy(self, access: Access) -> None:
        """Its thread has waited for it."""
        found = np.empty((len(access.lanes), accesses.FOUND_COLUMNS), np.int64)
        self._check_races(access, found, self._find(access, found), np.zeros(len(found), np.int64))

    def taint(self, origin: Origin) -> int:
        self._origins.setdefault((origin.kind, origin.where), origin)
        return min([*self._origins].index((origin.kind, origin.where)) + 1, UNWRITTEN - 1)

    def use(self, where: Where, taints: np.ndarray, purpose: str) -> None:
        """Values that decide something. `purpose` follows "That value"."""
        origins = [*self._origins.values()]
        for number, count in zip(*np.unique(taints[taints > 0], return_counts=True), strict=True):
            origin = origins[number - 1]
            self.findings.add(
                origin.kind, [origin.where, where], count,
                lambda source, at, tell=origin.tell: f"{tell(source)} That value {purpose} at {at}.",
                is_garbage=True,
            )  # fmt: skip

    def check_index(
        self, where: Where, lanes: np.ndarray, pointers: np.ndarray, axis: int,
        indices: np.ndarray, lengths: np.ndarray,
    ) -> None:  # fmt: skip
        """Python's arrays have axes, and an index can leave its axis and stay in the array."""
        for i in (strays := np.flatnonzero((indices < 0) | (indices >= lengths)))[:1]:
            region = self.memory.nearest(int(pointers[i]))
            facts = region.name if region else "an array", axis, int(indices[i]), int(lengths[i])
            tell = partial(stories.bad_index, self.batch.name(lanes[i]), *facts)
            self.findings.add(findings.OUT_OF_BOUNDS, [where], len(strays), tell)

    def print(self, text: str) -> None:
        if len(self.printed) < limits.MOST_PRINTED:
            self.printed += text[: limits.MOST_PRINTED]
            self.printed += "\n[cut]\n" * (len(self.printed) >= limits.MOST_PRINTED)

    def note(self, where: Where, action: str, lanes: np.ndarray) -> None:
        """Add to the trace something that is not an access."""
        if self.trace is not None:
            self.trace.append(Event(where[0], action, *self._blocks_and_threads(lanes)))

    def _blocks_and_threads(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slots, threads = np.divmod(lanes, self.geometry.padded)
        return self.batch.blocks[slots], threads

    def _find(self, access: Access, found: np.ndarray) -> int:
        return accesses.locate(
            self.memory.table, access.addresses, access.lanes, access.size, access.space,
            access.kind >= shadow.WRITE, self.geometry.padded, found,
        )  # fmt: skip

    def _locate(self, access: Access) -> tuple[np.ndarray, int]:
        found = np.empty((len(access.lanes), accesses.FOUND_COLUMNS), np.int64)
        spaces = self._find(access, found)
        for failure in np.unique(found[found[:, WHERE] < 0, WHERE]) if spaces & 1 else ():
            self._report(access, failure, np.flatnonzero(found[:, WHERE] == failure))
        if self.trace is not None:
            self._trace(access)
        return found, spaces

    def _address(self, access: Access, i: int) -> int:
        return int(access.addresses[i]) & (0xFFFFFFFF if access.space > GLOBAL else -1)

    def _element(self, access: Access, i: int, item: int = 0) -> str:
        region = self.memory.nearest(address := self._address(access, i))
        assert region
        return region.element_at(address + item * access.itemsize, access.itemsize)

    def _trace(self, access: Access) -> None:
        action = "read" if access.kind <= shadow.ATOMIC_READ else "write"
        action = "atomic" if access.kind >= shadow.ATOMIC else action
        if (region := self.memory.nearest(self._address(access, 0))) and self.trace is not None:
            offsets = access.addresses - region.start
            offsets = offsets.astype(np.int32).astype(int) if access.space > GLOBAL else offsets
            facts = region.name, region.space == SHARED, offsets, access.size
            self.trace.append(
                Event(access.where[0], action, *self._blocks_and_threads(access.lanes), *facts)
            )

    def _report(self, access: Access, failure: int, places: np.ndarray) -> None:
        address, thread = self._address(access, places[0]), self.batch.name(access.lanes[places[0]])
        region = self.memory.nearest(address)
        if failure == accesses.OUTSIDE:
            facts = thread, access.kind, region, address, access.size, access.itemsize, access.space
            self.findings.add(
                findings.OUT_OF_BOUNDS,
                [access.where],
                len(places),
                partial(stories.out_of_bounds, *facts),
            )
        elif failure == accesses.MISALIGNED:
            tell = partial(stories.misaligned, thread, access.kind, region, address, access.size)
            self.findings.add(findings.MISALIGNED, [access.where], len(places), tell)
        else:
            (at,) = findings.name_lines(access.where)
            raise ValueError(f"{region.name} is read-only, but {thread} writes to it at {at}")

    def _leaving(self, access: Access, found: np.ndarray, taints: Taints) -> np.ndarray:
        """Garbage may be stored on the chip. In global memory it is a result."""
        if taints is None:
            return np.zeros((len(found), access.items), np.uint8)
        self.use(
            access.where, taints[(found[:, MARK] == 0) & (found[:, PLACE] != 0)], "reaches a result"
        )
        return np.ascontiguousarray(taints)

    def _with_origins(self, access: Access, taints: np.ndarray) -> np.ndarray:
        for i, item in np.argwhere(is_fresh := taints == UNWRITTEN)[:1]:
            thread, element = self.batch.name(access.lanes[i]), self._element(access, i, item)
            tell = partial(stories.unwritten, thread, element)
            taints[is_fresh] = self.taint(Origin(findings.UNINITIALIZED, access.where, tell))
        return taints

    def _count(
        self, access: Access, found: np.ndarray, spaces: int, may_pair: bool
    ) -> tuple[int, int]:
        request = found, access.addresses, access.lanes
        return (
            accesses.count_sectors(*request) if spaces & 1 << GLOBAL else 0,
            accesses.count_wavefronts(*request, access.size, may_pair)
            if spaces & 1 << SHARED
            else 0,
        )

    def _tick(self, access: Access) -> None:
        self.ordering.time += 1
        if self.ordering.time == len(self._site_at):
            self._site_at = np.concatenate([self._site_at, self._site_at])
        site = self._sites.setdefault((access.where, access.kind), len(self._sites))
        self._site_at[self.ordering.time] = site

    def _check_races(
        self, access: Access, found: np.ndarray, spaces: int, changes: np.ndarray = _NO_CHANGES
    ) -> None:
        if not spaces & (1 << GLOBAL | 1 << SHARED):
            return
        self._tick(access)
        ordering, memory = self.ordering, self._shadow
        memory.make_room(len(found), access.size)
        memory.scene[shadow.TIME], memory.scene[shadow.GRID_TIME] = (
            ordering.time,
            ordering.grid_time,
        )
        conflicts = np.empty((3 * len(found), 3), np.int64)
        count = shadow.check(
            found, access.lanes, access.size, access.kind, changes, memory.directory, memory.pages,
            memory.scene, ordering.block_times, ordering.warp_times, ordering.lane_times, conflicts,
        )  # fmt: skip
        if access.kind == shadow.ATOMIC_READ or access.kind >= shadow.ATOMIC:
            reads, writes = access.kind != shadow.ATOMIC, access.kind != shadow.ATOMIC_READ
            ordering.communicate(access.lanes, found[:, PLACE], reads, writes)
        if count:
            self._report_races(access, *conflicts[:count, :2].T)

    def _report_races(self, access: Access, places: np.ndarray, records: np.ndarray) -> None:
        threads, times = shadow.thread_and_time(records)
        lanes, are_atomic = access.lanes[places], records & shadow.IS_ATOMIC != 0
        is_race = ~self.ordering.are_ordered(lanes, threads, times, are_atomic)
        is_race |= records & shadow.IN_FLIGHT != 0
        sites, geometry = np.where(is_race, self._site_at[times], -1), self.geometry
        for site in np.unique(sites[is_race]):
            (where, kind), here = [*self._sites][site], np.flatnonzero(sites == site)
            # The pair that is furthest apart needs the strongest cure, so it tells the story.
            i = here[(threads[here] ^ (self.batch.first_thread + lanes[here])).argmax()]
            first, second = int(threads[i]), self.batch.first_thread + int(lanes[i])
            tell = partial(
                stories.race, stories.Side(first, geometry.name(first), kind),
                stories.Side(second, geometry.name(second), access.kind),
                self._element(access, places[i]), geometry.padded, self.dialect,
            )  # fmt: skip
            self.findings.add(findings.RACE, [where, access.where], len(here), tell)
