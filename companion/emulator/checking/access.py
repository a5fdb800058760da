"""An access to memory, as an instruction or a simulated thread hands it to the checker."""

from dataclasses import dataclass, replace

import numpy as np

from companion.emulator.checking.findings import Where
from companion.emulator.checking.memory import GLOBAL

# The kinds, with those that write last. An observing atomic is one whose result the kernel uses.
READ, ATOMIC_READ, WRITE, START_COPY, END_COPY, ATOMIC, OBSERVING_ATOMIC = range(7)


@dataclass(slots=True)
class Access:
    """One instruction's access, for each lane that runs it."""

    where: Where
    kind: int
    space: int
    lanes: np.ndarray  # ascending
    addresses: np.ndarray  # int64
    itemsize: int
    items: int = 1

    @property
    def size(self) -> int:
        return self.itemsize * self.items

    def address_at(self, place: int) -> int:
        """Outside global memory, only an address's low 32 bits count."""
        address = int(self.addresses[place])
        return address & 0xFFFFFFFF if self.space > GLOBAL else address

    def part(self, chosen: np.ndarray) -> "Access":
        return replace(self, lanes=self.lanes[chosen], addresses=self.addresses[chosen])
