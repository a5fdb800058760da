"""What a launch did, step by step, for pictures."""

from typing import NamedTuple

import numpy as np

from companion.emulator.checking.access import ATOMIC, WRITE, Access
from companion.emulator.checking.findings import Line, Where
from companion.emulator.checking.geometry import Batch
from companion.emulator.checking.memory import GLOBAL, SHARED, Region


class Event(NamedTuple):
    """One instruction, and the threads that ran it together."""

    line: Line
    action: str  # "read", "write", "atomic" or "barrier"
    blocks: np.ndarray  # for each thread, its block's number in the grid
    threads: np.ndarray  # and its own in the block
    array: str = ""
    is_shared: bool = False
    offsets: np.ndarray = np.zeros(0, int)  # in bytes, from the start of the array's allocation
    size: int = 0  # of each thread's access, in bytes


def _action(kind: int) -> str:
    if kind >= ATOMIC:
        return "atomic"
    return "write" if kind >= WRITE else "read"


def event_of(batch: Batch, where: Where, action: str, lanes: np.ndarray) -> Event:
    slots, threads = np.divmod(lanes, batch.geometry.padded)
    return Event(where[0], action, batch.blocks[slots], threads)


def event_of_access(batch: Batch, access: Access, region: Region) -> Event:
    offsets = access.addresses - region.start
    if access.space > GLOBAL:
        offsets = offsets.astype(np.int32).astype(int)
    return event_of(batch, access.where, _action(access.kind), access.lanes)._replace(
        array=region.name, is_shared=region.space == SHARED, offsets=offsets, size=access.size
    )
