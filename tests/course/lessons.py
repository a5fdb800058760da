"""The solutions in `notebooks/src`, as text and as functions."""

import ast
import linecache
import re
from dataclasses import dataclass
from functools import cache

import jupytext

from companion.course import build
from companion.course.checker import tasks
from companion.course.tasks import Code, Edit


def _is_definition(statement):
    """What a later cell's function may need, and what takes no time to run."""
    if isinstance(statement, ast.Assign):
        return all(isinstance(x, ast.Name) and x.id.isupper() for x in statement.targets)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef)


def run_definitions(text, names, file):
    linecache.cache[file] = 0, None, text.splitlines(keepends=True), file  # as a notebook does
    body = [x for x in ast.parse(text).body if _is_definition(x)]
    exec(compile(ast.Module(body, []), file, "exec"), names)
    return names


@dataclass
class Solution:
    cell: str
    name: str  # of the function
    lines: list  # those that the learner writes
    names: dict  # what earlier cells have defined

    def function(self, cell=None):
        """As the cell defines it, or as an edited copy of the cell does."""
        cell = cell or self.cell
        return run_definitions(cell, dict(self.names), f"<cell {hash(cell)}>")[self.name]

    def edited(self, *changes):
        cell = self.cell
        for old, new in changes:
            assert old in cell
            cell = cell.replace(old, new)
        return self.function(cell)


def marked_lines(text):
    """Those between BEGIN SOLUTION and END SOLUTION."""
    marks = [number for number, line in enumerate(text.splitlines(), 1) if " SOLUTION" in line]
    return [
        x for begin, end in zip(marks[::2], marks[1::2], strict=True) for x in range(begin, end)
    ]


@cache
def solutions():
    """For each coding task. Where that is in C++ or Triton, this is its Python twin."""
    found = {}
    for source in build.sources():
        names, twin = {"__name__": "__main__"}, None
        for place, cell in enumerate(jupytext.read(source).cells):
            if cell.cell_type == "markdown":
                blocks = re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL)
                twin = next((block for block in blocks if "BEGIN SOLUTION" in block), twin)
            if cell.cell_type != "code" or cell.source.startswith("%"):
                continue
            run_definitions(cell.source, names, f"<{source.stem} {place}>")
            call = re.search(r'^check\("(.+?)", (\w+)\)', cell.source, re.MULTILINE)
            if call and isinstance(task := tasks()[call[1]], Code | Edit):
                text = twin if isinstance(task, Edit) else cell.source
                found[call[1]] = Solution(text, call[2], marked_lines(text), dict(names))
    return found


def edits():
    return {name: task for name, task in tasks().items() if isinstance(task, Edit)}


def solved_kernel(task, *changes):
    """The solution in C++ or Triton, after each (old, new) replacement."""
    return edits()[task].cell.solved.edited(*changes).load()
