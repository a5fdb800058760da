"""The layers of docs/architecture.md, whose contracts are in .importlinter."""

from graphlib import TopologicalSorter

import pytest

from companion.resources import PACKAGE

linter, grimp = pytest.importorskip("importlinter.cli"), pytest.importorskip("grimp")


def test_the_contracts_are_kept():
    assert linter.lint_imports(str(PACKAGE.parent / ".importlinter"), no_cache=True) == 0


def test_no_file_imports_itself_by_any_route():
    """The contract compares siblings, and so misses a circle through a folder's `__init__.py`."""
    graph = grimp.build_graph("companion", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # which raises CycleError, and names the files
