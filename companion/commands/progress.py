"""`kernel-review progress`: one line, from the feedback that is saved in a learner's notebooks."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from companion.bench.report import printable
from companion.resources import NOTEBOOKS

MOST_BYTES = 200 << 20  # of a notebook; a lesson with all its pictures is under 5 MiB
_CHECK = re.compile(r"""^check\(\s*["']([\w.-]+)["']""", re.MULTILINE)
_SOLVED = "nbval-check-output"  # the tag of a check in a solved notebook, wherever it is moved
# How `Feedback` begins. The exam only ever notes an answer, so its marks cannot show here.
_DONE, _NOT_YET = ("Passed. ", "Noted. "), "Not yet. "


def _checks(notebook: Path) -> Iterator[tuple[str, str]]:
    """The id of each task that a cell checks, once with no feedback and once with each saved."""
    for cell in json.loads(notebook.read_bytes())["cells"]:
        if cell["cell_type"] != "code" or _SOLVED in cell["metadata"].get("tags", []):
            continue
        ids = _CHECK.findall("".join(cell["source"]))
        yield from ((task, "") for task in ids)
        for output in cell["outputs"]:
            task = output.get("metadata", {}).get("kernel-review", {}).get("task")
            if ids and output["output_type"] == "execute_result":  # as release 0.1 saved it
                task = ids[-1]
            if task:
                yield str(task), "".join(output["data"].get("text/plain", ""))


def _saved_checks(notebook: Path) -> list[tuple[str, str]]:
    try:
        if not notebook.is_file():
            cause = "it is not a file"
        elif (size := notebook.stat().st_size) > MOST_BYTES:
            cause = f"it has {size >> 20:,} MiB, and the limit is {MOST_BYTES >> 20} MiB"
        else:
            return list(_checks(notebook))
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "its encoding is not UTF-8. If an editor saved it as Windows-1252, save it as UTF-8"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "it is damaged, or is not a notebook"
    print(printable(f"kernel-review: {notebook.name} was not counted: {cause}"), file=sys.stderr)
    return []


def summary(checks: list[tuple[str, str]]) -> str:
    """A task is done if it is done in any copy. Nothing in the line is the learner's own text."""
    lessons = {
        path.name[:2]: [task for task, _ in _checks(path)]
        for path in sorted(NOTEBOOKS.glob("*.ipynb"))
    }
    tasks = [task for lesson in lessons.values() for task in lesson]
    done = {task for task, feedback in checks if feedback.startswith(_DONE)}.intersection(tasks)
    failing = {task for task, feedback in checks if feedback.startswith(_NOT_YET)} - done
    parts = [f"Kernel Review: {len(done)}/{len(tasks)} done"]
    parts += [
        f"L{number} {len(done.intersection(lesson))}/{len(lesson)}"
        for number, lesson in lessons.items()
        if (done | failing).intersection(lesson)
    ]
    if stuck := [task for task in tasks if task in failing]:
        parts.append(f"not yet: {stuck[-1]}" + f" and {len(stuck) - 1} more" * (len(stuck) > 1))
    return " | ".join(parts)


def progress(folder: Path) -> int:
    notebooks = sorted(path for path in folder.glob("*") if path.suffix.lower() == ".ipynb")
    checks = [check for path in notebooks for check in _saved_checks(path)]
    if not checks:
        raise ValueError(
            f"there are no lessons of yours in {folder}. "
            "Name their folder, as in `kernel-review progress .`"
        )
    print(summary(checks), flush=True)
    print("That counts saved notebooks. If it is behind, save and run it again.", file=sys.stderr)
    return 0
