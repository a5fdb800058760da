"""One learner's marks: which of their answers are run, and which result counts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from threading import Event

from companion.course.marking import supervisor
from companion.course.marking.answers import Answer, Notebook
from companion.course.marking.scale import MOST_TRIES, is_exam, most_tries
from companion.course.marking.statements import Check

MOST_CHARACTERS, MOST_STATEMENTS = 1_000_000, 2000  # of a notebook's code; a lesson has under 200


class Lesson:
    """A notebook as the package delivers it."""

    def __init__(self, cells: Sequence[str]) -> None:
        notebook = Notebook(cells)
        self.imports = [each for each in notebook.statements if each.module]
        self.checks = {check.task: check for _, check in notebook.checks}
        answers = (notebook.answer(check, place) for place, check in notebook.checks)
        self._starters = {frozenset(answer.code) for answer in answers if answer}

    def is_untouched(self, answer: Answer) -> bool:
        """Some tasks come with a first answer, which never passes."""
        return frozenset(answer.code) in self._starters

    def has_own_variables(self, check: Check) -> bool:
        """Whether it is given the variables that the lesson keeps for that task alone."""
        sharing = [x for x in self.checks.values() if x.reads & check.reads]
        return sharing == [check]


def _tries(notebook: Notebook, lesson: Lesson, task: str) -> list[tuple[int, Check]]:
    tries = [(place, check) for place, check in notebook.checks if check.task == task]
    if not tries:  # the call was deleted, and the answer may still be there
        check = lesson.checks[task]
        is_there = check.reads <= notebook.first_set.keys() and lesson.has_own_variables(check)
        return [(notebook.end, check)] * is_there
    return tries[-most_tries(task) :]


def _answer(notebook: Notebook, lesson: Lesson, check: Check, place: int) -> Answer | None:
    if not is_exam(check.task):
        return notebook.answer(check, place)
    # As when an exam is handed in: the last values of its variables, and only a verdict is needed.
    return notebook.answer(check, notebook.end if lesson.has_own_variables(check) else place, 1)


def _answers(notebook: Notebook, lessons: Iterable[Lesson]) -> list[Answer]:
    """In the order of their places."""
    placed = list(notebook.indirect_answers())
    for lesson in lessons:
        for task in lesson.checks:
            for place, check in _tries(notebook, lesson, task):
                answer = _answer(notebook, lesson, check, place)
                if answer and not lesson.is_untouched(answer):
                    placed.append((place, answer))
    return [answer for _, answer in sorted(placed, key=lambda each: each[0])]


class Sheet:
    """Add each notebook, `run` it, and then read `marks` and `notes`."""

    def __init__(self, lessons: Mapping[str, Lesson]) -> None:
        self.lessons = lessons  # by the names of their files
        self.answers: dict[Path, list[Answer]] = {}
        self.found: set[str] = set()  # the lessons of which there is a copy
        self.seen_done: set[str] = set()  # the tasks that saved feedback says are done
        self._results: list[tuple[Path, supervisor.Result]] = []
        self._notes: list[str] = []
        self._taken: set[object] = set()  # the code of each answer; copies repeat most

    def add(self, path: Path, cells: Sequence[str]) -> None:
        """Of several copies, add first the one whose exam answers should count."""
        if sum(map(len, cells)) > MOST_CHARACTERS:
            raise ValueError(f"it has more than {MOST_CHARACTERS:,} characters of code")
        bare = Notebook(cells[:MOST_STATEMENTS])
        if max(len(cells), bare.end) > MOST_STATEMENTS:
            raise ValueError(f"it has more than {MOST_STATEMENTS:,} cells or statements")
        quoted = {text for cell in cells for text in re.split("['\"]", cell)}
        held = {
            name: lesson
            for name, lesson in self.lessons.items()
            if name == path.name.lower() or quoted & lesson.checks.keys()
        }
        if not held:
            return
        self.found.update(held)
        notebook = Notebook(cells, [each for lesson in held.values() for each in lesson.imports])
        for answer in _answers(notebook, held.values()):
            if answer.code not in self._taken:
                self._taken.add(answer.code)
                self.answers.setdefault(path, []).append(answer)
        self._notes += [f"{path.name}: {fault}" for fault in self._faults(path, bare)]

    def _faults(self, path: Path, notebook: Notebook) -> Iterator[str]:
        """Those that show without running anything."""
        for cell in notebook.invalid_cells:
            yield f"code cell {cell} has a syntax error"
        for task, calls in Counter(check.task for _, check in notebook.checks).items():
            if calls > MOST_TRIES:
                yield f"only the last of its {calls} checks of {task} were marked"
        run = {text for answer in self.answers.get(path, []) for text in answer.code}
        for cell, each in zip(notebook.cells, notebook.statements, strict=True):
            if each.is_endless and each.text not in run:
                yield f"code cell {cell} has an endless loop, which no answer needs; it was not run"

    def run(self, cancelled: Event) -> None:
        """A folder's notebooks share a process, which takes longer to start than most checks."""
        given = [(path, answer) for path, answers in self.answers.items() for answer in answers]
        for folder, group in groupby(given, key=lambda each: each[0].parent):
            paths, answers = zip(*group, strict=True)
            self._results += zip(paths, supervisor.run(answers, folder, cancelled), strict=True)

    @property
    def marks(self) -> dict[str, int]:
        """For each task that was attempted, its best. For an exam's, the first copy's last."""
        counted: dict[str, int] = {}
        first_copy: dict[str, Path] = {}
        for path, result in self._results:
            for task, marks in result.marks.items():
                if not is_exam(task):
                    counted[task] = max(marks, counted.get(task, 0))
                elif first_copy.setdefault(task, path) == path:
                    counted[task] = marks
        return counted

    @property
    def notes(self) -> list[str]:
        tasks_hit: dict[tuple[str, str], list[str]] = {}
        for path, result in self._results:
            if result.problem:
                tasks_hit.setdefault((path.name, result.problem), []).extend(result.marks)
        notes = [
            f"{', '.join([name, *dict.fromkeys(tasks)])}: {problem}"
            for (name, problem), tasks in tasks_hit.items()
        ]
        earned = {task for task, marks in self.marks.items() if marks or is_exam(task)}
        unexplained = self.seen_done.difference(earned, *tasks_hit.values())
        if lost := [x for each in self.lessons.values() for x in each.checks if x in unexplained]:
            notes.append(f"done by the saved feedback, but not when run again: {', '.join(lost)}")
        return self._notes + notes
