"""`kernel-review progress`: how far learners are, by the feedback that their notebooks hold."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from companion.bench.report import printable
from companion.commands.folders import (
    DONE,
    NOT_YET,
    Unreadable,
    lessons,
    named,
    notebooks_in,
    read,
    saved_feedback,
)
from companion.commands.folders import MOST_BYTES as MOST_BYTES
from companion.commands.table import Row, Table

Checks = list[tuple[str, str]]

MOST_STUCK_TASKS, MOST_STUCK_NAMES = 10, 6  # that are shown


def _saved_checks(folder: Path) -> tuple[Checks, list[str]]:
    """Also what could not be read."""
    try:
        notebooks = notebooks_in(folder)
    except Unreadable as cause:
        return [], [str(cause)]
    checks, notes = [], []
    for path in notebooks:
        try:
            checks += read(path, lambda cells: list(saved_feedback(cells)))
        except Unreadable as cause:
            notes.append(f"{path.name} was not counted: {cause}")
    return checks, notes


def _standing(checks: Checks) -> tuple[set[str], list[str]]:
    """The tasks that are done in any copy, and in the course's order the others that fail."""
    tasks = [task for lesson in lessons().values() for task in lesson]
    done = {task for task, feedback in checks if feedback.startswith(DONE)}.intersection(tasks)
    failing = {task for task, feedback in checks if feedback.startswith(NOT_YET)} - done
    return done, [task for task in tasks if task in failing]


def summary(checks: Checks) -> str:
    """Nothing in the line is the learner's own text."""
    done, stuck = _standing(checks)
    parts = [f"Kernel Review: {len(done)}/{sum(map(len, lessons().values()))} done"]
    parts += [
        f"L{path.name[:2]} {len(done.intersection(tasks))}/{len(tasks)}"
        for path, tasks in lessons().items()
        if done.union(stuck).intersection(tasks)
    ]
    if stuck:
        parts.append(f"not yet: {stuck[-1]}" + f" and {len(stuck) - 1} more" * (len(stuck) > 1))
    return " | ".join(parts)


def _row(name: str, checks: Checks, notes: list[str]) -> Row:
    done, stuck = _standing(checks)
    counts = [len(done.intersection(tasks)) for tasks in lessons().values()]
    notes = [f"not yet: {', '.join(stuck)}"] * bool(stuck) + notes
    return Row(name, counts, notes if checks or notes else ["there are no lessons in it"])


def _where_stuck(room: dict[str, Checks]) -> str:
    stuck = {name: _standing(checks)[1] for name, checks in room.items()}
    commonest = Counter(task for tasks in stuck.values() for task in tasks).most_common()
    if not commonest:
        return "Nobody is stuck: no saved check says Not yet."
    lines = ["The room is stuck on:"]
    width = max(len(task) for task, _ in commonest)
    for task, count in commonest[:MOST_STUCK_TASKS]:
        names = [printable(name) for name, tasks in stuck.items() if task in tasks]
        who = ", ".join(names[:MOST_STUCK_NAMES]) + ", ..." * (count > MOST_STUCK_NAMES)
        lines.append(f"  {task:{width}}  {count} of {len(room)}: {who}")
    if (more := len(commonest) - MOST_STUCK_TASKS) > 0:
        lines.append(f"  and {more} more")
    return "\n".join(lines)


def progress(folder: Path | Sequence[Path], csv_file: Path | None = None) -> int:
    """One folder gets a line, and several get a table."""
    learners = named([folder] if isinstance(folder, Path) else folder)
    table = Table("done", {path.stem: len(tasks) for path, tasks in lessons().items()})
    if csv_file:
        table.check_destination(csv_file, learners.values())
    room = {}
    for name, path in learners.items():
        room[name], notes = _saved_checks(path)
        table.rows.append(_row(name, room[name], notes))
    if len(room) > 1:
        print(table, _where_stuck(room), sep="\n\n", flush=True)
    else:
        for note in notes:
            print(printable(f"kernel-review: {note}"), file=sys.stderr)
        if not room[name]:
            raise ValueError(
                f"there are no lessons of yours in {printable(str(path))}. "
                "Name their folder, as in `kernel-review progress .`"
            )
        print(summary(room[name]), flush=True)
    if not any(room.values()):
        raise ValueError("there are no lessons in any of those folders")
    print("That counts saved notebooks. If it is behind, save and run it again.", file=sys.stderr)
    return int(csv_file is not None and not table.save(csv_file))
