"""Notebook 14, a template for your own review: what it calls."""

import difflib
import filecmp
from collections.abc import Mapping
from pathlib import Path

from companion.course.reading import Diff, Line, checklist
from companion.emulator import CheckoutError, Commit
from companion.emulator.copies import Copies
from companion.emulator.reviewing import check_cases

__all__ = ["EXAMPLE", "changed_files", "checklist", "diff", "first_of"]

EXAMPLE = Path(__file__).with_name("example")  # its two folders stand for two commits

MOST_LISTED = 20


def changed_files(old: Commit, new: Commit) -> str:
    """A kernel's change is often in a header, which the diff of one file would not show."""
    before, after = set(old.files()), set(new.files())
    _, changed, _ = filecmp.cmpfiles(old.folder, new.folder, sorted(before & after), shallow=False)
    kinds = {"changed": changed, "added": after - before, "removed": before - after}
    lines = [f"{kind:8}{file}" for kind, files in kinds.items() for file in sorted(files)]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED:,} more"]
    return "\n".join(lines) or "No file differs."


def _lines(commit: Commit, file: str, other: Commit) -> list[str]:
    try:
        return commit.read(file).removesuffix("\n").split("\n")
    except CheckoutError:
        if file not in other.files():
            raise
        raise CheckoutError(
            f"{file} is in {other.name}, but not in {commit.name}. If the kernel has moved, give "
            "FILE_BEFORE and FILE_AFTER a file each. If it is new, there is no old kernel, so give "
            "the new commit as both BEFORE and AFTER, and rely on your reference"
        ) from None


def diff(old: Commit, new: Commit, file: str, new_file: str | None = None) -> Diff:
    """Unlike a lesson's, it hides nothing: in Triton, indentation is part of the kernel."""
    new_file = new_file or file
    before, after = _lines(old, file, new), _lines(new, new_file, old)
    files = file if new_file == file else f"{file} → {new_file}"
    shown = Diff([], [], f"{files}: {old.name} → {new.name}", context=3)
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
