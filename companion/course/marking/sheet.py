"""One learner's marks: which of their answers are run, and which result counts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event

from companion.course.marking import supervisor
from companion.course.marking.answers import Answer, Notebook
from companion.course.marking.scale import is_exam
from companion.course.marking.statements import Check

MOST_TRIES = 3  # of one task in one notebook; the last ones are run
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
    if not is_exam(task):
        return tries[-MOST_TRIES:]
    # As when an exam is handed in: the last call, with the last values of its variables.
    place, check = tries[-1]
    return [(notebook.end if lesson.has_own_variables(check) else place, check)]


class Sheet:
    """Add each notebook, `run` it, and then read `marks` and `notes`."""

    def __init__(self, lessons: Mapping[str, Lesson]) -> None:
        self.lessons = lessons  # by the names of their files
        self.answers: dict[Path, list[Answer]] = {}
        self.found: set[str] = set()  # the lessons of which there is a copy
        self._results: list[tuple[Path, str, supervisor.Result]] = []
        self._notes: list[str] = []
        self._taken: set[object] = set()

    def add(self, path: Path, cells: Sequence[str]) -> None:
        """Of several copies, add first the one whose exam answers should count."""
        if sum(map(len, cells)) > MOST_CHARACTERS:
            raise ValueError(f"it has more than {MOST_CHARACTERS:,} characters of code")
        bare = Notebook(cells[:MOST_STATEMENTS])
        if max(len(cells), bare.end) > MOST_STATEMENTS:
            raise ValueError(f"it has more than {MOST_STATEMENTS:,} cells or statements")
        checked = {check.task for _, check in bare.checks}
        held = {
            name: lesson
            for name, lesson in self.lessons.items()
            if name == path.name.lower() or checked & lesson.checks.keys()
        }
        self.found.update(held)
        for lesson in held.values():
            for answer in self._new_answers(Notebook(cells, lesson.imports), lesson):
                self.answers.setdefault(path, []).append(answer)
        if held:
            self._notes += [f"{path.name}: {fault}" for fault in self._faults(path, bare)]

    def _new_answers(self, notebook: Notebook, lesson: Lesson) -> Iterator[Answer]:
        for task in lesson.checks:
            for place, check in _tries(notebook, lesson, task):
                answer = notebook.answer(check, place, required=1 if is_exam(task) else None)
                if answer and not lesson.is_untouched(answer):
                    # An exam takes one verdict, or a copy for each would be sure of the marks.
                    key = task if is_exam(task) else answer.code
                    if key not in self._taken:
                        self._taken.add(key)
                        yield answer

    def _faults(self, path: Path, notebook: Notebook) -> Iterator[str]:
        """Those that show without running anything."""
        for cell in notebook.invalid_cells:
            yield f"code cell {cell} has a syntax error"
        run = {step.text for answer in self.answers.get(path, []) for step in answer.steps}
        for cell, each in zip(notebook.cells, notebook.statements, strict=True):
            if each.is_endless and each.text not in run:
                yield f"code cell {cell} has an endless loop, which no answer needs; it was not run"

    def run(self, cancelled: Event) -> None:
        """A folder's notebooks share a process, which takes longer to start than most checks."""
        for folder in {path.parent for path in self.answers}:
            given = [(x, y) for x in self.answers if x.parent == folder for y in self.answers[x]]
            results = supervisor.run([answer for _, answer in given], folder, cancelled)
            for (path, answer), result in zip(given, results, strict=True):
                self._results.append((path, answer.task, result))

    @property
    def marks(self) -> dict[str, int]:
        """For each task that was attempted, its best."""
        best: dict[str, int] = {}
        for _, task, result in self._results:
            best[task] = max(result.marks, best.get(task, result.marks))
        return best

    @property
    def notes(self) -> list[str]:
        tasks_hit: dict[tuple[str, str], list[str]] = {}
        for path, task, result in self._results:
            if result.problem:
                tasks_hit.setdefault((path.name, result.problem), []).append(task)
        return self._notes + [
            f"{name}, {', '.join(dict.fromkeys(tasks))}: {problem}"
            for (name, problem), tasks in tasks_hit.items()
        ]
