"""Reading the width of a product from the PTX."""

import re

import numpy as np

from companion.course.cells import Cell
from companion.course.triton_offsets.kernels import TILE

_STRETCH = re.compile(r"\.loc\s+1 (\d+) (.*?)(?=\.loc\s|\Z)", re.DOTALL)  # file 1 is the kernel's


def batch_multiplications(cell: Cell) -> list[str]:
    """The instructions of a version of `gram` that multiply `batch` by a stride."""
    kernel, a = cell.load(), np.zeros((TILE, TILE), np.float16)
    kernel[(1,)](a, a.copy(), TILE, TILE, 0, TILE, 0, TILE, TILE=TILE)
    return [
        instruction
        for number, code in _STRETCH.findall(kernel.ptx)
        if int(number) and re.search(r"\bbatch\b.*\*.*stride", cell.lines[int(number) - 1])
        for instruction in re.findall(r"\bmul\.\S+", code)
    ]
