"""The checker: every access of a launch goes through it, to be made, judged and counted."""

from collections import defaultdict
from functools import partial

import numpy as np

from companion.emulator import limits
from companion.emulator.checking import atomics, counting, moves, stories, trace
from companion.emulator.checking.access import START_COPY, WRITE, Access
from companion.emulator.checking.findings import UNINITIALIZED, Counts, Findings, Line, Where
from companion.emulator.checking.garbage import RESULT, Origin, Origins, Taints
from companion.emulator.checking.geometry import Batch, Geometry
from companion.emulator.checking.memory import GLOBAL, SHARED, UNWRITTEN, Memory
from companion.emulator.checking.moves import MARK, PLACE
from companion.emulator.checking.ordering import Ordering
from companion.emulator.checking.races import Races
from companion.emulator.checking.strays import Strays

_IN_GLOBAL, _IN_SHARED = 1 << GLOBAL, 1 << SHARED  # in a set of spaces
_CAN_RACE = _IN_GLOBAL | _IN_SHARED
_NO_CHANGES = np.zeros(0, np.int64)


class Checker:
    def __init__(
        self, memory: Memory, geometry: Geometry, dialect: stories.Dialect, traces: bool = False
    ) -> None:
        self.memory, self.geometry = memory, geometry
        self.ordering, self.findings = Ordering(), Findings()
        self.origins = Origins(self.findings)
        self._races = Races(memory, self.ordering, self.findings, dialect)
        self.counts: dict[Line, Counts] = defaultdict(Counts)
        self.trace: list[trace.Event] | None = [] if traces else None
        self.printed = ""
        self.changes = 0  # how many accesses have changed memory

    def begin(self, batch: Batch) -> None:
        self.batch, self.strays = batch, Strays(self.memory, self.findings, batch)
        self.ordering.begin(batch)
        self._races.begin(batch)

    def load(self, access: Access, may_pair: bool = True) -> tuple[np.ndarray, Taints]:
        """A row of bytes for each lane. One that fails gets zeros."""
        found, spaces = self._admit(access)
        data = np.empty((len(found), access.size), np.uint8)
        taints = np.empty((len(found), access.items), np.uint8)
        is_tainted = moves.load(found, data, taints)
        if spaces & _CAN_RACE:
            counts = self.counts[access.where[0]]
            sectors, wavefronts = self._count(access, found, spaces, may_pair)
            counts.load_sectors += sectors
            counts.shared_load_wavefronts += wavefronts
            self._races.check(access, found, _NO_CHANGES)
        return data, self._with_origins(access, taints) if is_tainted else None

    def store(self, access: Access, data: np.ndarray, taints: Taints) -> None:
        found, spaces = self._admit(access)
        changes = np.empty(len(found), np.int64)
        self.changes += moves.store(found, data, self._marks_for(access, found, taints), changes)
        if not spaces & _CAN_RACE:
            return
        if access.kind != START_COPY:
            counts = self.counts[access.where[0]]
            sectors, wavefronts = self._count(access, found, spaces, may_pair=False)
            counts.store_sectors += sectors
            counts.shared_store_wavefronts += wavefronts
        self._races.check(access, found, changes)

    def update(
        self, access: Access, operation: int, given: np.ndarray, swaps: np.ndarray, taints: Taints
    ) -> tuple[np.ndarray, Taints]:
        """An atomic. Its operands, and the old values that it gives, are bits in int64."""
        found, spaces = self._admit(access)
        marks, olds = self._marks_for(access, found, taints), np.zeros(given.shape, np.int64)
        changes, size = np.empty(len(found), np.int64), access.itemsize
        self.changes += atomics.update(found, operation, size, given, swaps, olds, marks, changes)
        if spaces & _CAN_RACE:
            self._races.check(access, found, changes)
        return olds, self._with_origins(access, marks) if np.count_nonzero(marks) else None

    def end_copy(self, access: Access) -> None:
        """Its thread has waited for it."""
        found, _ = self._locate(access)
        self._races.check(access, found, _NO_CHANGES)

    def print(self, text: str) -> None:
        if len(self.printed) < limits.MOST_PRINTED:
            self.printed += text[: limits.MOST_PRINTED]
            if len(self.printed) >= limits.MOST_PRINTED:
                self.printed += "\n[cut]\n"

    def trace_barrier(self, where: Where, lanes: np.ndarray) -> None:
        if self.trace is not None:
            self.trace.append(trace.event_of(self.batch, where, "barrier", lanes))

    def _locate(self, access: Access) -> tuple[np.ndarray, int]:
        """What `moves.locate` finds for each lane, and the set of spaces."""
        found = np.empty((len(access.lanes), moves.FOUND_COLUMNS), np.int64)
        spaces = moves.locate(
            self.memory.table, access.addresses, access.lanes, access.size, access.space,
            access.kind >= WRITE, self.geometry.padded, found,
        )  # fmt: skip
        return found, spaces

    def _admit(self, access: Access) -> tuple[np.ndarray, int]:
        """Locate it, report the lanes that stray, and trace it."""
        found, spaces = self._locate(access)
        if spaces & moves.SOME_FAILED:
            self.strays.report(access, found)
        if self.trace is not None and (region := self.memory.nearest(access.address_at(0))):
            self.trace.append(trace.event_of_access(self.batch, access, region))
        return found, spaces

    def _marks_for(self, access: Access, found: np.ndarray, taints: Taints) -> np.ndarray:
        """Garbage may be stored on the chip. In global memory it is a result."""
        if taints is None:
            return np.zeros((len(found), access.items), np.uint8)
        is_result = (found[:, MARK] == 0) & (found[:, PLACE] != 0)
        self.origins.use(access.where, taints[is_result], RESULT)
        return np.ascontiguousarray(taints)

    def _with_origins(self, access: Access, taints: np.ndarray) -> np.ndarray:
        """This access is the origin of the garbage that it finds unwritten."""
        is_unwritten = taints == UNWRITTEN
        if is_unwritten.any():
            place, item = divmod(int(is_unwritten.argmax()), access.items)
            address = access.address_at(place) + item * access.itemsize
            element = self.memory.element_at(address, access.itemsize)
            tell = partial(stories.unwritten, self.batch.name(access.lanes[place]), element)
            taints[is_unwritten] = self.origins.taint_for(Origin(UNINITIALIZED, access.where, tell))
        return taints

    def _count(
        self, access: Access, found: np.ndarray, spaces: int, may_pair: bool
    ) -> tuple[int, int]:
        addresses, lanes, sectors, wavefronts = access.addresses, access.lanes, 0, 0
        if spaces & _IN_GLOBAL:
            sectors = counting.sectors(found, addresses, lanes)
        if spaces & _IN_SHARED:
            wavefronts = counting.wavefronts(found, addresses, lanes, access.size, may_pair)
        return sectors, wavefronts
