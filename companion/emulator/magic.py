"""`%%cuda NAME` and `%%triton NAME`: a notebook's cell, as a kernel."""

import keyword
import re
import sys
from functools import partial
from typing import Any

from companion.emulator.errors import Refusal
from companion.emulator.loading import load


def run_kernel_cell(shell: Any, magic: str, line: str, cell: str) -> None:
    """`%%cuda norm` or `%%cuda norm<1024>` sets `norm`. For a lone kernel, any name will do."""
    name = line.strip()
    variable = re.sub(r"<.*>$", "", name)
    if not variable.isidentifier() or keyword.iskeyword(variable):
        raise Refusal(
            f"the cell must start with `%%{magic} NAME`, and {name!r:.80} is not a Python name"
        )
    shell.user_ns.pop(variable, None)  # or after a compile error, later cells would run the old one
    if magic == "triton" and "@triton.jit" not in cell:
        raise Refusal("the cell has no kernel. Put `@triton.jit` on the line above its `def`")
    source = "\n" + cell  # so that its lines have the cell's own numbers
    is_named = re.search(rf"(__global__[^;{{]*|def )\b{variable}\s*\(", cell)
    shell.user_ns[variable] = load(source, name if is_named else None)


def register() -> None:
    """In a notebook, and nowhere else."""
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        for magic in "cuda", "triton":
            shell.register_magic_function(partial(run_kernel_cell, shell, magic), "cell", magic)
