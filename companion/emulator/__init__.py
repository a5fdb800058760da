"""Run CUDA C++, Triton and numba kernels on a CPU, find their faults and count their costs.

In a notebook, importing this also makes `%%cuda` and `%%triton` work.
"""

from companion.emulator import magic
from companion.emulator.checking.findings import Counts, Finding
from companion.emulator.commits import CheckoutError, Commit
from companion.emulator.errors import CompileError, PtxError
from companion.emulator.loading import load
from companion.emulator.reviewing import review
from companion.emulator.runs import Run

__all__ = [
    "CheckoutError",
    "Commit",
    "CompileError",
    "Counts",
    "Finding",
    "PtxError",
    "Run",
    "load",
    "review",
]

magic.register()
