"""The compiled loops that find, move and count one instruction's accesses, lane by lane.

`locate` is all that stands between a kernel and this process's memory. It gives a place only to an
access that lies wholly inside a region, and the other loops skip a lane that has none.
"""

import numpy as np

from companion.emulator.checking.memory import (
    GENERIC,
    GLOBAL,
    GRANULE_BITS,
    HIGH,
    HOST,
    IS_WRITEABLE,
    LOW,
    MARKS,
    SHADOW,
    SHARED,
    SPACE,
    START,
    STRIDE,
)
from companion.hardware.cpu import compiled, inlined
from companion.hardware.jobs import values_at
from companion.hardware.limits import SECTOR_BYTES, WARP

# What `locate` finds for each lane: its bytes and their marks in this process, its space, and for
# the race checker its first granule, and the logarithm of a granule's bytes.
PLACE, MARK, WHERE, GRANULE, BITS = range(5)
FOUND_COLUMNS = 5
OUTSIDE, MISALIGNED, READ_ONLY = -1, -2, -3  # in place of a space
BANKS, BANK_BYTES = 32, 4
BYTE = np.uint8(0)
ALLOCATION_SHIFT = 44  # a granule's number has its allocation's number above this many bits


@compiled
def locate(
    table: np.ndarray, addresses: np.ndarray, lanes: np.ndarray, size: int, space: int,
    writes: bool, padded: int, found: np.ndarray,
) -> int:  # fmt: skip
    """Gives the set of spaces that were touched, as bits. Bit 0 says that some lane failed."""
    row, touched, block, block_end = 0, 0, 0, 0
    for i in range(len(lanes)):
        address = addresses[i] if space <= GLOBAL else addresses[i] & 0xFFFFFFFF
        if not table[row, LOW] <= address < table[row, HIGH]:  # neighbours mostly share a region
            row = len(table) - 1
            while table[row, LOW] > address:
                row -= 1
        offset, where = address - table[row, START], table[row, SPACE]
        if row == 0 or address > table[row, HIGH] - size or space not in (GENERIC, where):
            where = OUTSIDE
        elif writes and not table[row, IS_WRITEABLE]:
            where = READ_ONLY
        elif offset & (size - 1):
            where = MISALIGNED  # it is still made, or what follows would seem faulty too
        found[i, PLACE], found[i, MARK], found[i, WHERE], found[i, GRANULE] = 0, 0, where, -1
        touched |= 1 << max(where, 0)
        if where in (OUTSIDE, READ_ONLY):
            continue
        if lanes[i] >= block_end:
            block = lanes[i] // padded
            block_end = (block + 1) * padded
        offset += table[row, STRIDE] * (block if table[row, SPACE] == SHARED else lanes[i])
        found[i, PLACE], found[i, BITS] = table[row, HOST] + offset, table[row, GRANULE_BITS]
        if table[row, MARKS]:
            found[i, MARK] = found[i, PLACE] + table[row, MARKS]
        if table[row, SHADOW] >= 0 and where != MISALIGNED:
            found[i, GRANULE] = (table[row, SHADOW] << ALLOCATION_SHIFT) + (
                offset >> found[i, BITS]
            )
    return touched


@compiled
def load(found: np.ndarray, data: np.ndarray, taints: np.ndarray) -> bool:
    """Gives whether any value is tainted. One is if all its bytes are, so padding taints none."""
    itemsize, tainted = data.shape[1] // taints.shape[1], 0
    for i in range(len(found)):
        source, marks = values_at(found[i, PLACE], BYTE), values_at(found[i, MARK], BYTE)
        for byte in range(data.shape[1]):
            data[i, byte] = source[byte] if found[i, PLACE] else 0
        for item in range(taints.shape[1]):
            taint = marks[item * itemsize] if found[i, MARK] else 0
            for byte in range(1, itemsize if taint else 0):
                taint = min(taint, marks[item * itemsize + byte])
            taints[i, item] = taint
            tainted |= taint
    return tainted != 0


