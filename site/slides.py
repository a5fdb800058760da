"""A deck for each lesson, from its cells tagged `slide`.

Prose starts a slide, and the code after it joins that slide. The browser carries whatever does not
fit on to further screens: see static/slides.css.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import lessons
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

_HEADING = re.compile(r"^##? (.*?)(?: · (?:minute \d+|after the hour))?$\n*", re.MULTILINE)
_FENCE_OR_HEADING = re.compile(rf"^```(?s:.*?)^```|{_HEADING.pattern}", re.MULTILINE)
_ONLY_SHOWS = re.compile(r"(lesson|exam)\.\w+\([^\n\[\]]*\)")  # such code tells an audience nothing
_LESSON_LINK = re.compile(r'href="([\w-]+)\.ipynb')
_DOC_LINK = re.compile(r'href="(?:\.\./)+([\w/-]+)\.md')


@dataclass
class Slide:
    heading: str
    html: str = ""


def _highlight(code: str, language: str, _: str = "") -> str:
    """The site's pygments.css colours it, for either theme."""
    spans = highlight(code, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True))
    return f'<pre class="highlight">{spans}</pre>'


def _maths(tex: str, options: dict[str, Any]) -> str:
    return convert(tex, display="block" if options["display_mode"] else "inline")


_MARKDOWN = MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")
_MARKDOWN.use(dollarmath_plugin, renderer=_maths)


def _prose(text: str) -> str:
    html = _LESSON_LINK.sub(r'href="../notebooks/solutions/\1.html', _MARKDOWN.render(text))
    return _DOC_LINK.sub(r'href="../\1.html', html)


def _output(output: NotebookNode) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        alt = escape(output.metadata.get("image/png", {}).get("alt", ""))
        return f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"]}">'
    if "text/html" in data:
        return f"<div>{data['text/html']}</div>"
    if "text/markdown" in data:
        return _prose(data["text/markdown"])
    return f'<pre class="output">{escape(data.get("text/plain") or output.text)}</pre>'


def _code(cell: lessons.Cell) -> str:
    source = cell.node.source
    shown = "" if _ONLY_SHOWS.fullmatch(source) else _highlight(source, lessons.language_of(source))
    outputs = "".join(map(_output, cell.node.outputs))
    if cell.reveals:
        outputs = f"<details><summary>Show the result</summary>{outputs}</details>"
    return shown + outputs


def _parts(text: str) -> Iterator[tuple[str | None, str]]:
    """The text cut at its headings, as (heading, what follows). The first has no heading."""
    heading, start = None, 0
    for match in _FENCE_OR_HEADING.finditer(text):
        if match[1]:
            yield heading, text[start : match.start()]
            heading, start = match[1], match.end()
    yield heading, text[start:]


def deck(path: Path) -> list[Slide]:
    slides: list[Slide] = []
    heading, joinable = "", False
    for cell in lessons.cells(path):
        shown = "slide" in cell.tags and not cell.is_answer
        if cell.node.cell_type == "markdown":
            joinable = False
            for new_heading, text in _parts(cell.node.source):
                heading = new_heading or heading
                if shown and text.strip():
                    slides.append(Slide(heading, _prose(text)))
                    joinable = True
        elif shown:
            if not joinable:
                slides.append(Slide(heading))
            slides[-1].html += _code(cell)
            joinable = not cell.node.outputs
    return slides


def _decks(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    for path in lessons.paths():
        context = {"title": lessons.title(path), "lesson": path.stem, "slides": deck(path)}
        yield f"slides/{path.stem}", context, "deck.html"


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("html-collect-pages", _decks)
    return {"parallel_read_safe": True}
