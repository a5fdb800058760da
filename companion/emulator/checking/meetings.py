"""Threads that wait for each other: at a barrier, or at an instruction that a warp runs together."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import DIVERGENT_BARRIER, Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.ordering import Knowledge
from companion.hardware.limits import ALL_LANES, WARP

GRID, BLOCK = "grid", "block"  # any other kind of point is for a warp, and names its instruction
_RUNNING, _EXITED = -1, -2
_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)


@dataclass(eq=False)
class Point:
    """A place in the program at which threads wait."""

    kind: str
    where: Where
    owner: Any = None  # whatever its caller needs, to carry on from it
    skipped_by: set[int] = field(
        default_factory=set
    )  # lanes that have gone past it, on another way


Meeting = list[tuple[Point, np.ndarray]]  # the lanes that go on together, from each point


class Meetings:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._batch = checker, checker.batch
        self._padded = checker.geometry.padded
        self._state = np.where(self._batch.exists, _RUNNING, _EXITED)  # or the number of a point
        self._points: list[Point] = []
        self.waiting: dict[Point, int] = {}  # each point that has lanes, and its number
        self.masks = np.zeros(self._batch.size, np.uint32)
        self.alive = int(self._batch.exists.sum())
        self._alive_in_warp = self._batch.exists.reshape(-1, WARP).sum(axis=1)
        self._tallies: dict[tuple[int, int], list[tuple[np.ndarray, Point | None, Knowledge]]]
        self._tallies = defaultdict(list)  # of numbered barriers, by block and number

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
            for lane in (left_out := lanes[masks & _BITS[lanes % WARP] == 0])[:1]:
                self._report(
                    [point], len(left_out),
                    f"{self._batch.name(lane)} runs {{}} with the mask {self.masks[lane]:#010x}, "
                    f"which leaves out its own lane, {lane % WARP}. A mask must name every lane "
                    "that makes the call.",
                )  # fmt: skip
            self.masks[left_out] = _BITS[left_out % WARP]

    def arrive(
        self, point: Point, lanes: np.ndarray, number: int, count: int, waits: bool
    ) -> Meeting:
        """At a numbered barrier, which opens once `count` threads of a block have come."""
        ordering, opened = self._checker.ordering, []
        if waits:
            self.wait(point, lanes)
        for in_warp in np.split(lanes, np.flatnonzero(np.diff(lanes // WARP)) + 1):
            pasts = [ordering.past_of(lane, ordering.time) for lane in in_warp.tolist()]
            tally = self._tallies[key := (int(in_warp[0]) // self._padded, number)]
            tally.append((in_warp, point if waits else None, Knowledge({}, pasts)))
            arrived = np.concatenate([each[0] for each in tally])
            absent = WARP - self._alive_in_warp[np.unique(arrived // WARP)]
            if len(arrived) + absent.sum() >= count:
                past = Knowledge({}, [each[2] for each in self._tallies.pop(key)])
                for group, at, _ in tally:
                    for lane in group.tolist() if at else ():
                        ordering.learn(lane, past)
                    opened += self._release(group) if at else []
        return opened

    def open(self) -> list[Meeting]:
        """Let go all who have nobody left to wait for."""
        kinds = [*dict.fromkeys(point.kind for point in self.waiting)]
        return [meeting for kind in kinds if (meeting := self.open_kind(kind))]

    def open_kind(self, kind: str) -> Meeting:
        here = self._waiting_for(kind)
        if kind == GRID:
            return self._pass_barrier(here) if here.sum() == self.alive else []
        if kind == BLOCK:
            is_full = (here | (self._state == _EXITED)).reshape(-1, self._padded).all(axis=1)
            return self._pass_barrier(here & is_full.repeat(self._padded))
        if kind.startswith(BLOCK):  # a numbered one, which only an arrival can open
            return []
        lanes = np.flatnonzero(here)
        keys = lanes // WARP << 32 | self.masks[lanes]
        _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
        needed = self.masks[lanes] & self._bits(self._state != _EXITED)[lanes // WARP]
        return self._pass_in_warp(lanes[counts[group] == np.bitwise_count(needed)])

    def force(self) -> list[Meeting]:
        """All wait, and for each other. Report it, and let go the smallest kind of meeting."""
        point = min(self.waiting, key=lambda x: (x.kind == GRID, x.kind.startswith(BLOCK)))
        lanes = np.flatnonzero(here := self._waiting_for(point.kind))
        lane = int(np.flatnonzero(self._state == self.waiting[point])[0])
        is_barrier = point.kind == GRID or point.kind.startswith(BLOCK)
        width = self._width(point)
        others = np.arange(width) + lane // width * width
        if not is_barrier:
            others = others[self.masks[lane] & _BITS != 0]
            here &= self.masks == self.masks[lane]
        story = f"{self._batch.name(lane)} waits at {{}} for more threads than ever come."
        points = [point]
        for other in others[~here[others] & (self._state[others] >= 0)][:1]:
            points.append(self._points[self._state[other]])
            story = (
                f"{self._batch.name(lane)} waits at {{}} for {self._batch.name(other)}, which waits "
                "at {}" + f" with the mask {self.masks[other]:#010x}" * (points[1].kind == point.kind)
                + ". On a GPU, that can hang. "
            )  # fmt: skip
            story += "All must reach the same barrier." if is_barrier else (
                f"Every lane in the mask {self.masks[lane]:#010x} must make the same call."
            )  # fmt: skip
        self._report(points, len(lanes), story)
        self._tallies.clear()
        is_waiting = self._waiting_for(point.kind)
        return [self._pass_barrier(is_waiting, False) if is_barrier else self._pass_in_warp(lanes)]

    def _bits(self, flags: np.ndarray) -> np.ndarray:
        """A mask for each warp."""
        return np.packbits(flags, bitorder="little").view("<u4")

    def _waiting_for(self, kind: str) -> np.ndarray:
        numbers = [number for point, number in self.waiting.items() if point.kind == kind]
        return self._state == numbers[0] if len(numbers) == 1 else np.isin(self._state, numbers)

    def _release(self, lanes: np.ndarray) -> Meeting:
        numbers, meeting = self._state[lanes], []
        self._state[lanes] = _RUNNING
        for point, number in list(self.waiting.items()):
            if len(leaving := lanes[numbers == number]):
                meeting.append((point, leaving))
                if not (self._state == number).any():
                    del self.waiting[point]
        if not self.waiting:
            self._points.clear()
        return meeting

    def _pass_barrier(self, passing: np.ndarray, must_agree: bool = True) -> Meeting:
        if not len(lanes := np.flatnonzero(passing)):
            return []
        blocks = np.flatnonzero(passing.reshape(-1, self._padded).any(axis=1))
        meeting = self._release(lanes)
        for place, (point, here) in enumerate(meeting):
            self._checker.note(point.where, "barrier", here)
            self._check_skips(point, here)
            for other, there in meeting[:place] if must_agree else ():
                both = np.intersect1d(here // self._padded, there // self._padded)
                for block in both[:1]:
                    one, two = (
                        self._batch.name(x[x // self._padded == block][0]) for x in (there, here)
                    )
                    self._report(
                        [other, point], len(both),
                        f"{one} waits at the barrier at {{}}, and {two} at another, at {{}}. All of "
                        "a block's threads must reach the same one, so move it out of the branches.",
                    )  # fmt: skip
        self._checker.ordering.sync_blocks(blocks)
        if meeting[0][0].kind == GRID:
            self._checker.ordering.sync_grid()
        return meeting

    def _pass_in_warp(self, lanes: np.ndarray) -> Meeting:
        meeting = self._release(lanes) if len(lanes) else []
        for point, here in meeting:
            self._check_skips(point, here)
        return meeting

    def sync_warps(self, lanes: Lanes, masks: np.ndarray) -> None:
        if (masks == ALL_LANES).all():
            self._checker.ordering.sync_warps(lanes.warps)
        else:
            self._checker.ordering.sync_lanes(lanes.numbers, masks)

    def _width(self, point: Point) -> int:
        """How many threads can be waited for."""
        if point.kind == GRID:
            return self._batch.size
        return self._padded if point.kind.startswith(BLOCK) else WARP

    def skip(self, point: Point, lanes: np.ndarray) -> None:
        """They are at work on what follows the point, while others wait at it."""
        if point.kind == BLOCK or not point.kind.startswith(BLOCK):
            waits = (self._state == self.waiting[point]).reshape(-1, self._width(point)).any(axis=1)
            point.skipped_by.update(lanes[waits[lanes // self._width(point)]].tolist())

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
        if is_for_warp := point.kind not in (BLOCK, GRID):
            is_missed &= self.masks[waiters] & _BITS[skippers % WARP] != 0
        for skipper, waiter in zip(skippers[is_missed][:1], waiters[is_missed], strict=False):
            cure = "Keep a barrier outside any `if` or loop that only some threads enter."
            if is_for_warp:
                cure = f"Every lane in the mask {self.masks[waiter]:#010x} must make the call."
            self._report(
                [point], is_missed.sum(),
                f"{self._batch.name(waiter)} waits at {{}} for {self._batch.name(skipper)}, which "
                f"goes round it and carries on. On a GPU, that can hang. {cure}",
            )  # fmt: skip

    def _report(self, points: list[Point], count: int, story: str) -> None:
        places = [point.where for point in points]
        self._checker.findings.add(DIVERGENT_BARRIER, places, count, story.format)
