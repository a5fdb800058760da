"""From labels to super kernels: the label scan, the check of continuity, the cuts and the split."""

import itertools
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from companion.graph.marks import STRICT_KEY, Marks
from companion.graph.super_kernels.rule import Rules


class Step(NamedTuple):
    """What would be one launch: an op, or a fused group. Steps compare by `place`."""

    place: int  # of its first node
    name: str
    marks: Marks

    def __str__(self) -> str:
        return f"{self.name} (node {self.place})"


class SuperKernel(NamedTuple):
    name: str
    stream: int
    members: tuple[int, ...]  # the place of each step


class Note(NamedTuple):
    scope: str
    place: int
    kind: str  # "excluded", "cut" or "bypassed"
    reason: str


def _stream_of(members: Sequence[Step]) -> int:
    """Its first member's. Collectives have streams of their own, which it avoids if it can."""
    if not members[0].marks.collective:
        return members[0].marks.stream
    firsts = {step.marks.stream: step for step in reversed(members)}
    computing = (stream for stream, step in firsts.items() if not step.marks.collective)
    return min(computing, default=members[0].marks.stream)


class Scopes:
    """Runs the pass. `super_kernels` is what it made, and `notes` why it made no more."""

    def __init__(self, steps: Sequence[Step], rules: Rules) -> None:
        self.rules = rules
        self.notes: list[Note] = []
        self.super_kernels: list[SuperKernel] = []
        self._streams: dict[int, list[Step]] = defaultdict(list)
        self._members: dict[str, list[Step]] = defaultdict(list)
        self._excluded: dict[str, list[Step]] = defaultdict(list)
        for step in steps:
            self._streams[step.marks.stream].append(step)
            self._scan_label(step)
        for scope, members in self._members.items():
            self._split(scope, members)
        self.notes.sort(key=lambda note: note.place)
        self.super_kernels.sort(key=lambda kernel: kernel.members)

    def _scan_label(self, step: Step) -> None:
        if (scope := step.marks.scope) is None:
            return
        reason = self.rules.for_labels(step.marks)
        if reason and not step.marks.strict:
            self._excluded[scope].append(step)
            self.notes.append(Note(scope, step.place, "excluded", f"{step} may not join: {reason}"))
        else:
            self._members[scope].append(step)

    def _between(self, stream: int, first: Step, last: Step) -> Iterator[Step]:
        steps = self._streams[stream]
        return (steps[i] for i in range(bisect_left(steps, first), bisect(steps, last)))

    def _offenders(self, scope: str, members: list[Step]) -> dict[int, str]:
        """On each stream, from the scope's first member to its last: what does not belong."""
        firsts = {step.marks.stream: step for step in reversed(members)}
        lasts = {step.marks.stream: step for step in members}
        labelled, offenders = set(members), {}
        for stream, first in firsts.items():
            for step in self._between(stream, first, lasts[stream]):
                if step not in labelled:
                    offenders[step.place] = f"{step} lies between members on stream {stream}"
                elif reason := self.rules.for_continuity(step.marks):
                    offenders[step.place] = f"{step} may not join: {reason}"
        return offenders

    def _groups(self, members: list[Step], cuts: dict[int, str]) -> list[list[Step]]:
        """A cut applies across all streams. This adds the cuts that rule out a cycle.

        A super kernel holds its stream until it ends. Another op of that stream would queue behind
        it, and if a member needed that op, each would wait for the other.
        """
        places = sorted(cuts)
        kept = (step for step in members if step.place not in cuts)
        waiting = [[*run] for _, run in itertools.groupby(kept, lambda x: bisect(places, x.place))]
        groups, labelled = [], set(members)
        while waiting:
            group = waiting.pop()
            stream = _stream_of(group)
            others = (x for x in self._between(stream, group[0], group[-1]) if x not in labelled)
            if other := next(others, None):
                cuts[other.place] = f"{other} would queue behind the kernel on stream {stream}"
                waiting += group[: bisect(group, other)], group[bisect(group, other) :]
            else:
                groups.append(group)
        return groups

    def _split(self, scope: str, members: list[Step]) -> None:
        streams, cuts = {step.marks.stream for step in members}, self._offenders(scope, members)
        offences = cuts.copy()
        for step in self._excluded[scope]:
            if step.marks.stream in streams:  # alone on its stream, it interrupts nobody
                cuts[step.place] = f"{step} was excluded"
        known = set(cuts)
        groups = self._groups(members, cuts)
        offences |= {place: cuts[place] for place in cuts.keys() - known}

        if offences and (strict := members[-1].marks.strict):
            place, reason = min(offences.items())
            if strict == "abort":
                raise ValueError(f"scope {scope!r} has {STRICT_KEY}=abort, and {reason}")
            self.notes.append(Note(scope, place, "bypassed", reason))
            return
        self.notes += [Note(scope, place, "cut", reason) for place, reason in cuts.items()]
        bounds = sorted({members[0].place - 1, *cuts, members[-1].place + 1})
        for group in groups:
            above = bisect(bounds, group[0].place)
            name = f"{scope}_split_{bounds[above - 1]}_{bounds[above]}" if cuts else scope
            places = tuple(step.place for step in group)
            self.super_kernels.append(SuperKernel(name, _stream_of(group), places))
