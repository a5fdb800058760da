"""Running one batch of blocks, a basic block at a time, and carrying out what ends each.

All lanes that are at one instruction run it together, whatever their warp or block. That is one of
the orders that a GPU may choose, and no finding depends on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from companion.emulator import limits
from companion.emulator.checking import stories
from companion.emulator.checking.findings import ENDLESS
from companion.emulator.checking.garbage import BRANCH, MASK, VOTE
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import NUMBERED, Meeting, Meetings, Point
from companion.emulator.instructions.control import (
    Barrier,
    Branch,
    Call,
    Leave,
    NumberedBarrier,
    Tally,
)
from companion.emulator.instructions.warp import Collective
from companion.emulator.ptx.operands import Source
from companion.emulator.ptx.syntax import Function
from companion.emulator.running.activations import (
    Activation,
    Caller,
    Edge,
    Place,
    Priority,
    hand_over,
)
from companion.emulator.running.exchange import Party, exchange
from companion.emulator.running.ready import Ready
from companion.emulator.running.routine import Routine
from companion.hardware.limits import ALL_LANES

Activate = Callable[[Caller, Function | int], Activation]  # from a function, or from its address


@dataclass
class Budget:
    limit: int
    spent: int = 0


class Scheduler:
    def __init__(
        self, kernel: Activation, activate: Activate, budget: Budget, turns: np.ndarray | None
    ) -> None:
        self._activate, self._budget, self._checker = activate, budget, kernel.frame.checker
        self._meetings, self._ready = Meetings(self._checker), Ready(turns)
        self._points: dict[Place, Point] = {}
        self._places: dict[Point, Place] = {}
        self._spinning: list[tuple[Edge, Lanes]] = []
        self._changes_seen: dict[Priority, int] = {}  # when lanes last went round each loop
        self._rejoins = cache(Routine.rejoins)
        self._ready.push(kernel.entry, Lanes(np.flatnonzero(self._checker.batch.exists)))

    def run(self) -> bool:
        """Gives False if the budget ran out."""
        while self._ready or self._wake():
            place, lanes = self._ready.pop()
            block, frame, warps = place.block, place.frame, len(lanes.warps)
            place.visits += warps
            self._budget.spent += block.size * (warps + limits.SHARE_OF_ONE_WARP)
            if self._budget.spent > self._budget.limit and block.size:
                thread = self._checker.batch.name(lanes.numbers[0])
                tell = partial(stories.endless, thread, self._budget.limit)
                self._checker.findings.add(ENDLESS, [place.where], 1, tell)
                return False
            if self._meetings.waiting:
                self._note_skips(place, lanes)
            for step in block.steps:
                step(frame, lanes)
            self._end_block(place, lanes)
        return True

    def _wake(self) -> bool:
        """No lanes are ready. Gives False if that is because all have ended."""
        for meeting in self._meetings.open():
            self._resume(meeting)
        while self._spinning:
            self._ready.push(*self._spinning.pop())
        if not self._ready and self._meetings.waiting:
            self._resume(self._meetings.force())
            return self._wake()
        return bool(self._ready)

    # Branches.

    def _go(self, place: Place, target: int, lanes: Lanes) -> None:
        edge = place.edge_to(target)
        if edge.may_be_waiting and self._is_idle(edge):
            self._spinning.append((edge, lanes))
        else:
            self._ready.push(edge, lanes)

    def _is_idle(self, edge: Edge) -> bool:
        """If a whole turn of a loop has changed nothing, others must run: it may wait for one."""
        earlier = self._changes_seen.get(edge.priority)
        self._changes_seen[edge.priority] = self._checker.changes
        return earlier == self._checker.changes

    def _go_on(self, place: Place, lanes: Lanes) -> None:
        self._go(place, place.number + 1, lanes)

    def _by_value(self, place: Place, lanes: Lanes, source: Source) -> list[tuple[int, Lanes]]:
        return lanes.by_value(place.frame.decide(source, lanes, place.block.where, BRANCH))

    def _end_block(self, place: Place, lanes: Lanes) -> None:
        block, ending = place.block, place.block.ending
        if block.guard:
            chosen, others = lanes.split(
                place.frame.decide(block.guard, lanes, block.where, BRANCH)
            )
            if others:
                self._go_on(place, others)
            if not chosen:
                return
            lanes = chosen
        if ending is None:
            self._go_on(place, lanes)
        elif isinstance(ending, Branch):
            self._branch(place, lanes, ending)
        elif isinstance(ending, Barrier):
            self._reach_barrier(place, lanes, ending)
        elif isinstance(ending, Collective):
            self._reach_collective(place, lanes, ending)
        elif isinstance(ending, NumberedBarrier):
            self._reach_numbered_barrier(place, lanes, ending)
        elif isinstance(ending, Call):
            self._call(place, lanes, ending)
        elif isinstance(ending, Leave):
            self._leave(place, lanes, ending)

    def _branch(self, place: Place, lanes: Lanes, branch: Branch) -> None:
        if branch.selector is None:
            self._go(place, branch.targets[0], lanes)
            return
        for index, part in self._by_value(place, lanes, branch.selector):
            self._go(place, branch.targets[min(index, len(branch.targets) - 1)], part)

    # Calls.

    def _call(self, place: Place, lanes: Lanes, call: Call) -> None:
        parts: Sequence[tuple[Function | int, Lanes]]
        if isinstance(call.callee, Function):
            parts = [(call.callee, lanes)]
        else:
            parts = self._by_value(place, lanes, call.callee)
        for function, part in parts:
            callee = self._activate(Caller(place, call.results), function)
            parameters = callee.routine.function.parameters
            hand_over(part, place.frame, call.arguments, callee.frame, parameters)
            self._ready.push(callee.entry, part)

    def _leave(self, place: Place, lanes: Lanes, leave: Leave) -> None:
        caller, results = place.activation.caller, place.activation.routine.function.results
        if leave.ends_thread or caller is None:
            self._meetings.exit(lanes.numbers)
        else:
            hand_over(lanes, place.frame, results, caller.place.frame, caller.results)
            self._go_on(caller.place, lanes)

    # Meetings.

    def _point(self, place: Place, kind: str) -> Point:
        if place not in self._points:
            self._points[place] = point = Point(kind, place.where)
            self._places[point] = place
        return self._points[place]

    def _note_skips(self, place: Place, lanes: Lanes) -> None:
        for point in self._meetings.waiting:
            waited_at, routine = self._places[point], place.activation.routine
            is_same_call = waited_at.activation is place.activation
            if is_same_call and self._rejoins(routine, waited_at.number, place.number):
                self._meetings.skip(point, lanes.numbers)

    def _reach_barrier(self, place: Place, lanes: Lanes, barrier: Barrier) -> None:
        self._meetings.wait(self._point(place, barrier.kind), lanes.numbers)
        self._resume(self._meetings.open_kind(barrier.kind))

    def _reach_numbered_barrier(self, place: Place, lanes: Lanes, barrier: NumberedBarrier) -> None:
        point = self._point(place, NUMBERED)
        for number, part in self._by_value(place, lanes, barrier.number):
            count = place.frame.decide(barrier.count, part, place.block.where, BRANCH).item(0)
            self._resume(self._meetings.arrive(point, part.numbers, number, count, barrier.waits))
        if not barrier.waits:
            self._go_on(place, lanes)

    def _reach_collective(self, place: Place, lanes: Lanes, collective: Collective) -> None:
        meetings = self._meetings
        masks = place.frame.decide(collective.mask, lanes, place.block.where, MASK)
        if (masks == ALL_LANES).all() and meetings.are_whole_warps(lanes.numbers, lanes.warps):
            exchange([Party(place.frame, lanes, collective)], lanes, masks, place.where)
            self._go_on(place, lanes)
        else:
            meetings.wait(self._point(place, collective.name), lanes.numbers, lanes.each(masks))
            self._resume(meetings.open_kind(collective.name))

    def _resume(self, meeting: Meeting) -> None:
        """Finish the instruction at which they have waited, and send them on."""
        groups = [(self._places[point], Lanes(lanes)) for point, lanes in meeting]
        parties = []
        for place, lanes in groups:
            if isinstance(ending := place.block.ending, Collective):
                parties.append(Party(place.frame, lanes, ending))
            elif isinstance(ending, Barrier) and ending.tally:
                self._tally(place, lanes, ending.tally)
        if parties:
            everyone = Lanes.of_all([lanes for _, lanes in meeting])
            exchange(parties, everyone, self._meetings.masks[everyone.index], groups[0][0].where)
        for place, lanes in groups:
            self._go_on(place, lanes)

    def _tally(self, place: Place, lanes: Lanes, tally: Tally) -> None:
        flags = lanes.each(place.frame.decide(tally.flag, lanes, place.block.where, VOTE))
        blocks = lanes.numbers // self._checker.geometry.padded
        results = tally.result(np.bincount(blocks, flags), np.bincount(blocks))
        place.frame.assign(tally.target, lanes, results[blocks])
