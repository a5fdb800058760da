"""Running one batch of blocks: which lanes go next, and what ends each basic block.

All lanes that are at one instruction run it together, whatever their warp or block. That is one of
the orders that a GPU may choose, and no finding depends on it.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.findings import ENDLESS, Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import BLOCK, Meeting, Meetings, Point
from companion.emulator.frames import Frame
from companion.emulator.instructions.control import Barrier, Branch, Call, Leave
from companion.emulator.instructions.memory import scatter
from companion.emulator.instructions.warp import LANE, Collective, Exchange
from companion.emulator.ptx.program import Block, Routine
from companion.emulator.ptx.syntax import Function, Variable
from companion.hardware.limits import ALL_LANES, WARP


@dataclass(eq=False)
class Activation:
    """A call of a function from one place. Lanes that make that call at any time share it."""

    routine: Routine
    frame: Frame
    caller: "tuple[Activation, int] | None" = None  # and the block that calls
    rank: tuple = ()
    callees: dict[tuple[int, Function], "Activation"] = field(default_factory=dict)
    points: dict[int, Point] = field(default_factory=dict)


class Group(NamedTuple):
    activation: Activation
    number: int  # of the basic block that it runs next
    lanes: Lanes
    age: int  # the most instructions that any of its lanes has run

    @property
    def block(self) -> Block:
        return self.activation.routine.blocks[self.number]

    @property
    def where(self) -> Where:
        return self.block.where + self.activation.frame.callers


@dataclass
class Budget:
    limit: int
    spent: int = 0


class Scheduler:
    def __init__(
        self, entry: Activation, activate: Callable[[Function | int, Where], Activation],
        budget: Budget, order: Sequence[int] | None,
    ) -> None:  # fmt: skip
        self._activate, self._budget, self._checker = activate, budget, entry.frame.checker
        self._meetings = Meetings(self._checker)
        self._turns = None if order is None else np.argsort(order).repeat(WARP)  # for each thread
        self._ready: dict[tuple, Group] = {}
        self._ranks: list[tuple] = []  # a heap
        self._spinning: list[tuple[tuple, Group]] = []
        self._changes_seen: dict[tuple, int] = {}
        self._rejoins = cache(Routine.rejoins)
        self.visits: Counter[tuple[Block, Where]] = Counter()  # by warps
        self._enqueue((), Group(entry, 0, Lanes(np.flatnonzero(self._checker.batch.exists)), 0))

    def run(self) -> bool:
        """Gives False if the budget ran out."""
        meetings, budget = self._meetings, self._budget
        while self._ranks or self._spinning or meetings.waiting:
            if not self._ranks:
                self._resume(meetings.open() or ([] if self._spinning else meetings.force()))
                while self._spinning:
                    self._enqueue(*self._spinning.pop())
                continue
            activation, number, lanes, age = group = self._ready.pop(heapq.heappop(self._ranks))
            block, frame = activation.routine.blocks[number], activation.frame
            self.visits[block, frame.callers] += (warps := len(lanes.warps))
            budget.spent += warps * block.size
            if budget.spent > budget.limit or age > budget.limit // limits.SHARE_OF_ONE_WARP:
                if block.size:
                    self._report_endless(group)
                    return False
            for point in meetings.waiting:
                if point.owner.activation is activation and self._rejoins(
                    activation.routine, point.owner.number, number
                ):
                    meetings.skip(point, lanes.numbers)
            for step in block.steps:
                step(frame, lanes)
            self._end_block(Group(activation, number, lanes, age + block.size))
        return True

    def _report_endless(self, group: Group) -> None:
        thread, budget = self._checker.batch.name(group.lanes.numbers[0]), self._budget
        amount = (
            f"the launch has run {budget.spent:,}"
            if budget.spent > budget.limit
            else f"its warp has run {group.age:,}"
        )
        self._checker.findings.add(
            ENDLESS, [group.where], 1,
            lambda at: f"{thread} is still going at {at}, and {amount} instructions, so the launch "
            f"was stopped. If that loop does end, pass a larger budget, such as budget={10 * budget.limit:_}.",
        )  # fmt: skip

    def _enqueue(self, rank: tuple, group: Group) -> None:
        """Lanes that are already there are joined."""
        parts = [(0, group.lanes)]
        if self._turns is not None:
            turns = self._turns[group.lanes.numbers % len(self._turns)]
            parts = [
                (int(turn), Lanes(group.lanes.numbers[turns == turn])) for turn in np.unique(turns)
            ]
        for turn, lanes in parts:
            if waiting := self._ready.get(key := (turn, *rank)):
                both = np.sort(
                    np.concatenate([waiting.lanes.numbers, lanes.numbers]), kind="stable"
                )
                self._ready[key] = Group(*group[:2], Lanes(both), max(group.age, waiting.age))
            else:
                self._ready[key] = group if lanes is group.lanes else group._replace(lanes=lanes)
                heapq.heappush(self._ranks, key)

    def _go(self, group: Group, target: int, lanes: Lanes | None) -> None:
        if lanes is None:
            return
        activation, source, _, age = group
        flow, moved = activation.routine.flow, Group(activation, target, lanes, age)
        rank = *activation.rank, flow.rank(source, target)
        if flow.goes_back(source, target) and target in activation.routine.polling_loops:
            is_idle = self._changes_seen.get(rank) == self._checker.changes
            self._changes_seen[rank] = self._checker.changes
            if (
                is_idle
            ):  # a whole turn changed nothing, so let others run: it may be waiting for one
                self._spinning.append((rank, moved))
                return
        self._enqueue(rank, moved)

    def _go_on(self, group: Group) -> None:
        self._go(group, group.number + 1, group.lanes)

    def _end_block(self, group: Group) -> None:
        block, frame = group.block, group.activation.frame
        if block.guard:
            flags = frame.decide(block.guard, group.lanes, block.where, "decides a branch")
            if (chosen := group.lanes.where(flags)) is not group.lanes:
                self._go(
                    group, group.number + 1, group.lanes.where(~flags) if chosen else group.lanes
                )
                if chosen is None:
                    return
                group = group._replace(lanes=chosen)
        match ending := block.ending:
            case None:
                self._go_on(group)
            case Branch([target], None):
                self._go(group, target, group.lanes)
            case Branch(targets, selector):
                for index, part in self._by_value(group, selector):
                    self._go(part, targets[min(index, len(targets) - 1)], part.lanes)
            case Leave():
                self._leave(group, ending)
            case Call(callee):
                for each, part in (
                    [(callee, group)]
                    if isinstance(callee, Function)
                    else self._by_value(group, callee)
                ):
                    self._call(part, ending, each)
            case Barrier():
                self._reach_barrier(group, ending)
            case Collective():
                self._reach_collective(group, ending)

    def _by_value(self, group: Group, source: Any) -> list[tuple[int, Group]]:
        lanes = group.lanes
        values = lanes.each(
            group.activation.frame.decide(source, lanes, group.block.where, "decides a branch")
        )
        return [
            (int(x), group._replace(lanes=Lanes(lanes.numbers[values == x])))
            for x in np.unique(values)
        ]

    def _call(self, group: Group, call: Call, callee: Function | int) -> None:
        caller, key = group.activation, (group.number, callee)
        if key not in caller.callees:
            if len(caller.rank) == limits.DEEPEST_CALL:
                raise RuntimeError(
                    f"calls are nested over {limits.DEEPEST_CALL} deep, which is the limit"
                )
            caller.callees[key] = new = self._activate(callee, group.where)
            place = caller.routine.flow.rank(None, group.number)
            new.caller, new.rank = (
                (caller, group.number),
                (*caller.rank, (*place, len(caller.callees))),
            )
        activation = caller.callees[key]
        _pass(
            group.lanes,
            caller.frame,
            call.arguments,
            activation.frame,
            activation.routine.function.parameters,
        )
        self._enqueue((*activation.rank, ()), group._replace(activation=activation, number=0))

    def _leave(self, group: Group, leave: Leave) -> None:
        activation = group.activation
        if leave.ends_thread or activation.caller is None:
            self._meetings.exit(group.lanes.numbers)
            return
        back = Group(*activation.caller, group.lanes, group.age)
        results = activation.routine.function.results
        _pass(
            group.lanes, activation.frame, results, back.activation.frame, back.block.ending.results
        )
        self._go_on(back)

    def _point(self, group: Group, kind: str) -> Point:
        """It remembers the oldest group that has come to it."""
        points = group.activation.points
        point = points.setdefault(group.number, Point(kind, group.where, group))
        point.owner = max(point.owner, group, key=lambda each: each.age)
        return point

    def _reach_barrier(self, group: Group, barrier: Barrier) -> None:
        point = self._point(group, barrier.kind)
        if barrier.count is None:
            self._meetings.wait(point, group.lanes.numbers)
            self._resume([self._meetings.open_kind(barrier.kind)])
            return
        for number, part in self._by_value(group, barrier.number):
            count = self._by_value(part, barrier.count)[0][0]
            self._resume(
                [self._meetings.arrive(point, part.lanes.numbers, number, count, barrier.waits)]
            )
        if not barrier.waits:
            self._go_on(group)

    def _reach_collective(self, group: Group, collective: Collective) -> None:
        lanes, meetings = group.lanes, self._meetings
        masks = group.activation.frame.decide(
            collective.mask, lanes, group.block.where, "is a mask"
        )
        if (masks == ALL_LANES).all() and meetings.are_whole_warps(lanes.numbers, lanes.warps):
            self._exchange([group], lanes, masks)
        else:
            meetings.wait(self._point(group, collective.name), lanes.numbers, lanes.each(masks))
            self._resume([meetings.open_kind(collective.name)])

    def _resume(self, opened: list[Meeting]) -> None:
        for meeting in filter(None, opened):
            groups = [point.owner._replace(lanes=Lanes(lanes)) for point, lanes in meeting]
            if isinstance(groups[0].block.ending, Collective):
                everyone = Lanes(np.sort(np.concatenate([lanes for _, lanes in meeting])))
                self._exchange(groups, everyone, self._meetings.masks[everyone.index])
                continue
            for group in groups:
                if group.block.ending.kind == BLOCK and group.block.ending.reduction:
                    self._reduce(group, *group.block.ending.reduction)
                self._go_on(group)

    def _reduce(self, group: Group, target: Any, flag: Any, reduction: Any) -> None:
        frame, lanes = group.activation.frame, group.lanes
        blocks = lanes.numbers // self._checker.geometry.padded
        flags = np.bincount(
            blocks, lanes.each(frame.decide(flag, lanes, group.block.where, "decides a vote"))
        )
        scatter(frame, lanes, [target], reduction(flags, np.bincount(blocks))[blocks, None], None)

    def _exchange(self, groups: list[Group], everyone: Lanes, masks: np.ndarray) -> None:
        """Lay the operands out by warp, let the instruction work on them, and hand back its results."""
        warps, shape = everyone.warps, (len(everyone.warps), WARP)

        def places_of(lanes: Lanes) -> Any:
            if lanes.count == WARP * len(warps):
                return slice(None)
            return warps.searchsorted(lanes.numbers // WARP) * WARP + lanes.numbers % WARP

        places, collectives = [places_of(x.lanes) for x in groups], [x.block.ending for x in groups]

        def laid_out(parts: list[Any], at: list[Any], dtype: Any = None) -> np.ndarray:
            result = np.zeros(shape[0] * WARP, dtype or parts[0].dtype)
            for place, part in zip(at, parts, strict=True):
                result[place] = 0 if part is None else part
            return result.reshape(shape)

        operands = [
            [
                (x.activation.frame, y.sources[i], x.lanes.index)
                for x, y in zip(groups, collectives, strict=True)
            ]
            for i in range(len(collectives[0].sources))
        ]
        values = [
            laid_out([source.read(frame.files, index) for frame, source, index in each], places)
            for each in operands
        ]
        taints = None
        if any(source.key in frame.taints for each in operands for frame, source, _ in each):
            taints = [
                laid_out(
                    [frame.taint_of(source, index) for frame, source, index in each],
                    places,
                    np.uint8,
                )
                for each in operands
            ]
        members = laid_out([masks], [places_of(everyone)])
        members &= np.packbits(members != 0, bitorder="little").view("<u4")[:, None]
        self._meetings.sync_warps(everyone, masks)
        time = self._checker.ordering.time
        results = collectives[0].exchange(
            Exchange(
                self._checker,
                groups[0].where,
                warps[:, None] * WARP + LANE,
                members,
                values,
                taints,
            )
        )
        if self._checker.ordering.time != time:  # its own accesses are over before any lane goes on
            self._meetings.sync_warps(everyone, masks)
        for group, collective, place in zip(groups, collectives, places, strict=True):
            frame, index = group.activation.frame, group.lanes.index
            for target, (value, taint) in zip(collective.targets, results, strict=False):
                target.write(frame.files, index, value.ravel()[place])
                frame.set_taint(target, index, None if taint is None else taint.ravel()[place])
            self._go_on(group)


def _pass(
    lanes: Lanes, giver: Frame, given: Sequence[Variable], taker: Frame, taken: Sequence[Variable]
) -> None:
    """Copy arguments or results, with their marks."""
    for source, target in zip(given, taken, strict=False):
        if source in giver.regions and target in taker.regions:
            of, to = giver.regions[source].storage, taker.regions[target].storage
            size = min(of.shape[2], to.shape[2])
            to[:, lanes.index, :size] = of[:, lanes.index, :size]
