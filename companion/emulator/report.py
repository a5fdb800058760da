"""A run, shown as its source: counts beside each line, and the findings marked."""

import re
from collections.abc import Callable, Iterator
from dataclasses import astuple
from html import escape
from pathlib import PurePath
from typing import NamedTuple

from companion.emulator.checking.findings import Counts, Finding, Line

HEADS = (
    "PTX instructions", "load sectors", "store sectors", "shared load wavefronts",
    "shared store wavefronts",
)  # fmt: skip
UNBROKEN_LINES, CONTEXT_LINES, MOST_ROWS, LONGEST_LINE = 60, 1, 400, 160
_RED, _GREEN = "#D55E00", "#009E73"
_NOTE = "Counted by the emulator, for each warp. These are not times."
_CELL = "padding:0 .5em"
_MARK_STYLE = f"color:{_RED};font-weight:bold;white-space:nowrap"
_SOURCE_STYLE = (
    "text-align:left;white-space:pre-wrap;font-family:monospace;min-width:24em;max-width:none"
)
_FIGURE_STYLE = "text-align:right;max-width:6em"


def marked_up(text: str) -> str:
    """Plain text, in which only `code` becomes markup."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


class _Row(NamedTuple):
    text: str
    figures: list[str]
    number: str = ""
    mark: str = ""

    def as_text(self, width: int) -> str:
        figures = "".join(figure.rjust(width) for figure in self.figures)
        return f"{figures} {self.mark:>3} {self.number:>4} {self.text}".rstrip()

    def as_html(self, tag: str) -> str:
        cells = [(self.mark, _MARK_STYLE), (self.number, "opacity:.6"), (self.text, _SOURCE_STYLE)]
        cells += [(figure, _FIGURE_STYLE) for figure in self.figures]
        look = f"{_CELL};vertical-align:{'top' if tag == 'td' else 'bottom'}"
        inside = "".join(
            f'<{tag} style="{look};{style}">{escape(text)}</{tag}>' for text, style in cells
        )
        background = f"{_RED}30" if self.mark else "none"
        return f'<tr style="background:{background}">{inside}</tr>'


def _with_context(numbers: set[int], texts: list[str]) -> list[int]:
    """A short stretch of a file is shown whole. Blank lines are left out."""
    near = {x + step for x in numbers for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
    if max(near) - min(near) <= UNBROKEN_LINES:
        near = set(range(min(near), max(near) + 1))
    return sorted(numbers | {x for x in near if 1 <= x <= len(texts) and texts[x - 1].strip()})


class Report:
    def __init__(
        self, name: str, findings: list[Finding], by_line: dict[Line, Counts], printed: str,
        lines_of: Callable[[str], list[str]],
    ) -> None:  # fmt: skip
        self._findings, self._by_line, self._printed = findings, by_line, printed
        self._lines_of = lines_of
        noun = "finding" if len(findings) == 1 else "findings"
        self._verdict = f"{name}: {len(findings) or 'no'} {noun}."
        totals = sum(by_line.values(), Counts())
        self._columns = [column for column, total in enumerate(astuple(totals)) if total]
        self._heads = [HEADS[column] for column in self._columns]
        self._totals = self._figures(totals)
        self._marks: dict[Line, list[str]] = {}  # the numbers of each line's findings
        for number, finding in enumerate(findings, 1):
            for line in finding.lines:
                self._marks.setdefault(line, []).append(str(number))

    def _figures(self, counts: Counts) -> list[str]:
        values = astuple(counts)
        return [f"{values[column]:,}" if values[column] else "" for column in self._columns]

    def _rows(self) -> Iterator[_Row]:
        busiest = sorted(self._by_line, key=lambda line: -self._by_line[line].instructions)
        shown = {*self._marks, *busiest[:MOST_ROWS]}
        files = sorted({line.file for line in shown})
        for file in files:
            if len(files) > 1:
                yield _Row(PurePath(file).name, self._figures(Counts()))
            yield from self._rows_of(file, {line.number for line in shown if line.file == file})

    def _rows_of(self, file: str, numbers: set[int]) -> Iterator[_Row]:
        texts, previous = self._lines_of(file), None
        for number in _with_context(numbers, texts):
            if previous and any(text.strip() for text in texts[previous : number - 1]):
                yield _Row("⋯", self._figures(Counts()))
            line, previous = Line(file, number), number
            text = texts[number - 1] if 1 <= number <= len(texts) else ""
            figures = self._figures(self._by_line.get(line, Counts()))
            mark = "✗" + ",".join(self._marks[line]) if line in self._marks else ""
            yield _Row(text.expandtabs(4).rstrip()[:LONGEST_LINE], figures, str(number), mark)

    def text(self) -> str:
        width = max(map(len, self._totals), default=0) + 1
        totals = (f"{total} {head}" for head, total in zip(self._heads, self._totals, strict=True))
        lines = [
            self._verdict,
            *(f"✗{number} {finding!r}" for number, finding in enumerate(self._findings, 1)),
            f"{'; '.join(totals)}. In that order, by line:",
            *(row.as_text(width) for row in self._rows()),
            self._printed,
        ]
        return "".join(
            x if x.isprintable() or x == "\n" else "?" for x in "\n".join(lines)
        ).rstrip()

    def _html_verdict(self) -> str:
        sign, colour = ("✗", _RED) if self._findings else ("✓", _GREEN)
        parts = [f"<b>{sign} {escape(self._verdict)}</b>"]
        for number, finding in enumerate(self._findings, 1):
            times = f" ({finding.count:,} times)" if finding.count > 1 else ""
            story = f"<b>✗{number} {finding.kind}</b>{times}. {marked_up(finding.story)}"
            parts.append(f'<div style="margin-top:.4em">{story}</div>')
        box = "max-width:52em;padding:.5em .8em;line-height:1.5"
        colours = f"border-left:4px solid {colour};background:{colour}1a"
        return f'<div style="{box};{colours}">{"".join(parts)}</div>'

    def html(self) -> str:
        head, totals = _Row("", self._heads), _Row("in all", self._totals)
        body = "".join(row.as_html("td") for row in self._rows()) + totals.as_html("th")
        printed = f"It printed:<pre>{escape(self._printed)}</pre>" if self._printed else ""
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{self._html_verdict()}'
            '<table style="margin:.5em 0;table-layout:auto;line-height:1.45">'
            f"<thead>{head.as_html('th')}</thead><tbody>{body}</tbody></table>"
            f"<i>{_NOTE}</i><div>{printed}</div></div>"
        )
