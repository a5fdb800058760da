"""A notebook's answers, each with only the statements that it needs: a backward program slice.

So marking runs no benchmark, widget or model, and a faulty cell costs only the answers that use it.
When in doubt, a statement is kept.
"""

import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from companion.course.marking.statements import EVERY_NAME, Check, Statement, statements

_SHOWING = {"print", "display", "help", "race"}  # calls that change none of their arguments


class Step(NamedTuple):
    cell: int  # counting code cells from 1
    text: str


class Answer(NamedTuple):
    """With a task, `last` is the tuple that it is given. With none, `last` may call `check`."""

    task: str | None
    steps: tuple[Step, ...]
    last: Step

    @property
    def code(self) -> tuple[str | None, ...]:
        """What decides its marks, wherever its cells are."""
        return self.task, *(step.text for step in (*self.steps, self.last))


def _reached(names: Iterable[str], links: Mapping[str, Iterable[str]]) -> set[str]:
    reached, frontier = set(), set(names)
    while frontier:
        reached |= frontier
        frontier = {linked for name in frontier for linked in links.get(name, ())} - reached
    return reached


def _changes(program: Sequence[Statement]) -> Iterator[set[str]]:
    """For each statement, the names whose values it may change.

    Using a list may change it. Lists that one statement has used may be the same list from then on.
    """
    shared = {name for each in program if each.is_definition for name in each.alters}
    showing = set(_SHOWING)
    modules: set[str] = set()
    fixed: set[str] = set()  # modules, functions and constants, which using does not change
    links: dict[str, set[str]] = {}  # from a name to those that it can reach
    for each in program:
        used: set[str] = set()
        if not (each.calls in showing or each.is_definition or each.check):
            used = _reached(each.reads | each.reads_later, links) - fixed
        # A bare call to a module, as in `random.seed(0)`, can be there only to change it.
        yield used | each.sets | each.alters | {x for x in modules - showing if x == each.calls}

        modules = modules | each.sets if each.module else modules - each.sets
        if each.module == "companion.course":
            showing |= each.sets - {"simulate"}  # a lesson's plots, widgets and listings
        if each.module or each.is_definition or each.is_constant:
            fixed |= each.sets - shared
            links |= {name: set(each.reads | each.reads_later) for name in each.sets}
        else:
            fixed -= each.sets
            group = used | each.sets | each.reads | each.reads_later
            for name in used | each.sets:
                links[name] = group | links.get(name, set())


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
        self.checks = [(place + 1, x.check) for place, x in enumerate(self.statements) if x.check]
        self.first_set: dict[str, int] = {}
        for place, each in enumerate(self.statements):
            for name in each.sets | each.alters if each.is_definition else each.sets:
                self.first_set.setdefault(name, place)
        self._changes = list(_changes(self.statements))

    def _makers(self, name: str, place: int) -> list[int]:
        """The statements before `place` that may have given `name` its value, latest first."""
        found = []
        for earlier in reversed(range(place)):
            each = self.statements[earlier]
            if name in self._changes[earlier] or EVERY_NAME in each.sets:
                found.append(earlier)
                if name in each.replaces or earlier == self.first_set.get(name):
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

    def _steps(self, places: Iterable[int]) -> tuple[Step, ...]:
        return tuple(Step(self.cells[x], self.statements[x].text) for x in places)

    def answer(self, check: Check, place: int, required: int | None = None) -> Answer | None:
        """What `check` would be given at that place. None, if a part of it is still blank.

        If `required` is given, only that many of its first parts need be filled in.
        """
        places = self._slice(check.reads, place, set())
        for name in frozenset().union(*check.parts[:required]):
            setters = [self.statements[x] for x in places if name in self.statements[x].sets]
            if setters and setters[-1].is_blank:
                return None
        return Answer(check.task, self._steps(places), Step(self.cells[place - 1], check.arguments))

    def indirect_answers(self) -> Iterator[tuple[int, Answer]]:
        """Each statement that may call `check` in another way, as from a loop or a function.

        Only running it tells which tasks it checks, if any.
        """
        callers: set[str] = set()  # the names that lead to `check`
        for place, each in enumerate(self.statements):
            callers |= each.aliases_of_check
            if each.check or not (each.names_check or callers & (each.reads | each.reads_later)):
                continue
            if each.is_definition or each.reads_later:
                callers |= each.sets
            if not each.is_definition:
                its_own = {x for x in each.sets if self.first_set[x] == place}
                places = self._slice((each.reads | each.reads_later) - its_own, place, set())
                yield place + 1, Answer(None, self._steps(places), *self._steps([place]))
