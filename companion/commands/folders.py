"""Learners' folders and the notebooks that are saved in them, for `progress` and `grade`."""

import glob
import json
import os.path
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from companion.resources import NOTEBOOKS

T = TypeVar("T")
Cells = list[dict[str, Any]]

LESSONS_FOLDER = "kernel-review-lessons"  # in a learner's home
MOST_BYTES = 200 << 20  # of a notebook; a lesson with all its pictures is under 5 MiB
# How `Feedback` begins. An exam only ever notes an answer, so its marks are not in there.
DONE, NOT_YET = ("Passed. ", "Noted. "), "Not yet. "
_CHECK = re.compile(r"""^check\(\s*["']([\w.-]+)["']""", re.MULTILINE)
_SOLVED = "nbval-check-output"  # the tag of a check in a solved notebook, wherever it is moved


class Unreadable(ValueError):
    """Its text is the cause."""


def _expanded(folder: Path) -> list[Path]:
    """Windows shells hand over `class/*` as it is. A pattern with no match is a missing folder."""
    matches = [] if os.path.lexists(folder) else sorted(glob.glob(str(folder)))  # noqa: PTH207
    return [*map(Path, matches)] or [folder]


def named(folders: Iterable[Path]) -> dict[str, Path]:
    """Each folder once, under its name, with as many of its parents as tell it from the others."""
    depths = {
        path: 1 + (path.name == LESSONS_FOLDER) for given in folders for path in _expanded(given)
    }
    while True:
        names = {path: Path(*path.parts[-depth:]).as_posix() for path, depth in depths.items()}
        uses = Counter(names.values())
        if len(uses) == len(names):
            return {name: path for path, name in names.items()}
        for path, name in names.items():
            depths[path] += uses[name] > 1


def notebooks_in(folder: Path) -> list[Path]:
    """Those directly in it and, if it is a home, in its folder of lessons. None in `solutions`."""
    try:
        paths = sorted(folder.iterdir())
        if (inner := folder / LESSONS_FOLDER).is_dir():
            paths = sorted(inner.iterdir()) + paths
    except FileNotFoundError:
        raise Unreadable("there is no such folder") from None
    except NotADirectoryError:
        raise Unreadable("it is a file, not a folder") from None
    except OSError as error:
        raise Unreadable(f"the folder cannot be read: {error.strerror}") from None
    # macOS leaves a `._NAME` beside each file in an archive.
    return [x for x in paths if x.suffix.lower() == ".ipynb" and not x.name.startswith("._")]


def read(notebook: Path, take: Callable[[Cells], T]) -> T:
    """What `take` finds in its code cells. If that is not as Jupyter saves it, it is damaged."""
    try:
        if not notebook.is_file():
            cause = "it is not a file"
        elif (size := notebook.stat().st_size) > MOST_BYTES:
            cause = f"it has {size >> 20:,} MiB, and the limit is {MOST_BYTES >> 20} MiB"
        else:
            cells = json.loads(notebook.read_bytes())["cells"]
            return take([cell for cell in cells if cell["cell_type"] == "code"])
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "its encoding is not UTF-8. If an editor saved it as Windows-1252, save it as UTF-8"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "it is damaged, or is not a notebook"
    raise Unreadable(cause)


def source(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])


def tasks_in(cell: dict[str, Any]) -> list[str]:
    return _CHECK.findall(source(cell))


def is_solved(cell: dict[str, Any]) -> bool:
    return _SOLVED in cell.get("metadata", {}).get("tags", [])


def saved_feedback(cells: Cells) -> Iterator[tuple[str, str]]:
    """The id of each task that a cell checks, once with no feedback and once with each saved."""
    for cell in cells:
        if is_solved(cell):
            continue
        ids = tasks_in(cell)
        yield from ((task, "") for task in ids)
        for output in cell.get("outputs", []):
            task = output.get("metadata", {}).get("kernel-review", {}).get("task")
            if ids and output["output_type"] == "execute_result":  # as release 0.1 saved it
                task = ids[-1]
            if task:
                yield str(task), "".join(output["data"].get("text/plain", ""))


@cache
def lessons() -> dict[Path, list[str]]:
    """The package's notebooks that have tasks, with their ids."""
    found = {
        path: read(path, lambda cells: [task for cell in cells for task in tasks_in(cell)])
        for path in sorted(NOTEBOOKS.glob("*.ipynb"))
    }
    return {path: tasks for path, tasks in found.items() if tasks}
