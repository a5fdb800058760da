"""`kernel-review grade`: run each learner's saved answers again, and mark them."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

import psutil

from companion.bench.report import printable
from companion.commands.folders import (
    DONE,
    Cells,
    Unreadable,
    is_solved,
    lessons,
    named,
    notebooks_in,
    read,
    saved_feedback,
    source,
)
from companion.commands.table import Row, Table
from companion.course.marking.scale import most_marks
from companion.course.marking.sheet import Lesson, Sheet
from companion.course.marking.supervisor import NotStarted
from companion.progress import with_progress

BYTES_A_WORKER = 3 << 29


def _code(cells: Cells) -> tuple[list[str], bool]:
    return [*map(source, cells)], any(map(is_solved, cells))


def _done(cells: Cells) -> set[str]:
    return {task for task, feedback in saved_feedback(cells) if feedback.startswith(DONE)}


def _fill(sheet: Sheet, folder: Path) -> list[str]:
    """Add the folder's notebooks, and say what is amiss with them."""
    try:
        paths = notebooks_in(folder)
    except ValueError as error:
        return [str(error)]
    notes, copied = [], []
    for path in sorted(paths, key=lambda path: path.name.lower() not in sheet.lessons):
        try:
            cells, solved = read(path, _code)
            if solved and path.name.lower() not in sheet.lessons:
                raise ValueError("it is a solved copy")
            sheet.add(path, cells)
            copied += [path.name] * solved
            with contextlib.suppress(Unreadable):  # damaged outputs cost no marks
                sheet.seen_done |= read(path, _done)
        except ValueError as error:
            notes.append(f"{path.name} was not marked: {error}")
    if copied:
        notes.append(f"with cells from the solved copy: {', '.join(copied)}")
    present = sheet.found | {path.name.lower() for path in paths}
    if missing := [name for name in sheet.lessons if name not in present]:
        notes.append(f"missing: {', '.join(missing) if present else 'every notebook'}")
    return notes


def _workers() -> int:
    """A check's time limit is by the clock, so each worker needs a core to itself."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min(psutil.cpu_count(logical=False) or 1, allowed or 1)
    return max(1, min(cores, psutil.virtual_memory().available // BYTES_A_WORKER))


def _run(sheets: Mapping[str, Sheet]) -> dict[str, str]:
    """The cause, for each learner whom this machine failed to mark."""
    cancelled, pool, failures = Event(), ThreadPoolExecutor(_workers()), {}
    try:
        jobs = {name: pool.submit(sheet.run, cancelled) for name, sheet in sheets.items()}
        for _, name in with_progress({printable(name): name for name in jobs}):
            while not wait([jobs[name]], 0.5).done:  # on Windows, Ctrl-C cannot end a wait
                pass
            try:
                jobs[name].result()
            except (NotStarted, OSError) as error:
                failures[name] = f"NOT MARKED: {error}"
        return failures
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def grade(folders: Sequence[Path], csv_file: Path | None = None) -> int:
    learners = named(folders)
    most = {path.stem: sum(map(most_marks, tasks)) for path, tasks in lessons().items()}
    table = Table("marks", most)
    if csv_file:
        table.check_destination(csv_file, learners.values())
    course = {path.name: Lesson(read(path, _code)[0]) for path in lessons()}
    sheets = {name: Sheet(course) for name in learners}
    notes = {name: _fill(sheets[name], folder) for name, folder in learners.items()}
    failures = _run(sheets)
    for name, cause in failures.items():
        notes[name].insert(0, cause)
    for name, sheet in sheets.items():
        marks = sheet.marks
        counts = [sum(marks.get(task, 0) for task in tasks) for tasks in lessons().values()]
        table.rows.append(Row(name, counts, sheet.notes + notes[name]))
    # Saved first, in case the output is a pipe that has closed.
    is_saved = csv_file is None or table.save(csv_file)
    print(table, flush=True)
    if not any(sheet.found for sheet in sheets.values()):
        raise ValueError("there are no lessons in any of those folders")
    return int(bool(failures) or not is_saved)
