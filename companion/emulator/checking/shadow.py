"""The race checker's memory: who last read and wrote each granule, and when.

A race is a pair of accesses that nothing orders, so one reader is too few to remember: it may be
the writer's own neighbour. For each kind of access we keep the latest, and the latest from another
lane, another warp and another block than that one. Whatever barriers do not order is among those.

Records are kept in small pages, found by hashing, so memory follows the bytes that are touched.
"""

from typing import NamedTuple

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.access import (
    ATOMIC,
    ATOMIC_READ,
    END_COPY,
    OBSERVING_ATOMIC,
    READ,
    START_COPY,
    WRITE,
)
from companion.emulator.checking.memory import SHARED
from companion.emulator.checking.moves import BITS, GRANULE, WHERE
from companion.hardware.cpu import compiled, inlined
from companion.hardware.limits import WARP

SETS, SLOTS, PAGE = 3, 4, 8  # a page has one set's slots, for that many granules
READS, WRITES, ATOMICS = range(SETS)
LATEST, OTHER_LANE, OTHER_WARP, OTHER_BLOCK = range(SLOTS)
ORDERED = -1  # in place of a slot
# A record is a time, a thread and these flags, in 32, 30 and 2 bits. Time starts at 1.
IN_FLIGHT, IS_ATOMIC = 1, 2
# The fields of `scene`.
_FIELDS = 7
TIME, FIRST_THREAD, PADDED, GRID_TIME, HAS_REPLICAS, PAGES_USED, ENTRIES_USED = range(_FIELDS)
_KEY, _EMPTY = SETS, -1  # a directory's entry has a page for each set, or 0, and then its key


