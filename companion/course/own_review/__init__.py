"""Notebook 14, a template for your own review: what it calls."""

from pathlib import Path

from companion.course.reading import Diff, checklist
from companion.emulator import Commit

__all__ = ["EXAMPLE", "checklist", "diff"]

EXAMPLE = Path(__file__).with_name("example")  # its two folders stand for two commits


def diff(old: Commit, new: Commit, file: str) -> Diff:
    before, after = old.read(file).splitlines(), new.read(file).splitlines()
    title = f"{file}: {old.name} → {new.name}"
    if before == after:
        title += ". The file is the same in both, so check the commits, or look in what it includes"
    return Diff(before, after, title, context=3)
