"""The pieces of an exam's pages, which both exams use."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from companion.course.feedback import as_html
from companion.course.review_exam.patch import REQUIRED, Field, Fields


@dataclass(frozen=True, repr=False)
class Page:
    """It sets no colour for text, so it reads in any theme."""

    parts: Sequence[str]

    def _repr_html_(self) -> str:
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:62em;line-height:1.5">'
            f"{''.join(self.parts)}</div>"
        )

    def __repr__(self) -> str:
        unfolded = re.sub(r"<details.*?</details>", "", "".join(self.parts), flags=re.DOTALL)
        lines = re.sub(r"</(p|pre|tr|span)>|<br>|<pre[^>]*>", "\n", unfolded)
        return html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"</t[dh]>", " | ", lines))).strip()


def paragraph(heading: str, text: str, then: str = "") -> str:
    """`then` is HTML already."""
    return f'<p style="margin:.8em 0 .3em"><b>{as_html(heading)}</b> {as_html(text)}{then}</p>'


def code(text: str) -> str:
    return (
        '<pre style="margin:.4em 0;padding:.3em .6em;border:1px solid #8886;white-space:pre-wrap;'
        f'word-break:normal">{html.escape(text.rstrip())}</pre>'
    )


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""

    def row(tag: str, cells: Sequence[str]) -> str:
        style = "text-align:left;vertical-align:top"
        return "<tr>" + "".join(f'<{tag} style="{style}">{x}</{tag}>' for x in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return (
        '<table style="margin:.4em 0;table-layout:auto;font-size:inherit">'
        f"<thead>{row('th', heads)}</thead><tbody>{body}</tbody></table>"
    )


def comparison(rows: Iterable[Sequence[str]]) -> str:
    """Each row is plain text: what is compared, and how it is before and with the patch."""
    return table(["", "Before", "With the patch"], ([*map(as_html, row)] for row in rows))


def fields_table(fields: Mapping[str, Field]) -> str:
    rows = (
        [
            f"<code>{name}</code>",
            as_html(field.meaning),
            as_html(field.allowed),
            "" if field.default is REQUIRED else as_html(f"`{field.default}`"),
        ]
        for name, field in fields.items()
    )
    return table(["Field", "Meaning", "Must be", "If left out"], rows)


def written(case: Fields) -> str:
    """As a learner would type it."""
    fields = ", ".join(f"{name}={value!r}" for name, value in case.items())
    return f"Case({fields})".replace("=nan", "=float('nan')").replace("'", '"')


def results_of_tests(failures: Iterable[tuple[Fields, bool]]) -> str:
    return code("\n".join(f"{'FAILED' if x else 'passed'}  {written(c)}" for c, x in failures))


def benchmark(before: tuple[Fields, int], after: tuple[Fields, int]) -> str:
    """Each side is an input, and its count."""
    sides = {"before": before, "after": after}.items()
    return code(
        "\n".join(f"{side:6} {count:>9,}  {written(case)}" for side, (case, count) in sides)
    )
