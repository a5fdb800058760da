"""Kernels in C++ or Triton. Each is one file, which a notebook's cell and a widget both show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from companion.course.reading import Diff
from companion.emulator import load

_SOLUTION = re.compile(
    r"^( *)(?:#|//) BEGIN SOLUTION: (.*)\n((?:.*\n)*?) *(?:#|//) END SOLUTION$", re.MULTILINE
)


def with_solutions(text: str) -> str:
    return _SOLUTION.sub(lambda block: block[3].rstrip("\n"), text)


def with_stubs(text: str) -> str:
    return _SOLUTION.sub(r"\1\2", text)


@dataclass(frozen=True)
class Cell:
    """Its first line is the magic, as in `%%cuda norm<128>`, and counts as line 1."""

    text: str

    @classmethod
    def read(cls, path: Path) -> "Cell":
        """In the file, the magic is a comment."""
        return cls(path.read_text("utf-8").rstrip().lstrip("#/ "))

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def name(self) -> str:
        return self.lines[0].split(maxsplit=1)[1]

    @property
    def source(self) -> str:
        return "\n".join(["", *self.lines[1:]])

    @property
    def solved(self) -> "Cell":
        return Cell(with_solutions(self.text))

    @property
    def unsolved(self) -> "Cell":
        return Cell(with_stubs(self.text))

    def line_of(self, fragment: str) -> int:
        (number,) = (number for number, line in enumerate(self.lines, 1) if fragment in line)
        return number

    def edited(self, *changes: tuple[str, str]) -> "Cell":
        text = self.text
        for old, new in changes:
            if old not in text:
                raise ValueError(f"{self.name} has no {old!r}")
            text = text.replace(old, new)
        return Cell(text)

    def load(self, name: str | None = None) -> Any:
        return loaded(self.source, name or self.name)

    def listing(self) -> Diff:
        """With line numbers, which a notebook's cell does not show."""
        return self.diff(self, self.name)

    def diff(self, new: "Cell", title: str, context: int | None = None) -> Diff:
        return Diff(self.lines, new.lines, title, context)


@lru_cache(128)
def loaded(source: str, name: str) -> Any:
    return load(source, name)


@dataclass(frozen=True, repr=False)
class Patches:
    """Each is shown as only the lines that it changes."""

    base: Cell
    edited: Mapping[str, Cell]

    def _diffs(self) -> list[Diff]:
        return [self.base.diff(cell, title, context=0) for title, cell in self.edited.items()]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._diffs()))

    def _repr_html_(self) -> str:
        return "".join(diff._repr_html_() for diff in self._diffs())
