"""Where a kernel's loads and stores go, from the emulator's trace.

An access outside its array is traced and not made. So a launch may give one-value arrays with the
strides of a tensor of any size, and needs no memory for that tensor.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from companion.course.cells import Cell
from companion.course.triton_offsets.kernels import STORES, TILE, programs_for
from companion.emulator import Run

DRAWN_ROWS = 3
Shape = tuple[int, int, int]  # matrices, rows and columns


def touched(run: Run, array: str, itemsize: int, action: str) -> dict[int, set[int]]:
    """For each program that did that to the array, the offsets of the values."""
    found: dict[int, set[int]] = {}
    for event in run.trace or []:
        if (event.array, event.action) == (array, action):
            width = max(event.size // itemsize, 1)
            for program, first in zip(event.blocks, event.offsets // itemsize, strict=True):
                found.setdefault(int(program), set()).update(range(first, first + width))
    return found


class Footprint(NamedTuple):
    """Of one program of `gram`."""

    a: set[int]
    c: set[int]


def _traced(
    cell: Cell, shape: Shape, rows: int, columns: int, programs: list[int]
) -> dict[int, Footprint]:
    """On that many rows and columns of each matrix, with the strides of the whole dense tensor."""
    matrices, height, width = shape
    a, c = np.zeros(1, np.float16), np.zeros(1, np.float16)
    run = cell.load()[(matrices * programs_for(rows),)](
        a, c, rows, columns, height * width, width, height * height, height,
        TILE=TILE, blocks=programs, trace=True, general=True,
    )  # fmt: skip
    reads, writes = touched(run, "a", 2, "read"), touched(run, "c", 2, "write")
    return {program: Footprint(reads[program], writes[program]) for program in programs}


@lru_cache(64)
def footprint(cell: Cell, shape: Shape, program: int) -> Footprint:
    """The loop is cut to one whole turn and its ragged last one, as the others are alike."""
    _, rows, columns = shape
    return _traced(cell, shape, rows, min(columns, TILE + columns % TILE), [program])[program]


@lru_cache(256)
def matrix_starts(cell: Cell, shape: Shape, matrices: tuple[int, ...]) -> np.ndarray:
    """Two rows, for `a` and `c`: where `gram` finds the first value of each of those matrices."""
    found = _traced(cell, shape, 1, 1, list(matrices))
    return np.array([[min(offsets) for offsets in found[x]] for x in matrices], np.int64).T


class Stores(NamedTuple):
    by_program: dict[int, set[int]]
    kinds: list[str]  # of the findings


@lru_cache(256)
def stores_of_double(store: str, width: int, gap: int, block: int) -> Stores:
    """The emulator is given the whole of `y`, gaps included, as a sanitizer would be."""
    x, y = np.ones((DRAWN_ROWS, width), np.float32), np.zeros((DRAWN_ROWS, width + gap), np.float32)
    run = STORES[store].load()[(-(-width // block), DRAWN_ROWS)](
        x, y, width, width, width + gap, BLOCK=block, trace=True, general=True
    )
    return Stores(touched(run, "y", 4, "write"), sorted({each.kind for each in run.findings}))