@compiled
def store(found: np.ndarray, data: np.ndarray, taints: np.ndarray, changes: np.ndarray) -> bool:
    """`changes` gets a bit for each byte that a lane changes. Gives whether any lane did."""
    itemsize, changed = data.shape[1] // taints.shape[1], 0
    for i in range(len(found)):
        target, marks = values_at(found[i, PLACE], BYTE), values_at(found[i, MARK], BYTE)
        bits = 0
        for byte in range(data.shape[1] if found[i, PLACE] else 0):
            bits |= (target[byte] != data[i, byte]) << byte
            target[byte] = data[i, byte]
        for item in range(taints.shape[1] if found[i, MARK] else 0):
            for byte in range(itemsize):
                marks[item * itemsize + byte] = taints[i, item]
        changes[i] = bits
        changed |= bits
    return changed != 0


@inlined
def _add_if_new(items: np.ndarray, count: int, item: int) -> int:
    for earlier in range(count - 1, -1, -1):
        if items[earlier] == item:
            return count
    items[count] = item
    return count + 1


@compiled
def count_sectors(found: np.ndarray, addresses: np.ndarray, lanes: np.ndarray) -> int:
    """For each warp's request to global memory, the sectors that its lanes touch."""
    sectors, total, count, warp = np.empty(WARP, np.int64), 0, 0, -1
    for i in range(len(lanes)):
        if lanes[i] // WARP != warp:
            total, count, warp = total + count, 0, lanes[i] // WARP
        if found[i, WHERE] == GLOBAL:
            count = _add_if_new(sectors, count, addresses[i] // SECTOR_BYTES)
    return total + count


@inlined
def _pairs_up(offsets: np.ndarray, partner: int) -> bool:
    for lane in range(WARP):
        other = offsets[lane ^ partner]
        if offsets[lane] >= 0 and other >= 0 and other != offsets[lane]:
            return False
    return True


@inlined
def _warp_wavefronts(offsets: np.ndarray, size: int, may_pair: bool, scratch: np.ndarray) -> int:
    """A wavefront serves one word of each bank, to a phase: as many lanes as make 128 bytes.

    A phase of a load has twice the lanes, if they pair up to ask for the same addresses.
    """
    phase = min(WARP, BANKS * BANK_BYTES // size)
    if phase < WARP and may_pair and (_pairs_up(offsets, 1) or _pairs_up(offsets, 2)):
        phase *= 2
    width, total = max(size // BANK_BYTES, 1), 0  # an access takes `width` neighbouring banks
    depths = scratch[BANKS]
    for first in range(0, WARP, phase):
        deepest = 0
        for bank in range(BANKS):
            depths[bank] = 0
        for lane in range(first, first + phase):
            if offsets[lane] >= 0:
                word = offsets[lane] // BANK_BYTES
                bank = word % BANKS // width
                depths[bank] = _add_if_new(scratch[bank], depths[bank], word)
                deepest = max(deepest, depths[bank])
        total += deepest
    return total


@compiled
def count_wavefronts(
    found: np.ndarray, addresses: np.ndarray, lanes: np.ndarray, size: int, may_pair: bool
) -> int:
    """For each warp's request to shared memory, the turns that its busiest banks take."""
    offsets, scratch = np.empty(WARP, np.int64), np.empty((BANKS + 1, WARP), np.int64)
    total, i = 0, 0
    while i < len(lanes):
        warp = lanes[i] // WARP
        for lane in range(WARP):
            offsets[lane] = -1
        while i < len(lanes) and lanes[i] // WARP == warp:
            if found[i, WHERE] == SHARED:
                offsets[lanes[i] % WARP] = addresses[i] & 0xFFFFFFFF
            i += 1
        total += _warp_wavefronts(offsets, size, may_pair, scratch)
    return total
