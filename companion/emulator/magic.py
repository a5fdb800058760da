"""`%%cuda NAME`: a notebook's cell of C++, as a kernel."""

import keyword
import re
import sys
from typing import Any

from companion.emulator.errors import Refusal
from companion.emulator.loading import load


def cuda_cell(shell: Any, line: str, cell: str) -> None:
    """`%%cuda norm` or `%%cuda norm<1024>` sets `norm`. For a lone kernel, any name will do."""
    name = line.strip()
    variable = re.sub(r"<.*>$", "", name)
    if not variable.isidentifier() or keyword.iskeyword(variable):
        raise Refusal(
            f"the cell must start with `%%cuda NAME`, and {name!r:.80} is not a Python name"
        )
    shell.user_ns.pop(variable, None)  # or after a compile error, later cells would run the old one
    source = "\n" + cell  # so that its lines have the cell's own numbers
    is_named = re.search(rf"__global__[^;{{]*\b{variable}\s*\(", cell)
    shell.user_ns[variable] = load(source, name if is_named else None)


def register() -> None:
    """In a notebook, and nowhere else."""
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):

        def cuda(line: str, cell: str) -> None:
            cuda_cell(shell, line, cell)

        shell.register_magic_function(cuda, "cell")
