"""What the hardware would count for one instruction's accesses: sectors and wavefronts."""

import numpy as np

from companion.emulator.checking.memory import GLOBAL, SHARED
from companion.emulator.checking.moves import WHERE
from companion.hardware.cpu import compiled, inlined
from companion.hardware.limits import SECTOR_BYTES, WARP

BANKS, BANK_BYTES = 32, 4
_IDLE = -1  # in place of a lane's offset


@inlined
def _add_if_new(items: np.ndarray, count: int, item: int) -> int:
    for earlier in range(count - 1, -1, -1):
        if items[earlier] == item:
            return count
    items[count] = item
    return count + 1


@compiled
def sectors(found: np.ndarray, addresses: np.ndarray, lanes: np.ndarray) -> int:
    """For each warp's request to global memory, the sectors that its lanes touch."""
    touched, total, count, warp = np.empty(WARP, np.int64), 0, 0, -1
    for i in range(len(lanes)):
        if lanes[i] // WARP != warp:
            total, count, warp = total + count, 0, lanes[i] // WARP
        if found[i, WHERE] == GLOBAL:
            count = _add_if_new(touched, count, addresses[i] // SECTOR_BYTES)
    return total + count


@inlined
def _pairs_up(offsets: np.ndarray, partner: int) -> bool:
    for lane in range(WARP):
        other = offsets[lane ^ partner]
        if offsets[lane] != _IDLE and other != _IDLE and other != offsets[lane]:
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
    total, depths = 0, scratch[BANKS]
    for first in range(0, WARP, phase):
        deepest = 0
        for bank in range(BANKS):
            depths[bank] = 0
        for lane in range(first, first + phase):
            if offsets[lane] != _IDLE:
                word = offsets[lane] // BANK_BYTES  # a wide access is aligned, so its first will do
                bank = word % BANKS
                depths[bank] = _add_if_new(scratch[bank], depths[bank], word)
                deepest = max(deepest, depths[bank])
        total += deepest
    return total


@compiled
def wavefronts(
    found: np.ndarray, addresses: np.ndarray, lanes: np.ndarray, size: int, may_pair: bool
) -> int:
    """For each warp's request to shared memory, the turns that its busiest banks take."""
    offsets, scratch = np.empty(WARP, np.int64), np.empty((BANKS + 1, WARP), np.int64)
    total, i = 0, 0
    while i < len(lanes):
        warp = lanes[i] // WARP
        for lane in range(WARP):
            offsets[lane] = _IDLE
        while i < len(lanes) and lanes[i] // WARP == warp:
            if found[i, WHERE] == SHARED:
                offsets[lanes[i] % WARP] = addresses[i] & 0xFFFFFFFF
            i += 1
        total += _warp_wavefronts(offsets, size, may_pair, scratch)
    return total
