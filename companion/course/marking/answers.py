"""A notebook's answers, each with only the statements that it needs: a backward program slice.

So marking runs no benchmark, widget or model, and a faulty cell costs only the answers that use it.
When in doubt, a statement is kept.
"""

import builtins
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from companion.course.marking.statements import EVERY_NAME, Check, Statement, statements

_SHOWING = {"print", "display", "help", "race"}  # calls that change none of their arguments


class Step(NamedTuple):
    cell: int  # counting code cells from 1
    text: str


class Answer(NamedTuple):
    task: str
    steps: tuple[Step, ...]
    arguments: Step

    @property
    def code(self) -> tuple[str, ...]:
        """What decides its marks, wherever its cells are."""
        return self.task, *(step.text for step in (*self.steps, self.arguments))


class Notebook:
    """A place is an index in `statements`, and stands for the moment before that one runs."""

    def __init__(self, cells: Sequence[str], spare: Iterable[Statement] = ()) -> None:
        """`spare` has imports, which stand in for any that the learner has deleted."""
        read = {number: statements(cell) for number, cell in enumerate(cells, 1)}
        self.invalid_cells = [number for number, found in read.items() if found is None]
        placed = [(0, each) for each in spare]
        placed += [(number, each) for number, found in read.items() for each in found or ()]
        self.cells = [number for number, _ in placed]
        self.statements = [each for _, each in placed]
        self.end = len(placed)
        self.checks = [
            (place + 1, check)
            for place, each in enumerate(self.statements)
            for check in each.checks
        ]
        self.first_set: dict[str, int] = {}
        for place, each in enumerate(self.statements):
            self.first_set = dict.fromkeys(each.sets, place) | self.first_set
        self._changes = self._find_changes()

    def _find_changes(self) -> list[set[str]]:
        """For each statement, the names whose values it may change."""
        fixed: set[str] = set()  # modules, functions and constants, which using does not change
        altered = {name for each in self.statements if each.is_definition for name in each.alters}
        showing = set(_SHOWING)
        reaches: dict[str, set[str]] = {}  # a function's globals, or what a value was made from
        changes = []
        for each in self.statements:
            used: set[str] = set()
            if each.calls not in showing and not each.is_definition:
                used = {*each.reads, *each.reads_later}
                used = used.union(*(reaches.get(name, ()) for name in used)) - fixed
                if each.calls in fixed and each.calls not in reaches:  # as in `random.seed(0)`
                    used.add(each.calls)
            changes.append(used | each.sets | each.alters)
            if each.module or each.is_definition or each.is_constant:
                fixed |= each.sets - altered
            else:
                fixed -= each.sets
            if each.module == "companion.course":
                showing |= each.sets - {"simulate"}  # a lesson's plots, widgets and listings
            elif not each.module:
                sources = each.reads | each.reads_later
                reached = set(sources).union(*(reaches.get(name, ()) for name in sources))
                reaches |= dict.fromkeys(each.sets, reached)
        return changes

    def _makers(self, name: str, place: int) -> list[int]:
        """The statements before `place` that may have given `name` its value, latest first."""
        found = []
        for earlier in reversed(range(place)):
            each = self.statements[earlier]
            if name in self._changes[earlier] or EVERY_NAME in each.sets:
                found.append(earlier)
                if name in each.replaces:
                    break
        return found

    def _is_set_further_down(self, name: str, place: int) -> bool:
        """If so, the learner ran that cell first."""
        return not hasattr(builtins, name) and self.first_set.get(name, -1) >= place

    def _slice(self, names: Iterable[str], place: int, sought: set[str]) -> list[int]:
        """The statements to run, in order, so that `names` have their values at `place`."""
        moved: list[int] = []
        kept: set[int] = set()
        seen, wanted = set(), [(name, place) for name in sorted(names)]
        while wanted:
            name, at = need = wanted.pop()
            if need in seen:
                continue
            seen.add(need)
            if self._is_set_further_down(name, at):
                if name not in sought:
                    sought.add(name)
                    moved += self._slice([name], self.end, sought)
                continue
            for maker in self._makers(name, at):
                kept.add(maker)
                each = self.statements[maker]
                its_own = {x for x in each.sets if self.first_set[x] == maker}
                wanted += [(read, maker) for read in sorted(each.reads - its_own)]
                # A function looks its globals up when it is called, which may be here or later.
                times = (at, place) if each.is_definition else (maker, at, place)
                wanted += [(x, time) for x in sorted(each.reads_later - its_own) for time in times]
        return moved + sorted(kept)

    def answer(self, check: Check, place: int) -> Answer | None:
        """What `check` would be given at that place. None, if a part of it is still blank."""
        places = self._slice(check.reads, place, set())
        for name in check.reads:
            setters = [self.statements[x] for x in places if name in self.statements[x].sets]
            if setters and setters[-1].is_blank:
                return None
        steps = tuple(Step(self.cells[x], self.statements[x].text) for x in places)
        return Answer(check.task, steps, Step(self.cells[place - 1], check.arguments))
