"""Showing code and reviews. Code is read from what really runs, so it cannot drift."""

import difflib
import html
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from companion.resources import DATA

SHOWN_OF_A_LONG_RUN = 9  # of removed lines


@dataclass(frozen=True, repr=False)
class Markdown:
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return self.text


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], source: str) -> Markdown:
    rule = [":-", *["-:"] * (len(heads) - 1)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in [heads, rule, *rows])
    return Markdown(f"{lines}\n*{source}*")


def text_of(function: Any) -> str:
    """Its text, under a one-line header with no decorator and no type annotations."""
    function = getattr(function, "py_func", function)
    text = textwrap.dedent(inspect.getsource(function))
    body = re.split(r"\) -> .*\n", text, maxsplit=1)[1]
    return f"def {function.__name__}({', '.join(inspect.signature(function).parameters)}):\n{body}"


def source(*functions: Any) -> Markdown:
    return Markdown("```python\n" + "\n\n".join(map(text_of, functions)) + "```")


def review(name: str) -> Markdown:
    """A review in our words, folded so that Run All does not give it away."""
    text = (DATA / "reviews" / f"{name}.md").read_text(encoding="utf-8")
    return Markdown(f"<details><summary><b>Open the review</b></summary>\n\n{text}\n</details>")


def checklist() -> Markdown:
    return Markdown((DATA / "review-checklist.md").read_text(encoding="utf-8"))


class Line(NamedTuple):
    sign: str  # "+", "-" or " "
    number: int | None  # in the new version
    text: str


def _folded(removed: list[str]) -> list[str]:
    if len(removed) <= 2 * SHOWN_OF_A_LONG_RUN:
        return removed
    *shown, following = removed[: SHOWN_OF_A_LONG_RUN + 1]
    indent = following[: -len(following.lstrip())]
    return [*shown, f"{indent}⋯ and {len(removed) - len(shown)} more lines like those"]


def _lines_of(code: Any) -> list[str]:
    return code if isinstance(code, list) else [x[4:] for x in text_of(code).splitlines()[1:]]


class Diff:
    """Two function bodies, or lists of lines, compared without indentation, as by `git diff -w`."""

    def __init__(self, old: Any, new: Any, title: str = "", context: int | None = None) -> None:
        """With `context`, only that many unchanged lines are kept on each side of a change."""
        self.title = title or f"{old.__name__} → {new.__name__}"
        self._is_whole = context is None
        before, after = _lines_of(old), _lines_of(new)
        matcher = difflib.SequenceMatcher(a=[*map(str.strip, before)], b=[*map(str.strip, after)])
        groups = (
            [matcher.get_opcodes()] if context is None else matcher.get_grouped_opcodes(context)
        )
        self.lines: list[Line] = []
        for change, old_start, old_end, new_start, new_end in itertools.chain(*groups):
            if change != "equal":
                self.lines += [Line("-", None, text) for text in _folded(before[old_start:old_end])]
            sign = " " if change == "equal" else "+"
            self.lines += [Line(sign, i + 1, after[i]) for i in range(new_start, new_end)]

    def numbers_of(self, fragment: str) -> set[int]:
        return {line.number for line in self.lines if line.number and fragment in line.text}

    def _rows(self) -> list[str]:
        return [f"{line.number or '':>3} {line.sign} {line.text}" for line in self.lines]

    def __repr__(self) -> str:
        return "\n".join([self.title, *self._rows()])

    def _repr_html_(self) -> str:
        tints = {"+": "#009E7330", "-": "#D55E0030", " ": "transparent"}
        # A long line wraps at a space, and clear of the numbers and of most indentation.
        look = "display:block;padding-left:7em;text-indent:-7em;word-break:normal"
        rows = "".join(
            f'<span style="{look};background:{tints[line.sign]}">{html.escape(row)}</span>'
            for line, row in zip(self.lines, self._rows(), strict=True)
        )
        has_changes = any(line.sign != " " for line in self.lines)
        note = " (changes of indentation are not marked)" * (has_changes and self._is_whole)
        return (
            f'<div style="break-after:avoid"><b>{html.escape(self.title)}</b>{note}</div>'
            '<pre style="margin:.4em 0;line-height:1.45;max-width:62em;border:1px solid #8886">'
            f"{rows}</pre>"
        )
