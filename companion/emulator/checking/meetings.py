"""Threads that wait for each other: at a barrier, or at an instruction that a warp runs as one."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator.checking import stories
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import DIVERGENT_BARRIER, Tell, Where
from companion.emulator.checking.geometry import LANE_BITS, as_masks
from companion.emulator.checking.knowledge import Knowledge
from companion.hardware.limits import WARP

# The barriers, from the narrowest. Any other kind of point is for a warp, and is an instruction.
NUMBERED, BLOCK, GRID = BARRIERS = "numbered", "block", "grid"
_RUNNING, _EXITED = -1, -2


@dataclass(eq=False)
class Point:
    """A place in the program at which threads wait."""

    kind: str
    where: Where
    skipped_by: set[int] = field(default_factory=set)  # lanes that have gone past it


Meeting = list[tuple[Point, np.ndarray]]  # the lanes that go on together, from each point


class _Arrival(NamedTuple):
    """Of one warp's lanes, at a numbered barrier."""

    lanes: np.ndarray
    waits: bool
    past: Knowledge


def _breadth(point: Point) -> int:
    return BARRIERS.index(point.kind) if point.kind in BARRIERS else -1


class Meetings:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._batch, self._ordering = checker, checker.batch, checker.ordering
        self._padded = checker.geometry.padded
        self._state = np.where(self._batch.exists, _RUNNING, _EXITED)  # or the number of a point
        self._points: list[Point] = []
        self.waiting: dict[Point, int] = {}  # each point that has lanes, and its number
        self.masks = np.zeros(self._batch.size, np.uint32)
        self.alive = int(self._batch.exists.sum())
        self._alive_in_warp = self._batch.exists.reshape(-1, WARP).sum(axis=1)
        # By block, and by the barrier's number.
        self._arrivals: dict[tuple[int, int], list[_Arrival]] = defaultdict(list)

    # Coming and going.

    def exit(self, lanes: np.ndarray) -> None:
        self._state[lanes] = _EXITED
        self.alive -= len(lanes)
        self._alive_in_warp -= np.bincount(lanes // WARP, minlength=len(self._alive_in_warp))

    def are_whole_warps(self, lanes: np.ndarray, warps: np.ndarray) -> bool:
        """Then they have nobody to wait for."""
        return len(lanes) == self.alive or len(lanes) == self._alive_in_warp[warps].sum()

    def wait(self, point: Point, lanes: np.ndarray, masks: np.ndarray | None = None) -> None:
        if point not in self.waiting:
            self.waiting[point] = len(self._points)
            self._points.append(point)
        self._state[lanes] = self.waiting[point]
        if masks is not None:
            self.masks[lanes] = masks
            self._check_masks(point, lanes)

    def arrive(
        self, point: Point, lanes: np.ndarray, number: int, count: int, waits: bool
    ) -> Meeting:
        """At a numbered barrier, which opens once `count` threads of a block have come."""
        if waits:
            self.wait(point, lanes)
        meeting: Meeting = []
        for in_warp in np.split(lanes, np.flatnonzero(np.diff(lanes // WARP)) + 1):
            key = int(in_warp[0]) // self._padded, number
            self._arrivals[key].append(_Arrival(in_warp, waits, self._ordering.past_of(in_warp)))
            arrived = np.concatenate([arrival.lanes for arrival in self._arrivals[key]])
            exited = WARP - self._alive_in_warp[np.unique(arrived // WARP)]  # a warp counts as 32
            if len(arrived) + exited.sum() >= count:
                meeting += self._pass_numbered(self._arrivals.pop(key))
        return meeting

    def skip(self, point: Point, lanes: np.ndarray) -> None:
        """They are at work on what follows the point, while others wait at it."""
        if point.kind != NUMBERED:
            width = self._width(point)
            has_waiters = (self._state == self.waiting[point]).reshape(-1, width).any(axis=1)
            point.skipped_by.update(lanes[has_waiters[lanes // width]].tolist())

    # Letting threads go.

    def open(self) -> list[Meeting]:
        """Let go all who have nobody left to wait for."""
        kinds = [*dict.fromkeys(point.kind for point in self.waiting)]
        return [meeting for kind in kinds if (meeting := self.open_kind(kind))]

    def open_kind(self, kind: str) -> Meeting:
        if kind == NUMBERED:  # which only an arrival can open
            return []
        is_waiting = self._waiting_for(kind)
        if kind == GRID:
            return self._pass_barrier(is_waiting) if is_waiting.sum() == self.alive else []
        if kind == BLOCK:
            is_done = is_waiting | (self._state == _EXITED)
            is_full = is_done.reshape(-1, self._padded).all(axis=1)
            return self._pass_barrier(is_waiting & is_full.repeat(self._padded))
        lanes = np.flatnonzero(is_waiting)
        warps, masks = lanes // WARP, self.masks[lanes]
        _, party, sizes = np.unique(warps << 32 | masks, return_inverse=True, return_counts=True)
        awaited = masks & as_masks(self._state != _EXITED)[warps]
        return self._pass(lanes[sizes[party] == np.bitwise_count(awaited)])

    def force(self) -> Meeting:
        """All wait, and for each other. Report it, and let go the narrowest kind of meeting."""
        point = min(self.waiting, key=_breadth)
        is_waiting = self._waiting_for(point.kind)
        self._report_deadlock(point, is_waiting)
        self._arrivals.clear()
        if point.kind in BARRIERS:
            return self._pass_barrier(is_waiting, must_agree=False)
        return self._pass(np.flatnonzero(is_waiting))

    def _width(self, point: Point) -> int:
        """How many threads can be waited for."""
        if point.kind == GRID:
            return self._batch.size
        return self._padded if point.kind in BARRIERS else WARP

    def _waiting_for(self, kind: str) -> np.ndarray:
        numbers = [number for point, number in self.waiting.items() if point.kind == kind]
        return self._state == numbers[0] if len(numbers) == 1 else np.isin(self._state, numbers)

    def _pass(self, lanes: np.ndarray) -> Meeting:
        numbers, meeting = self._state[lanes], []
        self._state[lanes] = _RUNNING
        for point, number in list(self.waiting.items()):
            if len(leaving := lanes[numbers == number]):
                meeting.append((point, leaving))
                self._check_skips(point, leaving)
                if not (self._state == number).any():
                    del self.waiting[point]
        if not self.waiting:
            self._points.clear()
        return meeting

    def _pass_barrier(self, is_passing: np.ndarray, must_agree: bool = True) -> Meeting:
        if not (meeting := self._pass(np.flatnonzero(is_passing))):
            return []
        for point, lanes in meeting:
            self._checker.trace_barrier(point.where, lanes)
        if must_agree:
            self._check_agreement(meeting)
        self._ordering.sync_blocks(np.flatnonzero(is_passing.reshape(-1, self._padded).any(axis=1)))
        if meeting[0][0].kind == GRID:
            self._ordering.sync_grid()
        return meeting

    def _pass_numbered(self, arrivals: list[_Arrival]) -> Meeting:
        past, meeting = Knowledge([arrival.past for arrival in arrivals]), []
        for arrival in arrivals:
            if arrival.waits:
                self._ordering.learn(arrival.lanes, past)
                meeting += self._pass(arrival.lanes)
        return meeting

    # What is a fault.

    def _mask_at(self, point: Point, lane: int) -> int | None:
        return None if point.kind in BARRIERS else int(self.masks[lane])

    def _check_masks(self, point: Point, lanes: np.ndarray) -> None:
        """A lane that its own mask leaves out goes on alone."""
        left_out = lanes[self.masks[lanes] & LANE_BITS[lanes % WARP] == 0]
        if len(left_out):
            lane = int(left_out[0])
            thread, mask = self._batch.name(lane), int(self.masks[lane])
            tell = partial(stories.mask_without_caller, thread, lane % WARP, mask)
            self._report([point], len(left_out), tell)
            self.masks[left_out] = LANE_BITS[left_out % WARP]

    def _check_agreement(self, meeting: Meeting) -> None:
        """Each block must have waited at only one of the points."""
        for place, (point, lanes) in enumerate(meeting):
            for other_point, others in meeting[:place]:
                torn, here, there = np.intersect1d(
                    lanes // self._padded, others // self._padded, return_indices=True
                )
                if len(torn):
                    one, two = self._batch.name(others[there[0]]), self._batch.name(lanes[here[0]])
                    tell = partial(stories.different_barriers, one, two)
                    self._report([other_point, point], len(torn), tell)

    def _check_skips(self, point: Point, lanes: np.ndarray) -> None:
        """A thread that has returned is excused. One that went round the point, and on, is not."""
        if not point.skipped_by:
            return
        width = self._width(point)
        skippers = np.array(sorted(point.skipped_by))
        skippers = skippers[np.isin(skippers // width, lanes // width)]
        point.skipped_by -= set(skippers.tolist())
        waiters = lanes[np.searchsorted(lanes // width, skippers // width)]
        is_missed = self._state[skippers] == _EXITED
        if point.kind not in BARRIERS:
            is_missed &= self.masks[waiters] & LANE_BITS[skippers % WARP] != 0
        if is_missed.any():
            waiter, skipper = waiters[is_missed][0], skippers[is_missed][0]
            thread, mask = self._batch.name(waiter), self._mask_at(point, waiter)
            tell = partial(stories.gone_round, thread, mask, self._batch.name(skipper))
            self._report([point], is_missed.sum(), tell)

    def _report_deadlock(self, point: Point, is_waiting: np.ndarray) -> None:
        lane = int(np.flatnonzero(self._state == self.waiting[point])[0])
        thread, mask, width = self._batch.name(lane), self._mask_at(point, lane), self._width(point)
        awaited, has_come = lane // width * width + np.arange(width), is_waiting
        if mask is not None:
            awaited = awaited[mask & LANE_BITS != 0]
            has_come = is_waiting & (self.masks == mask)
        elsewhere = awaited[~has_come[awaited] & (self._state[awaited] >= 0)]
        if not len(elsewhere):
            self._report([point], is_waiting.sum(), partial(stories.too_few_come, thread))
            return
        other = elsewhere[0]
        other_point = self._points[self._state[other]]
        other_mask = self._mask_at(point, other) if other_point.kind == point.kind else None
        tell = partial(stories.deadlock, thread, mask, self._batch.name(other), other_mask)
        self._report([point, other_point], is_waiting.sum(), tell)

    def _report(self, points: list[Point], count: int, tell: Tell) -> None:
        places = [point.where for point in points]
        self._checker.findings.add(DIVERGENT_BARRIER, places, count, tell)
