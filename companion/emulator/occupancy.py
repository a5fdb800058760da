"""How many blocks a multiprocessor holds at once. The sizes are those of compute capability 8.0."""

from typing import NamedTuple

from companion.hardware.limits import WARP

MOST_WARPS, MOST_BLOCKS = 64, 32
REGISTERS, QUARTERS, REGISTER_UNIT = 65_536, 4, 256  # a warp's are in one quarter, in whole units
SHARED_BYTES, SHARED_UNIT, SHARED_RESERVED = 164 << 10, 128, 1024  # each block has some reserved


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Residency(NamedTuple):
    """How many blocks each resource has room for."""

    warps_a_block: int
    by_threads: int
    by_registers: int
    by_shared_memory: int

    @classmethod
    def of(cls, threads: int, registers: int, shared_bytes: int) -> "Residency":
        warps = -(-threads // WARP)
        registers_a_warp = _rounded_up(max(registers, 1) * WARP, REGISTER_UNIT)
        warps_a_quarter = REGISTERS // QUARTERS // registers_a_warp
        return cls(
            warps,
            min(MOST_WARPS // warps, MOST_BLOCKS),
            QUARTERS * warps_a_quarter // warps,
            SHARED_BYTES // _rounded_up(shared_bytes + SHARED_RESERVED, SHARED_UNIT),
        )

    @property
    def blocks(self) -> int:
        return min(self.by_threads, self.by_registers, self.by_shared_memory)

    @property
    def occupancy(self) -> float:
        """The share of the multiprocessor's places for warps that are filled."""
        return self.blocks * self.warps_a_block / MOST_WARPS
