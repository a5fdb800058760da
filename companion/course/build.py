"""Generating the learner and solved notebooks from `notebooks/src`.

python -m companion.course.build [LESSON ...]
"""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbclient import NotebookClient

from companion.course.cells import Cell, with_solutions, with_stubs
from companion.progress import with_progress
from companion.resources import NOTEBOOKS, PACKAGE

_INCLUDE = re.compile(r"# INCLUDE (\S+)")  # a whole cell, from a file under companion/course
_LINE = re.compile(r"^(\w+ = )(.*?) +# SOLUTION$", re.MULTILINE)
_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def sources() -> list[Path]:
    return sorted((NOTEBOOKS / "src").glob("*.py"))


def destination(source: Path, *, solved: bool) -> Path:
    return NOTEBOOKS / ("solutions" if solved else "") / f"{source.stem}.ipynb"


def _code(text: str, *, solved: bool) -> str:
    if solved:
        return _LINE.sub(r"\1\2", with_solutions(text))
    return _LINE.sub(r"\1...", with_stubs(text))


def included(text: str) -> Cell | None:
    found = _INCLUDE.fullmatch(text.strip())
    return Cell.read(PACKAGE / "course" / found[1]) if found else None


def generate(source: Path, *, solved: bool) -> Any:
    """The notebook, without outputs."""
    cells = []
    for place, cell in enumerate(jupytext.read(source).cells):
        tags = list(cell.metadata.get("tags", []))
        if "solution" in tags and not solved:
            continue
        kernel = included(cell.source)
        cell.source = _code(kernel.text if kernel else cell.source, solved=solved)
        if cell.cell_type == "code":
            if solved and re.search(r"^check\(", cell.source, re.MULTILINE):
                tags.append("nbval-check-output")  # feedback is the same on every machine
        else:
            cell.source = cell.source.replace("<details>", '<details style="margin-bottom:.6em">')
            if solved:  # links between lessons stay in their folder
                cell.source = cell.source.replace("](solutions/", "](")
        cell.metadata = {"tags": tags} if tags else {}
        cell.id = hashlib.sha256(f"{source.stem} {place}".encode()).hexdigest()[:8]
        cells.append(cell)
    return nbformat.v4.new_notebook(cells=cells, metadata=_METADATA)


def execute(notebook: Any) -> None:
    """Run it, and keep what a reader without a kernel can see: pictures in place of widgets."""
    NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata = nbformat.from_dict(_METADATA)
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            data.pop("application/vnd.jupyter.widget-view+json", None)
            if data.get("text/html") == "":  # a finished progress bar
                cell.outputs.remove(output)


def main(names: list[str]) -> None:
    chosen = {path.stem: path for path in sources() if path.stem.startswith(tuple(names) or "")}
    if not chosen:
        sys.exit(f"No lesson in {NOTEBOOKS / 'src'} starts with {' or '.join(names)}")
    for _, source in with_progress(chosen):
        solved = generate(source, solved=True)
        execute(solved)
        nbformat.write(solved, destination(source, solved=True))
        nbformat.write(generate(source, solved=False), destination(source, solved=False))


if __name__ == "__main__":
    main(sys.argv[1:])
