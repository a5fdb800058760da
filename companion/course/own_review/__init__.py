"""Notebook 14, a template for your own review: what it calls."""

import difflib
from collections.abc import Mapping
from pathlib import Path

from companion.course.reading import Diff, Line, checklist
from companion.emulator import Commit
from companion.emulator.copies import Copies
from companion.emulator.reviewing import check_cases

__all__ = ["EXAMPLE", "checklist", "diff", "first_of"]

EXAMPLE = Path(__file__).with_name("example")  # its two folders stand for two commits


def diff(old: Commit, new: Commit, file: str) -> Diff:
    """Unlike a lesson's, it hides nothing: in Triton, indentation is part of the kernel."""
    before, after = (x.read(file).removesuffix("\n").split("\n") for x in (old, new))
    shown = Diff([], [], f"{file}: {old.name} → {new.name}", context=3)
    if before == after:
        shown.title += ". The file is the same in both, so check the commits and what it includes"
    for hunk in difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes():
        shown.lines += [Line(" ", None, "⋯")] * bool(shown.lines)
        for change, old_start, old_end, new_start, new_end in hunk:
            if change != "equal":
                shown.lines += [Line("-", None, text) for text in before[old_start:old_end]]
            sign = " " if change == "equal" else "+"
            shown.lines += [Line(sign, i + 1, after[i]) for i in range(new_start, new_end)]
    return shown


def first_of(cases: Mapping[str, tuple]) -> tuple:
    """A copy of the first case's arguments, so that a trial launch leaves the case as it was."""
    check_cases(cases)
    return Copies(next(iter(cases.values()))).arguments