def thread_and_time(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (records & 0xFFFFFFFF) >> 2, records >> 32


class _Observer(NamedTuple):
    """The thread that makes an access, and up to when barriers have ordered others before it."""

    thread: int
    lane: int
    block_start: int  # its block's first thread
    block_end: int
    grid_time: int
    block_time: int
    warp_time: int
    lane_times: np.ndarray
    is_in_shared: bool


@inlined
def _entry_for(directory: np.ndarray, key: int) -> int:
    """Eight neighbouring pages get neighbouring entries, which keeps a sweep in the cache."""
    last = len(directory) - 1
    scattered = ((key >> 3) * 0x1E3779B97F4A7C15) >> 29
    entry = (scattered << 3 | key & 7) & last
    while directory[entry, _KEY] != key and directory[entry, _KEY] != _EMPTY:
        entry = (entry + 9) & last
    return entry


@compiled
def _move_entries(old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, _KEY] != _EMPTY:
            entry = _entry_for(new, old[row, _KEY])
            for column in range(SETS + 1):
                new[entry, column] = old[row, column]


@inlined
def _claim(directory: np.ndarray, key: int, own_set: int, scene: np.ndarray) -> int:
    """The key's entry, with a page for that set."""
    entry = _entry_for(directory, key)
    if directory[entry, _KEY] == _EMPTY:
        directory[entry, _KEY] = key
        scene[ENTRIES_USED] += 1
    if not directory[entry, own_set]:
        directory[entry, own_set] = scene[PAGES_USED]
        scene[PAGES_USED] += 1
    return entry


@inlined
def _distance(record: int, me: _Observer) -> int:
    """How far away the record's thread is, as a slot; or ORDERED, if it cannot race with `me`."""
    if not record:
        return ORDERED
    thread, time = (record & 0xFFFFFFFF) >> 2, record >> 32
    if not me.block_start <= thread < me.block_end:
        if me.is_in_shared:  # an earlier block had this memory
            return ORDERED
        distance, synced = OTHER_BLOCK, me.grid_time
    elif thread // WARP != me.thread // WARP:
        distance, synced = OTHER_WARP, me.block_time
    elif thread != me.thread:
        with_lane = me.lane_times[me.lane, thread % WARP]
        distance, synced = OTHER_LANE, max(me.block_time, me.warp_time, with_lane)
    else:
        distance, synced = LATEST, time
    return distance if time > synced or record & IN_FLIGHT else ORDERED


@inlined
def _conflicting_access(pages: np.ndarray, page: int, at: int, own: int, me: _Observer) -> int:
    """A record of that granule which may race with `own`, or 0."""
    for slot in range(SLOTS):
        record = pages[page, at, slot]
        if _distance(record, me) != ORDERED and not record & own & IS_ATOMIC:
            return record
    return 0


@inlined
def _remember(
    pages: np.ndarray, page: int, at: int, own: int, me: _Observer, supersedes: bool
) -> None:
    """An access supersedes the others if whatever races with them also races with it."""
    latest = pages[page, at, LATEST]
    if supersedes:
        for slot in range(SLOTS):
            pages[page, at, slot] = 0
    else:
        distance = _distance(latest, me)
        if distance != ORDERED:
            pages[page, at, distance] = latest
    pages[page, at, LATEST] = own


@inlined
def _is_replica(latest: int, own: int, kind: int, me: _Observer) -> bool:
    """Triton gives one element to several of a block's threads, and the first stands for them all.

    All of them load it, and only the first stores the result. All of them store it to shared
    memory, where their sums may differ in the last bit.
    """
    is_same_block = me.block_start <= (latest & 0xFFFFFFFF) >> 2 < me.block_end
    is_same_instruction = latest >> 32 == own >> 32
    return is_same_block and is_same_instruction and kind == (WRITE if me.is_in_shared else READ)


@inlined
def _land_copy(pages: np.ndarray, page: int, at: int, own: int) -> None:
    """The thread's copy in flight becomes a plain write, made now."""
    for slot in range(SLOTS):
        if pages[page, at, slot] & 0xFFFFFFFF == own & 0xFFFFFFFF | IN_FLIGHT:
            pages[page, at, slot] = own


@inlined
def _set_and_flags(kind: int) -> tuple[int, int]:
    if kind >= ATOMIC:
        return ATOMICS, IS_ATOMIC
    if kind > ATOMIC_READ:
        return WRITES, IN_FLIGHT if kind == START_COPY else 0
    return READS, IS_ATOMIC if kind == ATOMIC_READ else 0


@compiled
def check(
    found: np.ndarray, lanes: np.ndarray, size: int, kind: int, changes: np.ndarray,
    directory: np.ndarray, pages: np.ndarray, scene: np.ndarray, block_times: np.ndarray,
    warp_times: np.ndarray, lane_times: np.ndarray, conflicts: np.ndarray,
) -> int:  # fmt: skip
    """Record each lane's access. List the earlier ones that no barrier orders before it.

    A conflict is the lane's place in `lanes`, and the earlier record. A lane has at most one with
    each set. Writes conflict with each other only where they change the value.
    """
    own_set, flags = _set_and_flags(kind)
    count, key, entry, block, block_start, block_end = 0, -1, 0, 0, 0, 0
    for i in range(len(lanes)):
        if found[i, GRANULE] < 0:
            continue
        lane, thread = lanes[i], scene[FIRST_THREAD] + lanes[i]
        if thread >= block_end:
            block = lane // scene[PADDED]
            block_start = scene[FIRST_THREAD] + block * scene[PADDED]
            block_end = block_start + scene[PADDED]
        me = _Observer(
            thread, lane, block_start, block_end, scene[GRID_TIME], block_times[block],
            warp_times[lane // WARP], lane_times, found[i, WHERE] == SHARED,
        )  # fmt: skip
        own, listed_sets = scene[TIME] << 32 | thread << 2 | flags, 0
        granule_bytes = 1 << found[i, BITS]
        for part in range(max(size >> found[i, BITS], 1)):
            granule = found[i, GRANULE] + part
            if granule // PAGE != key:
                key = granule // PAGE
                entry = _claim(directory, key, own_set, scene)
            own_page, at = directory[entry, own_set], granule % PAGE
            if kind == END_COPY:
                _land_copy(pages, own_page, at, own)
                continue
            if scene[HAS_REPLICAS] and _is_replica(pages[own_page, at, LATEST], own, kind, me):
                continue
            its_bytes = ((1 << granule_bytes) - 1) << part * granule_bytes
            is_new = own_set == WRITES and changes[i] & its_bytes != 0
            for other_set in range(SETS):
                page = directory[entry, other_set]
                if not page or listed_sets >> other_set & 1 or (page == own_page and not is_new):
                    continue
                earlier = _conflicting_access(pages, page, at, own, me)
                if earlier:
                    conflicts[count, 0], conflicts[count, 1] = i, earlier
                    count += 1
                    listed_sets |= 1 << other_set
            _remember(pages, own_page, at, own, me, is_new or kind == OBSERVING_ATOMIC)
    return count


class Shadow:
    def __init__(self) -> None:
        self.directory: np.ndarray = np.zeros((0, SETS + 1), np.int64)
        self.pages: np.ndarray = np.zeros((0, PAGE, SLOTS), np.int64)
        self.scene = np.zeros(_FIELDS, np.int64)
        self.scene[PAGES_USED] = 1  # page 0 stands for none

    def make_room(self, lanes: int, size: int) -> None:
        """For an access of each lane, all on new pages."""
        more = lanes * -(-size // PAGE)
        if (pages := self.scene.item(PAGES_USED) + more) > len(self.pages):
            self._grow_pages(pages)
        if (entries := 3 * (self.scene.item(ENTRIES_USED) + more) // 2 + 64) > len(self.directory):
            self._grow_directory(entries)

    def _grow_pages(self, needed: int) -> None:
        if needed * PAGE * SLOTS * self.pages.itemsize > limits.MOST_SHADOW_BYTES:
            raise ValueError(
                "the launch touches so much memory that checking it takes over "
                f"{limits.MOST_SHADOW_BYTES >> 30} GiB, the limit. Run some of its blocks, "
                "as in blocks=[0, -1]"
            )
        used = self.pages[: self.scene[PAGES_USED]]
        self.pages = np.zeros((2 * needed, PAGE, SLOTS), np.int64)
        self.pages[: len(used)] = used

    def _grow_directory(self, needed: int) -> None:
        old = self.directory
        self.directory = np.zeros((1 << needed.bit_length(), SETS + 1), np.int64)
        self.directory[:, _KEY] = _EMPTY
        _move_entries(old, self.directory)
