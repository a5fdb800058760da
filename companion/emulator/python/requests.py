"""What a simulated thread pauses to ask for, and how the checker serves those that ask alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.checking.access import READ, WRITE, Access
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Where
from companion.emulator.checking.garbage import Taints
from companion.emulator.checking.memory import GENERIC


class Site(NamedTuple):
    """Where a thread is. Sites sort in the order of the source."""

    position: tuple[tuple[int, int], ...]  # each call's line and instruction, the kernel's first
    where: Where


class Touch(NamedTuple):
    """A request for memory."""

    site: Site
    kind: int  # of access
    dtype: np.dtype
    operation: int = 0  # of an atomic


class Operands(NamedTuple):
    """One thread's, for a touch."""

    address: int
    value: Any = 0
    taint: int = 0
    swap: Any = 0


class Meet(NamedTuple):
    """A request to wait for other threads."""

    site: Site
    kind: str  # of point


class Offer(NamedTuple):
    """One thread's, for a meeting."""

    mask: int
    value: Any


def serve(
    checker: Checker, touch: Touch, lanes: np.ndarray, operands: Sequence[Operands]
) -> tuple[np.ndarray, Taints]:
    """A value for each lane, which for a store is the one that it stored."""
    (site, kind, dtype, operation), bits = touch, f"u{touch.dtype.itemsize}"
    addresses, values, taints, swaps = zip(*operands, strict=True)
    access = Access(site.where, kind, GENERIC, lanes, np.array(addresses), dtype.itemsize)
    if kind == READ:
        data, garbage = checker.load(access)
        return data.view(dtype)[:, 0], garbage
    given = np.array(values, dtype)[:, None]
    garbage = np.array(taints, np.uint8)[:, None] if any(taints) else None
    if kind == WRITE:
        checker.store(access, given.view(np.uint8), garbage)
        return given[:, 0], None
    swapped = np.array(swaps, dtype)[:, None].view(bits).astype(np.int64)
    given = given.view(bits).astype(np.int64)
    olds, garbage = checker.update(access, operation, given, swapped, garbage)
    return olds.astype(bits).view(dtype)[:, 0], garbage
