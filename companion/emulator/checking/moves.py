"""The compiled loops that find and move one instruction's bytes, lane by lane.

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

# What `locate` finds for each lane: its bytes and their marks in this process, its space, and for
# the race checker its first granule, and the logarithm of a granule's bytes.
PLACE, MARK, WHERE, GRANULE, BITS = range(5)
FOUND_COLUMNS = 5
OUTSIDE, MISALIGNED, READ_ONLY = -1, -2, -3  # in place of a space
SOME_FAILED = 1  # in the set of spaces that were touched, since none is generic
BYTE = np.uint8(0)
ALLOCATION_SHIFT = 44  # a granule's number has its allocation's number above this many bits


@inlined
def _holds(table: np.ndarray, row: int, address: int, size: int) -> bool:
    return table[row, LOW] <= address <= table[row, HIGH] - size


@inlined
def _row_holding(table: np.ndarray, address: int, size: int) -> int:
    row = len(table) - 1
    while row > 0 and not _holds(table, row, address, size):
        row -= 1
    return row


@compiled
def locate(
    table: np.ndarray, addresses: np.ndarray, lanes: np.ndarray, size: int, space: int,
    writes: bool, padded: int, found: np.ndarray,
) -> int:  # fmt: skip
    """Gives the set of spaces that were touched, as bits."""
    row, touched, block, block_end = 0, 0, 0, 0
    for i in range(len(lanes)):
        address = addresses[i] if space <= GLOBAL else addresses[i] & 0xFFFFFFFF
        if not _holds(table, row, address, size):  # neighbours mostly share a region
            row = _row_holding(table, address, size)
        offset, where = address - table[row, START], table[row, SPACE]
        if row == 0 or space not in (GENERIC, where):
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
        owner = block if table[row, SPACE] == SHARED else lanes[i]
        offset += owner * table[row, STRIDE]
        found[i, PLACE], found[i, BITS] = table[row, HOST] + offset, table[row, GRANULE_BITS]
        if table[row, MARKS]:
            found[i, MARK] = found[i, PLACE] + table[row, MARKS]
        if table[row, SHADOW] >= 0 and where != MISALIGNED:
            first_granule = table[row, SHADOW] << ALLOCATION_SHIFT
            found[i, GRANULE] = first_granule + (offset >> found[i, BITS])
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
            if taint:
                for byte in range(1, itemsize):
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
        if found[i, PLACE]:
            for byte in range(data.shape[1]):
                bits |= (target[byte] != data[i, byte]) << byte
                target[byte] = data[i, byte]
        if found[i, MARK]:
            for item in range(taints.shape[1]):
                for byte in range(itemsize):
                    marks[item * itemsize + byte] = taints[i, item]
        changes[i] = bits
        changed |= bits
    return changed != 0
