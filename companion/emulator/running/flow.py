"""The order in which to run a function's basic blocks, so that lanes which part meet again.

The scheduler always runs the lanes at the earliest block. If a loop's blocks stand together, and
every block stands after those that lead to it, lanes wait for each other where a GPU's would.
"""

import math
from collections.abc import Iterable, Sequence

Successors = Sequence[Sequence[int]]  # for each block; block 0 is the entry
Rank = tuple[float, ...]


def _reverse_postorder(successors: Successors) -> list[int]:
    finished, seen, path = [], {0}, [(0, reversed(successors[0]))]
    while path:
        block, untried = path[-1]
        if (following := next((x for x in untried if x not in seen), None)) is None:
            finished.append(block)
            path.pop()
        else:
            seen.add(following)
            path.append((following, reversed(successors[following])))
    return finished[::-1]


def reachable(edges: Successors, starts: Iterable[int], avoiding: int = -1) -> set[int]:
    found = set(starts) - {avoiding}
    pending = list(found)
    while pending:
        new = set(edges[pending.pop()]) - found - {avoiding}
        found |= new
        pending += new
    return found


class Flow:
    def __init__(self, successors: Successors) -> None:
        self.successors = successors
        order = {block: place for place, block in enumerate(_reverse_postorder(successors))}
        predecessors: list[list[int]] = [[] for _ in successors]
        for block in order:
            for following in successors[block]:
                predecessors[following].append(block)
        self.loops: dict[int, set[int]] = {}  # each one's blocks, under its first
        self._around: dict[int, Rank] = dict.fromkeys(order, ())
        for head, place in order.items():  # outer loops first
            if latches := [x for x in predecessors[head] if order[x] >= place]:
                inside = reachable(predecessors, latches, avoiding=head) | {head}
                self.loops[head] = {x for x in inside if order[x] >= place}
                for block in self.loops[head]:
                    self._around[block] += (place,)
        self._order = order

    def goes_back(self, source: int, target: int) -> bool:
        return self._order[target] <= self._order[source]

    def rank(self, source: int | None, target: int) -> Rank:
        """Lanes that go round again wait at the end of the loop, for those still inside it."""
        if source is not None and self.goes_back(source, target):
            return *self._around[target], math.inf
        return *self._around[target], self._order[target]

    def always_leads(self, source: int, target: int) -> bool:
        """Whether every way from `source` to the function's end goes through `target`."""
        around = reachable(self.successors, self.successors[source], avoiding=target)
        return all(self.successors[block] for block in around)
