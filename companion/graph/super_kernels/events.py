"""Keeping order across streams: the events that steps wait for, and launches that honour them."""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from companion.graph.super_kernels.scopes import Step, SuperKernel
from companion.kernels.nn.calls import Call

FIRST_MEMORY_EVENT = 2**30 - 1  # as upstream numbers them


class Event(NamedTuple):
    number: int
    sender: int  # the place of a step, as is `receiver`
    receiver: int
    in_memory: bool  # sent or awaited in the middle of a super kernel, which no stream can see


def _predecessors(steps: Sequence[Step], calls: Mapping[int, Call]) -> dict[int, set[int]]:
    """Each step follows its stream's last, the writers of its buffers, and its result's readers."""
    found: dict[int, set[int]] = {}
    last_on: dict[int, int] = {}
    writer: dict[int, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    for place, _, marks in steps:
        result, operands = calls[place].result.buffer, {x.buffer for x in calls[place].operands}
        earlier = last_on.get(marks.stream), *map(writer.get, (result, *operands))
        found[place] = {x for x in (*earlier, *readers.pop(result, ())) if x is not None}
        last_on[marks.stream] = writer[result] = place
        for buffer in operands - {result}:
            readers[buffer].append(place)
    return found


def events_for(
    steps: Sequence[Step], calls: Mapping[int, Call], super_kernels: Sequence[SuperKernel]
) -> tuple[list[Event], dict[int, set[int]]]:
    """The events, and all that each step waits for: those, and the step ahead of it on its stream.

    A member moves to its super kernel's stream, so it needs events to its former neighbours too.
    Every wait is for an earlier step, so there is no cycle.
    """
    kernel_of = {place: kernel for kernel in super_kernels for place in kernel.members}
    stream_of = {x.place: kernel_of.get(x.place, x.marks).stream for x in steps}
    last_on: dict[int, int] = {}
    events, waits = [], defaultdict(set)
    numbers = itertools.count(), itertools.count(FIRST_MEMORY_EVENT)
    for place, earlier in _predecessors(steps, calls).items():
        stream = stream_of[place]
        senders = {stream_of[x]: x for x in sorted(earlier) if stream_of[x] != stream}
        for sender in senders.values():  # the latest of each stream stands for the rest
            is_midway = sender in kernel_of and sender != kernel_of[sender].members[-1]
            is_midway |= place in kernel_of and place != kernel_of[place].members[0]
            events.append(Event(next(numbers[is_midway]), sender, place, is_midway))
            waits[place].add(sender)
        waits[place] |= {last_on[stream]} if stream in last_on else set()
        last_on[stream] = place
    return events, waits


def launch_order(
    waits: Mapping[int, set[int]], super_kernels: Sequence[SuperKernel]
) -> list[list[int]]:
    """The steps of each launch. Launches go one at a time, each as soon as it can run whole.

    If a super kernel awaits an op that needs one of its earlier members, Ascend runs the two side
    by side. CUDA promises no room beside a cooperative launch, so ours stops there and resumes.
    """
    first_of = {place: place for place in waits}
    first_of |= {place: kernel.members[0] for kernel in super_kernels for place in kernel.members}
    left: dict[int, deque[int]] = defaultdict(deque)
    unmet: dict[int, int] = defaultdict(int)
    woken: dict[int, list[int]] = defaultdict(list)
    for place in waits:
        left[first_of[place]].append(place)
        for earlier in waits[place]:
            if first_of[earlier] != first_of[place]:
                unmet[first_of[place]] += 1
                woken[earlier].append(first_of[place])
    ready = [first for first in left if not unmet[first]]
    done: set[int] = set()
    launches: list[list[int]] = []
    undone = (place for place in waits if place not in done)
    while len(done) < len(waits):
        first = heapq.heappop(ready) if ready else first_of[next(undone)]
        launches.append([])
        while left[first] and waits[left[first][0]] <= done:
            done.add(place := left[first].popleft())
            launches[-1].append(place)
            for other in woken[place]:
                unmet[other] -= 1
                if not unmet[other]:
                    heapq.heappush(ready, other)
    return launches
