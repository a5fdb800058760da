"""Attention on the CPU, for many queries that share their keys, where the cost is arithmetic.

A vector has one lane for each of a tile of queries. So both products are register tiles, as in
`gemm`; the softmax needs no sum across lanes; and keys and values are read where they lie.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.floats import bits_type, convert
from companion.hardware.jobs import address_of, each, on_stack, prefetch_at, values_at
from companion.hardware.registers import filled, load_at, store_at
from companion.hardware.vector import CACHE_LINE_BYTES, VECTOR_BYTES, fma
from companion.kernels.nn.formulas import ZERO, exp
from companion.kernels.nn.jobs import Operand, row_start
from companion.kernels.nn.ops.attention import cpu_split
from companion.kernels.nn.ops.attention.tiling import MOST_HEAD_SIZE, NOTHING_YET, divisor

QUERIES = VECTOR_BYTES // 4
TILE, SPAN = 4, 64  # rows of a register tile; keys whose scores are held at once
HEAD_ROOM, SPAN_ROOM = MOST_HEAD_SIZE * QUERIES, SPAN * QUERIES


@inlined
def _fetch(address: int, length: int, rows: int, stride: int) -> None:
    """Another core may have just written them, and one miss at a time would be slow."""
    for row in range(rows):
        for line in range(0, length, CACHE_LINE_BYTES):
            prefetch_at(address + row * stride + line)


@inlined
def _nothing(r: int) -> Any:
    return filled(ZERO, QUERIES)


@inlined
def _add_product(r: int, tile: tuple, rows: tuple, at: int, stored: Any, vector: Any) -> Any:
    value = convert(values_at(rows[r] + at, stored)[0], np.float32)
    return fma(filled(value, QUERIES), vector, tile[r])


@inlined
def _row(r: int, matrix: int, row_step: int, first: int, count: int) -> int:
    return matrix + min(first + r, count - 1) * row_step


@inlined
def _multiply(
    matrix: int, row_step: int, step: int, stored: Any, count: int, depth: int, vectors: Any,
    results: Any, shrinks: Any, is_added: bool,
) -> None:  # fmt: skip
    """results[r] = the sum of matrix[r, k] * vectors[k], perhaps added to shrinks * results[r]."""
    for first in range(0, count, TILE):
        rows, tile = each(TILE, _row, (matrix, row_step, first, count)), each(TILE, _nothing, ())
        for k in range(depth):
            vector = load_at(address_of(vectors) + VECTOR_BYTES * k, np.float32, QUERIES)
            tile = each(TILE, _add_product, (tile, rows, k * step, stored, vector))
        for r in range(TILE):
            target, total = address_of(results) + VECTOR_BYTES * (first + r), tile[r]
            if is_added:
                shrink = load_at(address_of(shrinks), np.float32, QUERIES)
                total = fma(shrink, load_at(target, np.float32, QUERIES), total)
            store_at(target, total)


@inlined
def _weigh(
    scores: Any, start: int, count: int, seen: Any, largest: Any, totals: Any, shrinks: Any
) -> None:
    """Turn a span's scores into weights. A key past a query's position weighs nothing."""
    for lane in range(QUERIES):
        shrinks[lane] = largest[lane]
    for s in range(count):
        for lane in range(QUERIES):
            is_seen = np.int32(start + s) < seen[lane]
            score = scores[s * QUERIES + lane] if is_seen else np.float32(-np.inf)
            scores[s * QUERIES + lane] = score
            largest[lane] = score if score > largest[lane] else largest[lane]
    for lane in range(QUERIES):
        shrinks[lane] = exp(shrinks[lane] - largest[lane])
        totals[lane] *= shrinks[lane]
    for s in range(count):
        for lane in range(QUERIES):
            scores[s * QUERIES + lane] = weight = exp(scores[s * QUERIES + lane] - largest[lane])
            totals[lane] += weight


@cache
def kernel_for(dtype: np.dtype) -> Any:
    stored, size, sum_keys = bits_type(dtype).type, dtype.itemsize, cpu_split.summer_for(dtype)

    def attend_in_tiles(
        first: int, last: int, result: Operand, queries: Operand, keys: Operand, values: Operand,
        counts: Operand, extra: int, capacity: int, stride: int, factor: Any, tokens: int,
        shared: int, group: int,
    ) -> None:  # fmt: skip
        """A task is one tile of the queries that share one head of keys."""
        columns, sums = on_stack(HEAD_ROOM, np.float32), on_stack(HEAD_ROOM, np.float32)
        scores, shrinks = on_stack(SPAN_ROOM, np.float32), on_stack(QUERIES, np.float32)
        largest, totals = on_stack(QUERIES, np.float32), on_stack(QUERIES, np.float32)
        rows, seen = on_stack(QUERIES, np.int64), on_stack(QUERIES, np.int32)
        width, sharers = result.width, tokens * group
        tiles = -(-sharers // QUERIES)
        for task in range(first, last):
            (sequence, head), turn = divmod(task // tiles, shared), task % tiles
            # Later tokens see more keys. Taking both ends in turn gives each thread an even share.
            tile, longest = turn // 2 if turn % 2 else tiles - 1 - turn // 2, 0
            for lane in range(QUERIES):
                token, member = divmod(min(tile * QUERIES + lane, sharers - 1), group)
                rows[lane] = row = ((sequence * tokens + token) * shared + head) * group + member
                seen[lane] = cpu_split.length_of(counts, row, extra, capacity)
                largest[lane], totals[lane], longest = NOTHING_YET, 0, max(longest, seen[lane])
                _fetch(row_start(queries, row), 4 * width, 1, 0)
                _fetch(row_start(result, row), 4 * width, 1, 0)
            for lane in range(QUERIES):
                query = values_at(row_start(queries, rows[lane]), np.float32)
                for j in range(width):
                    columns[j * QUERIES + lane] = query[j] * factor
            for j in range((width + -width % TILE) * QUERIES):
                sums[j] = 0
            own_keys, own_values = row_start(keys, rows[0]), row_start(values, rows[0])
            for start in range(0, longest, SPAN):
                count, at = min(SPAN, longest - start), start * stride
                _fetch(own_keys + at, size * width, count, stride)
                _fetch(own_values + at, size * width, count, stride)
                _multiply(
                    own_keys + at,
                    stride,
                    size,
                    stored,
                    count,
                    width,
                    columns,
                    scores,
                    shrinks,
                    False,
                )
                _weigh(scores, start, count, seen, largest, totals, shrinks)
                _multiply(
                    own_values + at, size, stride, stored, width, count, scores, sums, shrinks, True
                )
            for lane in range(min(QUERIES, sharers - tile * QUERIES)):
                target = values_at(row_start(result, rows[lane]), np.float32)
                total, is_nan = totals[lane], False
                for j in range(width):
                    target[j] = value = sums[j * QUERIES + lane]
                    is_nan |= value != value
                if is_nan:  # perhaps only from 0 times a later token's NaN, which it must not see
                    starts, count = (
                        (row_start(queries, rows[lane]), own_keys, own_values),
                        seen[lane],
                    )
                    _, total = sum_keys(starts, stride, width, factor, 0, count, scores, target)
                for j in range(width):
                    target[j] /= divisor(total, seen[lane])

    return attend_in_tiles
