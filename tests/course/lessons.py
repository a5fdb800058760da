"""The solutions in `notebooks/src`, as text and as functions."""

import ast
import linecache
import re
from dataclasses import dataclass
from functools import cache

import jupytext

from companion.course import build
from companion.course.checker import tasks
from companion.course.tasks import Code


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
    lines: range  # those that the learner writes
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


@cache
def solutions():
    """For each coding task."""
    found = {}
    for source in build.sources():
        names = {"__name__": "__main__"}
        for place, cell in enumerate(jupytext.read(source).cells):
            if cell.cell_type != "code" or cell.source.startswith("%"):
                continue
            run_definitions(cell.source, names, f"<{source.stem} {place}>")
            call = re.search(r'^check\("(.+?)", (\w+)\)', cell.source, re.MULTILINE)
            if call and isinstance(tasks()[call[1]], Code):
                lines = enumerate(cell.source.splitlines(), 1)
                begin, end = (number for number, line in lines if " SOLUTION" in line)
                found[call[1]] = Solution(cell.source, call[2], range(begin, end), dict(names))
    return found
