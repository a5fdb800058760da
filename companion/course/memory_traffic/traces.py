"""One warp's request to memory, picked out of the emulator's trace."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from companion.course.memory_traffic.probes import FLOAT_BYTES
from companion.emulator.checking.counting import BANKS
from companion.emulator.checking.trace import Event
from companion.hardware.limits import SECTOR_BYTES, WARP

SECTOR_FLOATS = SECTOR_BYTES // FLOAT_BYTES


class Request(NamedTuple):
    line: int
    lanes: np.ndarray  # those that take part
    indices: np.ndarray  # of each one's float

    @property
    def sectors(self) -> np.ndarray:
        return np.unique(self.indices // SECTOR_FLOATS)

    @property
    def bank_depths(self) -> np.ndarray:
        """How many different floats it wants from each bank."""
        return np.bincount(np.unique(self.indices) % BANKS, minlength=BANKS)


def first_request(events: Iterable[Event], action: str, warp: int) -> Request | None:
    """The first of those events in which that warp of block 0 does that."""
    for event in events:
        chosen = (event.blocks == 0) & (event.threads // WARP == warp)
        if event.action == action and chosen.any():
            lanes, indices = event.threads[chosen] % WARP, event.offsets[chosen] // FLOAT_BYTES
            return Request(event.line.number, lanes, indices)
    return None
