"""The solved lessons, and which parts of them a reader should try before seeing."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

SOLVED = Path(__file__).parents[1] / "notebooks" / "solutions"


@dataclass(frozen=True)
class Cell:
    node: NotebookNode
    blank: str | None  # the learner's version, if this is code that the learner fills in
    reveals: bool  # it runs straight after an exercise, and its unfolded output tells the answer

    @property
    def tags(self) -> list[str]:
        return self.node.metadata.get("tags", [])

    @property
    def is_answer(self) -> bool:
        return self.blank is not None or "solution" in self.tags


def paths() -> list[Path]:
    return sorted(SOLVED.glob("*.ipynb"))


def learner_path(solved: Path) -> Path:
    return solved.parents[1] / solved.name


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def language_of(code: str) -> str:
    return "cuda" if code.startswith("%%cuda") else "python"


def title(solved: Path) -> str:
    return read(solved).cells[0].source.splitlines()[0].removeprefix("# ")


def cells(solved: Path) -> Iterator[Cell]:
    given = {node.id: node.source for node in read(learner_path(solved)).cells}
    after_exercise = False
    for node in read(solved).cells:
        is_code = node.cell_type == "code"
        blank = given.get(node.id)
        if not is_code or blank == node.source:
            blank = None
        is_open = is_code and "<details" not in str(node.outputs)
        yield Cell(node, blank, reveals=after_exercise and is_open)
        after_exercise = blank is not None
