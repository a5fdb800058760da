"""Attention on the CPU, for few queries, where the cost is reading the cache.

One token has too few heads to share evenly among threads. So there a task is one part of one head's
keys, and a second pass joins the parts. They follow from the length, so any threads round alike.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.floats import bits_type, convert
from companion.hardware.jobs import address_of, on_stack, values_at
from companion.hardware.registers import as_floats, filled, load_at, store_at
from companion.hardware.vector import fma
from companion.kernels.formats.cpu import LANES, float_products
from companion.kernels.nn.formulas import ZERO, exp
from companion.kernels.nn.jobs import Operand, row_start
from companion.kernels.nn.ops.attention.tiling import (
    MOST_PARTS,
    NOTHING_YET,
    divisor,
    keys_seen,
    parts_for,
)

SPAN, VECTOR = 64, 16  # the most keys whose scores are held at once; and the fewest
WIDE = 4 * LANES  # values of the result that stay in registers


@cache
def summer_for(dtype: np.dtype) -> Any:
    stored, size, multiply = bits_type(dtype).type, dtype.itemsize, float_products(dtype)

    @inlined
    def add_weighted(sums: Any, width: int, weights: Any, count: int, at: int, stride: int) -> None:
        whole = width - width % WIDE
        for j in range(0, whole, WIDE):
            target = address_of(sums) + 4 * j
            totals = load_at(target, np.float32, WIDE)
            for s in range(count):
                row = as_floats(load_at(at + s * stride + j * size, stored, WIDE))
                totals = fma(filled(weights[s], WIDE), row, totals)
            store_at(target, totals)
        for s in range(count if whole < width else 0):
            for j in range(whole, width):
                sums[j] += weights[s] * convert(values_at(at + s * stride, stored)[j], np.float32)

    @inlined
    def sum_keys(
        starts: tuple, stride: int, width: int, factor: Any, first: int, last: int, scores: Any,
        sums: Any,
    ) -> tuple:  # fmt: skip
        """Fills `sums` with the weighted values. Gives the largest score, and the total weight."""
        query, keys, values = starts
        largest, total = NOTHING_YET, ZERO
        for j in range(width):
            sums[j] = 0
        for start in range(first, last, SPAN):
            count, previous = min(SPAN, last - start), largest
            ahead = values - keys  # the values arrive while the keys are scored
            multiply(query, width, keys + start * stride, stride, 0, count, scores, ahead)
            for s in range(count):
                largest = max(largest, scores[s] * factor)
            for at in range(0, count, VECTOR):  # whole vectors, with whatever lies past the end
                for s in range(at, at + VECTOR):
                    scores[s] = exp(scores[s] * factor - largest)
            shrink = exp(previous - largest)
            total *= shrink
            for s in range(count):
                total += scores[s]
            for j in range(width):
                sums[j] *= shrink
            add_weighted(sums, width, scores, count, values + start * stride, stride)
        return largest, total

    return sum_keys


@inlined
def length_of(counts: Operand, row: int, extra: int, capacity: int) -> int:
    return keys_seen(values_at(row_start(counts, row), np.int64)[0], extra, capacity)


@cache
def whole_heads(dtype: np.dtype) -> Any:
    sum_keys = summer_for(dtype)

    def attend(
        first: int, last: int, result: Operand, queries: Operand, keys: Operand, values: Operand,
        counts: Operand, extra: int, capacity: int, stride: int, factor: Any,
    ) -> None:  # fmt: skip
        """A task is a head."""
        scores, width = on_stack(SPAN, np.float32), queries.width
        for row in range(first, last):
            sums = values_at(row_start(result, row), np.float32)
            starts = row_start(queries, row), row_start(keys, row), row_start(values, row)
            seen = length_of(counts, row, extra, capacity)
            _, total = sum_keys(starts, stride, width, factor, 0, seen, scores, sums)
            for j in range(width):
                sums[j] /= divisor(total, seen)

    return attend


@inlined
def _part(scratch: int, row: int, part: int, width: int) -> Any:
    """A part's sums, and after them its largest score and its total weight."""
    return values_at(scratch + 4 * (row * MOST_PARTS + part) * (width + 2), np.float32)


@cache
def parts_of_heads(dtype: np.dtype) -> Any:
    sum_keys = summer_for(dtype)

    def sum_parts(
        first: int, last: int, queries: Operand, keys: Operand, values: Operand, counts: Operand,
        extra: int, capacity: int, stride: int, factor: Any, scratch: int,
    ) -> None:  # fmt: skip
        """Neighbouring tasks are the heads of one part, which find its keys in cache.

        A short sequence has fewer parts than places, and spreads them evenly among those.
        """
        scores, width = on_stack(SPAN, np.float32), queries.width
        for task in range(first, last):
            place, row = divmod(task, queries.rows)
            seen = length_of(counts, row, extra, capacity)
            parts = parts_for(seen)
            if place * parts % MOST_PARTS == 0:
                part = place * parts // MOST_PARTS
                start, stop = seen * part // parts, seen * (part + 1) // parts
                starts = row_start(queries, row), row_start(keys, row), row_start(values, row)
                sums = _part(scratch, row, part, width)
                sums[width], sums[width + 1] = sum_keys(
                    starts, stride, width, factor, start, stop, scores, sums
                )

    return sum_parts


def join_parts(
    first: int, last: int, result: Operand, counts: Operand, extra: int, capacity: int, scratch: int
) -> None:
    width, shares = result.width, on_stack(MOST_PARTS, np.float32)
    for row in range(first, last):
        target, largest, total = values_at(row_start(result, row), np.float32), NOTHING_YET, ZERO
        seen = length_of(counts, row, extra, capacity)
        parts = parts_for(seen)
        for part in range(parts):
            largest = max(largest, _part(scratch, row, part, width)[width])
        for part in range(parts):
            shares[part] = exp(_part(scratch, row, part, width)[width] - largest)
            total += shares[part] * _part(scratch, row, part, width)[width + 1]
        for j in range(width):
            target[j] = 0
        for part in range(parts):
            sums, share = _part(scratch, row, part, width), shares[part] / divisor(total, seen)
            for j in range(width):
                target[j] += share * sums[j]
