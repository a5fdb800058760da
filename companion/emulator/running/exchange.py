"""Running a collective instruction: its operands are laid out by warp, and its results handed back.

The lanes may have come from several places, each with its own registers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import LANE, Lanes, as_masks
from companion.emulator.frames import Frame
from companion.emulator.instructions.warp import Collective, Warps
from companion.emulator.ptx.operands import Index
from companion.hardware.limits import WARP


class Party(NamedTuple):
    """The lanes from one place."""

    frame: Frame
    lanes: Lanes
    collective: Collective


def _seats(lanes: Lanes, warps: np.ndarray) -> Index:
    """Where each lane is, in rows of 32 for those warps."""
    if lanes.count == WARP * len(warps):
        return slice(None)
    return warps.searchsorted(lanes.numbers // WARP) * WARP + lanes.numbers % WARP


def _by_warp(parts: Sequence[np.ndarray], seats: Sequence[Index], warps: int) -> np.ndarray:
    rows = np.zeros(warps * WARP, parts[0].dtype)
    for part, taken in zip(parts, seats, strict=True):
        rows[taken] = part
    return rows.reshape(warps, WARP)


def _operands(
    parties: Sequence[Party], seats: Sequence[Index], warps: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each source's values; and its taints, if any source has garbage."""
    values, taints, has_garbage = [], [], False
    for frame, lanes, collective in parties:
        values.append([source.read(frame.files, lanes.index) for source in collective.sources])
        has_garbage |= any(source.key in frame.taints for source in collective.sources)
    if has_garbage:
        for frame, lanes, collective in parties:
            taints.append([frame.taint_of(x, lanes.index) for x in collective.sources])
    return (
        [_by_warp(parts, seats, warps) for parts in zip(*values, strict=True)],
        [_by_warp(parts, seats, warps) for parts in zip(*taints, strict=True)],
    )


def exchange(parties: Sequence[Party], everyone: Lanes, masks: np.ndarray, where: Where) -> None:
    checker, warps = parties[0].frame.checker, everyone.warps
    seats = [_seats(party.lanes, warps) for party in parties]
    values, taints = _operands(parties, seats, len(warps))
    members = _by_warp([masks], [_seats(everyone, warps)], len(warps))
    members &= as_masks(members != 0)
    checker.ordering.sync_warps(everyone, masks)
    time = checker.ordering.time
    brought = Warps(checker, where, warps[:, None] * WARP + LANE, members, values, taints)
    results = parties[0].collective.operation(brought)
    if checker.ordering.time != time:  # its own accesses are over before any lane goes on
        checker.ordering.sync_warps(everyone, masks)
    for (frame, lanes, collective), taken in zip(parties, seats, strict=True):
        for target, (value, taint) in zip(collective.targets, results, strict=False):
            target.write(frame.files, lanes.index, value.ravel()[taken])
            frame.set_taint(target, lanes.index, None if taint is None else taint.ravel()[taken])
