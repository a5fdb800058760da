"""PaddlePaddle's launch rules before and after pull request 34436, in our own code.

Lesson 03 computes its diff from `rows_before` and `rows_merged`.
"""

import math

from companion.hardware.limits import WARP
from companion.kernels.reduce.plan import (
    FEWEST_VALUES,
    MOST_VALUES,
    Outline,
    Plan,
    ceil_div,
    floor_power,
)

MOST_THREADS = 128
SPLIT_ROWS = 512  # the HigherDim kernel splits no column shorter than this

Launch = tuple[tuple[int, int], tuple[int, int, int]]


def block_side(count: int) -> int:
    return min(floor_power(count), MOST_THREADS)


def split(values: int, blocks: int, block_threads: int, chip_threads: int) -> int:
    """Among how many blocks to share an output, when one would give each thread `values`."""
    to_fill_chip = ceil_div(chip_threads // block_threads, blocks)
    return max(min(ceil_div(values, FEWEST_VALUES), to_fill_chip), ceil_div(values, MOST_VALUES))


def rows_before(rows: int, length: int, chip_threads: int) -> Launch:
    block_x = block_side(length)
    block_y = 1
    grid_x = rows
    grid_y = 1
    return (block_x, block_y), (grid_x, grid_y, 1)


def rows_merged(rows: int, length: int, chip_threads: int) -> Launch:
    block_x = block_side(length)
    block_y = min(block_side(rows), MOST_THREADS // block_x)
    grid_x = ceil_div(rows, block_y)
    grid_y = split(ceil_div(length, block_x), grid_x, block_x * block_y, chip_threads)
    return (block_x, block_y), (grid_x, grid_y, 1)


def _any_with_last_kept(outputs: int, length: int, chip_threads: int) -> Launch:
    block_y = min(block_side(length), MOST_THREADS // min(block_side(outputs), WARP))
    block_x = min(block_side(outputs), MOST_THREADS // block_y)
    grid_x = ceil_div(outputs, block_x)
    grid_y = split(ceil_div(length, block_y), grid_x, block_x * block_y, chip_threads)
    return (block_x, block_y), (grid_x, grid_y, 1)


def _higher_dim(outline: Outline, chip_threads: int) -> Plan:
    kind, outputs, length, _, width = outline
    rows, threads_a_column = length, chip_threads // width
    if threads_a_column > 1 and length >= SPLIT_ROWS:
        rows = floor_power(length // threads_a_column)
        if rows == 1:
            rows = floor_power(math.isqrt(length))
        elif 2 * rows < length:
            rows *= 2
    grid = ceil_div(width, WARP), ceil_div(length, rows), outputs // width
    return Plan(kind, (WARP, 1), grid, rows_per_thread=rows)


def merged(outline: Outline, chip_threads: int) -> Plan:
    """Upstream gives "all" to a library, and "copy" no launch. Here both are planned as rows."""
    if outline.kind == "higher_dim":
        return _higher_dim(outline, chip_threads)
    rule = rows_merged if outline.along_x else _any_with_last_kept
    return Plan(outline.kind, *rule(outline.outputs, outline.length, chip_threads))


def before(outline: Outline, chip_threads: int) -> Plan:
    kind, outputs, length, along_x, _ = outline
    if kind not in ("last_dim", "any") or not along_x:
        return merged(outline, chip_threads)
    (block_x, block_y), (grid_x, grid_y, _) = rows_before(outputs, length, chip_threads)
    if kind == "any":  # which could already split a long reduction
        grid_y = split(ceil_div(length, block_x), grid_x, block_x, chip_threads)
    return Plan(kind, (block_x, block_y), (grid_x, grid_y, 1))
