"""The race checker's memory: who last read and wrote each granule, and when.

A race is a pair of accesses that nothing orders, so one reader is too few to remember: it may be
the writer's own neighbour. For each kind of access we keep the latest, and the latest from another
lane, another warp and another block than that one. Whatever barriers do not order is among those.

Records are kept in small pages, found by hashing, so memory follows the bytes that are touched.
"""

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.accesses import BITS, GRANULE, WHERE
from companion.emulator.checking.memory import SHARED
from companion.hardware.cpu import compiled, inlined
from companion.hardware.limits import WARP

READS, WRITES, ATOMICS = range(3)  # the three sets of records that a granule can have
LATEST, OTHER_LANE, OTHER_WARP, OTHER_BLOCK = range(4)
PAGE = 8  # granules
# A record is a time, a thread and these flags, in 32, 30 and 2 bits. Time starts at 1.
IN_FLIGHT, IS_ATOMIC = 1, 2
# What an access can be. An observing atomic is one whose result the kernel uses.
READ, ATOMIC_READ, WRITE, START_COPY, END_COPY, ATOMIC, OBSERVING_ATOMIC = range(7)
# The fields of `scene`.
TIME, FIRST_THREAD, PADDED, GRID_TIME, PAGES_USED, ENTRIES_USED = range(6)
_KEY, _EMPTY = 3, -1  # a directory's entry has a page for each set, or 0, and then its key


def thread_and_time(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (records & 0xFFFFFFFF) >> 2, records >> 32


@inlined
def _entry_for(directory: np.ndarray, key: int) -> int:
    """Eight neighbouring pages get neighbouring entries, which keeps a sweep in the cache."""
    entry = ((key >> 3) * 0x1E3779B97F4A7C15 >> 29 << 3 | key & 7) & len(directory) - 1
    while directory[entry, _KEY] != key and directory[entry, _KEY] != _EMPTY:
        entry = entry + 9 & len(directory) - 1
    return entry


@compiled
def _move_entries(old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, _KEY] != _EMPTY:
            entry = _entry_for(new, old[row, _KEY])
            for column in range(4):
                new[entry, column] = old[row, column]


@inlined
def _distance(record: int, lane: int, block_start: int, scene: np.ndarray) -> int:
    other = ((record & 0xFFFFFFFF) >> 2) - scene[FIRST_THREAD]
    if not block_start <= other < block_start + scene[PADDED]:
        return OTHER_BLOCK
    return LATEST if other == lane else OTHER_LANE if other // WARP == lane // WARP else OTHER_WARP


@compiled
def check(
    found: np.ndarray, lanes: np.ndarray, size: int, kind: int, changes: np.ndarray,
    directory: np.ndarray, pages: np.ndarray, scene: np.ndarray, block_times: np.ndarray,
    warp_times: np.ndarray, lane_times: np.ndarray, conflicts: np.ndarray,
) -> int:  # fmt: skip
    """Record each lane's access. List the earlier ones that no barrier orders before it.

    A conflict is the lane's place in `lanes`, the earlier record, and that record's set.
    """
    mine = READS if kind <= ATOMIC_READ else WRITES if kind <= END_COPY else ATOMICS
    flags = IN_FLIGHT if kind == START_COPY else IS_ATOMIC * (kind == ATOMIC_READ or kind >= ATOMIC)
    count, key, entry, block, block_start = 0, -1, 0, -1, -scene[PADDED]
    for i in range(len(lanes)):
        lane, listed = lanes[i], 0
        if found[i, GRANULE] < 0:
            continue
        if lane >= block_start + scene[PADDED]:
            block = lane // scene[PADDED]
            block_start = block * scene[PADDED]
        own = scene[TIME] << 32 | (scene[FIRST_THREAD] + lane) << 2 | flags
        for part in range(max(size >> found[i, BITS], 1)):
            granule = found[i, GRANULE] + part
            if granule // PAGE != key:
                key = granule // PAGE
                entry = _entry_for(directory, key)
                scene[ENTRIES_USED] += directory[entry, _KEY] == _EMPTY
                directory[entry, _KEY] = key
                if not directory[entry, mine]:
                    directory[entry, mine] = scene[PAGES_USED]
                    scene[PAGES_USED] += 1
            at, granule_bytes = granule % PAGE, 1 << found[i, BITS]
            is_new = (
                mine == WRITES and (changes[i] >> part * granule_bytes) % (1 << granule_bytes) != 0
            )
            for theirs in range(3):
                page = directory[entry, theirs]
                can_race = kind != END_COPY and (theirs != mine or is_new)
                for slot in range(4 if page and can_race else 1 if theirs == mine else 0):
                    record = pages[page, at, slot]
                    if not record:
                        continue
                    distance, time = _distance(record, lane, block_start, scene), record >> 32
                    if distance == OTHER_BLOCK and found[i, WHERE] == SHARED:
                        continue  # an earlier block had this memory
                    if not record & IN_FLIGHT and (
                        distance == LATEST
                        or time <= scene[GRID_TIME]
                        or (distance <= OTHER_WARP and time <= block_times[block])
                        or (distance == OTHER_LANE and time <= warp_times[lane // WARP])
                        or (
                            distance == OTHER_LANE
                            and time <= lane_times[lane, (record >> 2) % WARP]
                        )
                    ):
                        continue
                    if can_race and not record & flags & IS_ATOMIC and not listed >> theirs & 1:
                        conflicts[count, 0], conflicts[count, 1], conflicts[count, 2] = (
                            i,
                            record,
                            theirs,
                        )
                        count, listed = count + 1, listed | 1 << theirs
                    if theirs == mine and slot == LATEST and kind != END_COPY:
                        pages[page, at, distance] = record
            page = directory[entry, mine]
            for slot in range(4):
                record = pages[page, at, slot]
                if kind == END_COPY:
                    if record & 0xFFFFFFFF == own & 0xFFFFFFFF | IN_FLIGHT:
                        pages[page, at, slot] = own
                elif slot == LATEST:
                    pages[page, at, slot] = own
                elif is_new or kind == OBSERVING_ATOMIC:  # the others are now behind this one
                    pages[page, at, slot] = 0
    return count


class Shadow:
    def __init__(self) -> None:
        self.directory = np.zeros((0, 4), np.int64)
        self.pages = np.zeros((0, PAGE, 4), np.int64)
        self.scene = np.array([0, 0, 0, 0, 1, 0])  # page 0 stands for none

    def make_room(self, lanes: int, size: int) -> None:
        """For an access of each lane, all on new pages."""
        more = lanes * -(-size // PAGE)
        *_, pages_used, entries_used = self.scene.tolist()
        if (needed := pages_used + more) > len(self.pages):
            if needed * PAGE * 32 > limits.MOST_SHADOW_BYTES:
                raise ValueError(
                    f"the launch touches so much memory that checking it takes over "
                    f"{limits.MOST_SHADOW_BYTES >> 30} GiB, the limit. Run some of its blocks, "
                    "as in blocks=[0, -1]"
                )
            old, self.pages = self.pages, np.zeros((2 * needed, PAGE, 4), np.int64)
            self.pages[: min(pages_used, len(old))] = old[:pages_used]
        if (needed := 3 * (entries_used + more) // 2 + 64) > len(self.directory):
            old, self.directory = self.directory, np.zeros((1 << needed.bit_length(), 4), np.int64)
            self.directory[:, _KEY] = _EMPTY
            _move_entries(old, self.directory)
