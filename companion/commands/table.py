"""A class's table, with a row for each folder, in a terminal and as CSV."""

import csv
import io
import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from companion.bench.report import printable

_MONTHS = "january february march april may june july august september october november december"
# The only words that a spreadsheet reads as part of a number, a date or a time.
_NUMERIC_WORDS = {*_MONTHS.split(), *(x[:3] for x in _MONTHS.split()), "sept", "am", "pm", "e", "t"}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t']")
_KEPT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # such as a student's, which is shown as it is


class Row(NamedTuple):
    name: str
    counts: Sequence[int]  # for each lesson
    notes: Sequence[str]


def _would_change(text: str) -> bool:
    """Whether a spreadsheet would take it for a formula, a truth value, a date or a number."""
    if _FORMULA.match(text) or text.strip().lower() in ("true", "false"):
        return True
    words = set(re.findall(r"[^\W\d]+", text.lower()))
    is_numeric = any(map(str.isdigit, text)) and words <= _NUMERIC_WORDS
    return is_numeric and not _KEPT_NUMBER.fullmatch(text)


def _as_text(text: str) -> str:
    text = "\t".join(map(printable, text.split("\t")))
    return "'" * _would_change(text) + text


def _width(text: str) -> int:
    shown = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in shown)


@dataclass
class Table:
    unit: str  # what is counted, such as "marks"
    most: Mapping[str, int]  # for each lesson, by its name
    rows: list[Row] = field(default_factory=list)

    def __str__(self) -> str:
        """The notes follow the rows, which they would make too wide."""
        lines = [["folder", *(f"L{name[:2]}" for name in self.most), self.unit]]
        for name, counts, _ in [Row("(out of)", [*self.most.values()], []), *self.rows]:
            lines.append([printable(name), *map(str, [*counts, sum(counts)])])
        first, *widths = (max(map(_width, column)) for column in zip(*lines, strict=True))
        table = [
            "  ".join([name + " " * (first - _width(name)), *map(str.rjust, counts, widths)])
            for name, *counts in lines
        ]
        notes = [printable(f"{row.name}: {note}") for row in self.rows for note in row.notes]
        return "\n".join(table + [""] * bool(notes) + notes)

    def to_csv(self) -> bytes:
        """A cell holds a plain number, since 3/7 would become a date. Excel needs the BOM."""
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        most = {**self.most, f"total {self.unit}": sum(self.most.values())}
        writer.writerow(["folder", *(f"{name} (of {n})" for name, n in most.items()), "notes"])
        for name, counts, notes in self.rows:
            writer.writerow([_as_text(name), *counts, sum(counts), _as_text("; ".join(notes))])
        return text.getvalue().encode("utf-8-sig")

    def check_destination(self, path: Path, folders: Iterable[Path] = ()) -> None:
        """It may replace an earlier table of its kind, or an empty file that is no learner's."""
        is_there = path.exists()
        if is_there:
            is_theirs = any(path.is_relative_to(os.path.realpath(x)) for x in folders)
            if not path.is_file() or ((is_theirs or path.stat().st_size) and not self._wrote(path)):
                raise ValueError(
                    f"{printable(str(path))} exists, and is not an earlier table from this "
                    "command. It was left alone; choose another name."
                )
        try:
            path.open("ab").close()
        except OSError as error:
            raise OSError(f"cannot write {printable(str(path))}: {error.strerror}") from None
        if not is_there:
            path.unlink()

    def _wrote(self, path: Path) -> bool:
        with path.open("rb") as file:
            heads = file.readline(10_000).decode("utf-8-sig", "replace")
        return bool(re.fullmatch(rf'"folder",.*"total {self.unit} \(of \d+\)","notes"\s*', heads))

    def save(self, path: Path) -> bool:
        """Whether it went to `path`. If a spreadsheet has locked that since, it goes elsewhere."""
        try:
            self.check_destination(path)
            path.write_bytes(self.to_csv())
        except (OSError, ValueError) as error:
            with tempfile.NamedTemporaryFile(prefix="class-", suffix=".csv", delete=False) as spare:
                spare.write(self.to_csv())
            print(f"kernel-review: {error}\nThe table is in {spare.name} instead", file=sys.stderr)
            return False
        print(printable(f"The table is in {path}"), file=sys.stderr)
        return True
