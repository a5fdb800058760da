"""A run, shown as its source: counts beside each line, and the findings marked."""

import re
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from html import escape
from pathlib import PurePath

from companion.emulator.checking.findings import Counts, Finding, Line

HEADS = (
    "PTX instructions", "load sectors", "store sectors", "shared load wavefronts",
    "shared store wavefronts",
)  # fmt: skip
UNBROKEN_LINES, CONTEXT_LINES, MOST_ROWS, LONGEST_LINE = 60, 1, 400, 160
_RED, _GREEN = "#D55E00", "#009E73"
_NOTE = "Counted by the emulator, for each warp. These are not times."


def marked_up(text: str) -> str:
    """Plain text, in which only `code` becomes markup."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


@dataclass(frozen=True)
class Report:
    name: str
    findings: list[Finding]
    by_line: dict[Line, Counts]
    printed: str
    lines_of: Callable[[str], list[str]]

    @property
    def _totals(self) -> tuple[int, ...]:
        return astuple(sum(self.by_line.values(), Counts()))

    @property
    def _verdict(self) -> str:
        count = len(self.findings)
        return f"{self.name}: {count or 'no'} finding{'s' * (count != 1)}."

    def _rows(self) -> Iterator[tuple[str, str, str, list[str]]]:
        """A mark, a number, a text and counts. A file's name or a gap has only a text."""
        marks: dict[Line, list[str]] = {}
        for number, finding in enumerate(self.findings, 1):
            for line in finding.lines:
                marks.setdefault(line, []).append(str(number))
        busiest = sorted(self.by_line, key=lambda line: -self.by_line[line].instructions)
        shown = {*marks, *busiest[:MOST_ROWS]}
        for file in (files := sorted({line.file for line in shown})):
            texts, numbers = self.lines_of(file), {x.number for x in shown if x.file == file}
            near = {x + step for x in numbers for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
            near = (
                {*range(min(near), max(near) + 1)}
                if max(near) - min(near) <= UNBROKEN_LINES
                else near
            )
            numbers |= {x for x in near if 1 <= x <= len(texts) and texts[x - 1].strip()}
            if len(files) > 1:
                yield "", "", PurePath(file).name, []
            for previous, number in zip([None, *sorted(numbers)], sorted(numbers), strict=False):
                if previous and any(map(str.strip, texts[previous : number - 1])):
                    yield "", "", "⋯", []
                counts = astuple(self.by_line.get(line := Line(file, number), Counts()))
                text = "".join(texts[number - 1 : number]).expandtabs(4).rstrip()[:LONGEST_LINE]
                figures = [
                    f"{x:,}" if x else ""
                    for x, total in zip(counts, self._totals, strict=True)
                    if total
                ]
                yield (
                    "✗" + ",".join(marks[line]) if line in marks else "",
                    str(number),
                    text,
                    figures,
                )

    def _heads_and_totals(self) -> tuple[list[str], list[str]]:
        used = [
            (head, f"{total:,}") for head, total in zip(HEADS, self._totals, strict=True) if total
        ]
        return [head for head, _ in used], [total for _, total in used]

    def text(self) -> str:
        heads, totals = self._heads_and_totals()
        width = max(map(len, totals), default=0) + 1
        rows = (
            f"{''.join(x.rjust(width) for x in figures or [''] * len(heads))} {mark:>3} {number:>4} {text}".rstrip()
            for mark, number, text, figures in self._rows()
        )
        summary = "; ".join(f"{total} {head}" for head, total in zip(heads, totals, strict=True))
        stories = (f"✗{number} {finding!r}" for number, finding in enumerate(self.findings, 1))
        lines = [self._verdict, *stories, f"{summary}. In that order, by line:", *rows]
        return "".join(
            x if x.isprintable() or x == "\n" else "?" for x in "\n".join([*lines, self.printed])
        ).rstrip()

    def html(self) -> str:
        def row(tag: str, mark: str, number: str, text: str, figures: list[str]) -> str:
            cell = f'<{tag} style="padding:0 .5em;vertical-align:bottom;'
            return (
                f'<tr style="background:{f"{_RED}30" if mark else "none"}">'
                f'{cell}color:{_RED};font-weight:bold;white-space:nowrap">{mark}</{tag}>{cell}opacity:.6">{number}</{tag}>'
                f'{cell}text-align:left;white-space:pre-wrap;font-family:monospace;max-width:none">{escape(text)}</{tag}>'
                + "".join(
                    f'{cell}text-align:right;max-width:7em">{x}</{tag}>'
                    for x in figures or [""] * len(heads)
                )
                + "</tr>"
            )

        (heads, totals), colour = self._heads_and_totals(), _RED if self.findings else _GREEN
        stories = "".join(
            f'<div style="margin-top:.4em"><b>✗{number} {each.kind}</b>'
            f"{f' ({each.count:,} times)' * (each.count > 1)}. {marked_up(each.story)}</div>"
            for number, each in enumerate(self.findings, 1)
        )
        printed = f"It printed:<pre>{escape(self.printed)}</pre>" * bool(self.printed)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<div style="max-width:52em;padding:.5em .8em;line-height:1.5;border-left:4px solid {colour};background:{colour}1a">'
            f"<b>{'✗' if self.findings else '✓'} {escape(self._verdict)}</b>{stories}</div>"
            '<table style="margin:.5em 0;table-layout:auto;line-height:1.45">'
            f"<thead>{row('th', '', '', '', heads)}</thead><tbody>{''.join(row('td', *each) for each in self._rows())}"
            f"{row('th', '', '', 'in all', totals)}</tbody></table><i>{_NOTE}</i><div>{printed}</div></div>"
        )
