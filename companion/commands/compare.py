"""`kernel-review compare`."""

import glob
import os.path
import sys
from pathlib import Path

from companion.bench import results, room
from companion.bench.report import printable


def _expand(name: str) -> list[Path]:
    """Windows shells hand over `*.json` as it is. A pattern with no match is a missing file."""
    name = os.path.expanduser(name)  # noqa: PTH111 (Path's raises on Office's ~$lock files)
    matches = [] if os.path.lexists(name) else sorted(glob.glob(name))  # noqa: PTH207 (absolute)
    return [Path(os.path.realpath(match)) for match in matches or [name]]


def compare(files: list[str], case: str, plot_file: Path) -> int:
    runs, problems = {}, []
    for path in dict.fromkeys(path for name in files for path in _expand(name)):
        try:
            runs[path] = results.load(path)
        except ValueError as error:
            problems.append(printable(str(error)))
    try:
        if runs:
            from companion.bench import room_plot

            case = room.choose_case(runs.values(), case)
            rows = room.pool(runs, case)
            print(room.room_report(rows, case, runs.values()), flush=True)
            room_plot.save(rows, case, plot_file)
            print(f"The plot is in {plot_file}", flush=True)
    finally:  # last, where a long table does not push them off the screen
        for problem in problems:
            print(f"kernel-review: {problem}", file=sys.stderr)
    return int(bool(problems))
