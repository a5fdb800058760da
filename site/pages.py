"""What the site adds to the repository's pages: contents, titles, folds and links to slides."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import lessons
import nbformat
from docutils import nodes
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

CONTENTS = Path(__file__).with_name("contents.md")


def _folded(summary: str, nodes: list[NotebookNode]) -> Iterator[NotebookNode]:
    yield new_markdown_cell(f'<details class="answer"><summary>{summary}</summary>')
    yield from nodes
    yield new_markdown_cell("</details>")


def _lesson_cells(path: Path) -> Iterator[NotebookNode]:
    for is_answer, run in groupby(lessons.cells(path), lambda cell: cell.is_answer):
        cells = list(run)
        if is_answer:
            if blanks := "\n\n".join(cell.blank for cell in cells if cell.blank):
                yield new_markdown_cell(f"```python\n{blanks}\n```")
            yield from _folded("Show the answer", [cell.node for cell in cells])
            continue
        for cell in cells:
            if cell.reveals:
                yield from _folded("Show what comes next, once you have answered", [cell.node])
            else:
                yield cell.node


def _lesson(path: Path) -> str:
    notebook = lessons.read(path)
    notebook.cells = list(_lesson_cells(path))
    for node in notebook.cells:
        for output in node.get("outputs", []):
            if picture := output.get("metadata", {}).get("image/png"):
                node.metadata["mystnb"] = {"image": {"alt": picture.get("alt", "")}}
    links = (
        f'<a href="../../slides/{path.stem}.html">Slides</a> · '
        f"{{download}}`Notebook without answers <../{path.name}>`"
    )
    first = notebook.cells[0]
    first.source = first.source.replace("\n", f"\n\n{links}\n", 1)
    return nbformat.writes(notebook)


def _home(readme: str) -> str:
    decks = [
        f'- <a href="slides/{path.stem}.html">{lessons.title(path)}</a>' for path in lessons.paths()
    ]
    return "\n".join([readme, CONTENTS.read_text(encoding="utf-8"), *decks])


def _adapt(app: Sphinx, name: str, source: list[str]) -> None:
    path = Path(app.env.doc2path(name))
    if name == app.config.root_doc:
        source[0] = _home(source[0])
        app.env.note_dependency(CONTENTS)
    elif path.suffix == ".ipynb":
        source[0] = _lesson(path)
        app.env.note_dependency(lessons.learner_path(path))
    elif path.parent.name == "reviews":  # written to be shown inside a lesson, so it has no title
        (lesson,) = (each for each in lessons.paths() if each.stem.endswith(path.stem))
        source[0] = f"# {lessons.title(lesson)}: the review\n\n{source[0]}"


def _name_languages(app: Sphinx, page: nodes.document) -> None:
    for block in page.findall(nodes.literal_block):
        if block.astext().startswith("%%"):
            block["language"] = lessons.language_of(block.astext())


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("source-read", _adapt)
    app.connect("doctree-read", _name_languages)
    return {"parallel_read_safe": True}
