"""Attention on the GPU, for many queries that share their keys: FlashAttention-2's scheme.

A block takes a tile of queries, and each warp a band or two of those. Tiles of keys and of values
pass through shared memory in turn, and each arrives while the other is being used. Scores, weights
and sums stay in registers; `gpu_fragments.py` says which lane holds which.

On an H100, SDPA's default back end is cuDNN, which is faster in 16 bits because it uses `wgmma`.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import compute_capability, cuda, device_function
from companion.hardware.limits import ALL_LANES, WARP
from companion.hardware.ptx import as_pointer, each, start_of, sync_warp
from companion.hardware.tensor_cores import (
    awaiting_all_but,
    commit_copies,
    exp2,
    load_fragments,
    shared_address,
    start_copy,
)
from companion.hardware.words import (
    larger,
    rounded_product,
)
from companion.kernels.nn.formulas import LOG2_E, ONE, ZERO
from companion.kernels.nn.gpu_formula import write
from companion.kernels.nn.jobs import Operand
from companion.kernels.nn.ops.attention.gpu_fragments import (
    CHUNK,
    STEP,
    arithmetic_for,
    moved,
    pair_storer,
    query_copier,
    swizzled,
)
from companion.kernels.nn.ops.attention.gpu_warp import (
    MASKED,
    PIECE,
    from_lane,
    indices_of,
    length_at,
    start_at,
    summer_for,
    zero,
)
from companion.kernels.nn.ops.attention.tiling import BAND, NOTHING_YET, Tiling, divisor

# Shared memory starts with these notes on each query of the tile, as int64.
ROW, SEEN, QUERY_AT, RESULT_AT = range(NOTES := 4)
NO_RESULT = 0  # for a spare query, which repeats the last one

await_copies = awaiting_all_but(0)


def can_run() -> bool:
    return compute_capability() >= (8, 0)


def shared_bytes(tiling: Tiling, row_bytes: int) -> int:
    return tiling.queries * (8 * NOTES + row_bytes) + 2 * tiling.keys * row_bytes


@device_function
def _nothing_yet(_: int) -> Any:
    return NOTHING_YET


@device_function
def _place(r: int, k: int, count: int) -> int:
    """Where a lane keeps value k of its row r, if it has `count` of each. A band gives it two."""
    return r // 2 * 2 * count + k // 2 * 4 + r % 2 * 2 + k % 2


@device_function
def _column(k: int) -> int:
    """Of that value, counted from the lane's first."""
    return k // 2 * 8 + k % 2


@device_function
def _least_and_most(notes: Any, first: int, count: int) -> tuple:
    least = most = np.int32(notes[first])
    for k in range(cuda.threadIdx.x % WARP, count, WARP):
        least, most = min(least, np.int32(notes[first + k])), max(most, np.int32(notes[first + k]))
    for distance in (16, 8, 4, 2, 1):
        least, most = min(least, from_lane(least, distance)), max(most, from_lane(most, distance))
    return least, most


@cache
def kernel_for(asked: str, stored: str, width: int, tiling: Tiling) -> Any:
    """`asked` is the type of the queries and the result, and `stored` that of keys and values."""
    warps, bands, tile_keys, holds_queries, _ = tiling
    size, tile_queries, threads = 4 if stored == "float32" else 2, tiling.queries, warps * WARP
    row_bytes, own_rows = width * size, 2 * bands
    chunks, depth_steps, key_steps = row_bytes // CHUNK, row_bytes // STEP, tile_keys * size // STEP
    key_blocks, column_blocks = tile_keys // 16, width // 16
    row_scores, row_sums = tile_keys // 4, width // 4  # for each lane, as four lanes share a row
    score_count, sum_count, row_pairs = own_rows * row_scores, own_rows * row_sums, row_sums // 2
    held_steps = depth_steps if holds_queries else 1
    rows_a_pass = threads // chunks  # when every thread copies one chunk
    query_passes, key_passes = tile_queries // rows_a_pass, tile_keys // rows_a_pass
    multiply_add, as_operand, load_values = arithmetic_for(stored)
    copy_query_chunk, store_pair = query_copier(asked, stored), pair_storer(asked)
    sum_keys = summer_for(stored)

    # Loops over registers are written as `each(count, step, arguments)`, which unrolls them.

    @device_function
    def copy_queries(k: int, tile: int, notes: Any, head_size: int) -> None:
        row, byte = cuda.threadIdx.x // chunks + k * rows_a_pass, cuda.threadIdx.x % chunks * CHUNK
        query = notes[QUERY_AT * tile_queries + row]
        copy_query_chunk(tile + swizzled(row, byte, row_bytes), query, byte // size, head_size)

    @device_function
    def copy_pass(k: int, tile: int, place: int, source: int, stride: int, left: Any) -> None:
        rows = k * rows_a_pass
        count = CHUNK if np.int32(rows) < left else 0
        start_copy(moved(tile, place, rows, 0, row_bytes), source + rows * stride, count)

    @device_function
    def copy_tile(tile: int, source: int, stride: int, count: int, head_size: int) -> None:
        """Rows past `count` are not read: they may hold NaN, and 0 times that is not 0."""
        row, byte = cuda.threadIdx.x // chunks, cuda.threadIdx.x % chunks * CHUNK
        place, left = swizzled(row, byte, row_bytes), count - row if byte < head_size * size else 0
        source += row * stride + byte
        each(key_passes, copy_pass, (tile, place, source, stride, np.int32(left)))
        commit_copies()

    @device_function
    def multiply_block(band: int, a: tuple, b: tuple, sums: Any, block: int, count: int) -> None:
        """Add to 16 columns of one band."""
        for half in range(2):
            at = band * 2 * count + 8 * block + 4 * half
            c = sums[at], sums[at + 1], sums[at + 2], sums[at + 3]
            c = multiply_add(a[band], (b[2 * half], b[2 * half + 1]), c)
            sums[at], sums[at + 1], sums[at + 2], sums[at + 3] = c

    @device_function
    def query_band(band: int, tile: int, step: int) -> tuple:
        warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
        place = swizzled(warp * bands * BAND + lane % 16, lane // 16 * CHUNK, row_bytes)
        return load_fragments(moved(tile, place, band * BAND, step * STEP, row_bytes))

    @device_function
    def query_step(step: int, tile: int) -> tuple:
        return each(bands, query_band, (tile, step))

    @device_function
    def score_block(block: int, step: int, queries: tuple, tile: int, scores: Any) -> None:
        lane = cuda.threadIdx.x % WARP
        place = swizzled(lane % 8 + lane // 16 * 8, lane // 8 % 2 * CHUNK, row_bytes)
        keys = load_fragments(moved(tile, place, 16 * block, step * STEP, row_bytes))
        each(bands, multiply_block, (queries, keys, scores, block, row_scores))

    @device_function
    def score_step(step: int, held: tuple, query_tile: int, key_tile: int, scores: Any) -> None:
        queries = held[step] if holds_queries else query_step(step, query_tile)
        each(key_blocks, score_block, (step, queries, key_tile, scores))

    @device_function
    def weight_band(band: int, weights: Any, step: int) -> tuple:
        return as_operand(weights, band * 2 * row_scores + step * (16 // size))

    @device_function
    def value_block(block: int, step: int, weights: tuple, tile: int, sums: Any) -> None:
        values = load_values(tile, cuda.threadIdx.x % WARP, step, block, row_bytes)
        each(bands, multiply_block, (weights, values, sums, block, row_sums))

    @device_function
    def value_step(step: int, weights: Any, tile: int, sums: Any) -> None:
        each(
            column_blocks,
            value_block,
            (step, each(bands, weight_band, (weights, step)), tile, sums),
        )

    @device_function
    def note_on(r: int, notes: Any, which: int) -> int:
        """For this lane's row r."""
        warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
        return notes[which * tile_queries + warp * bands * BAND + 8 * r + lane // 4]

    @device_function
    def scale(at: int, scores: Any, factor: Any) -> None:
        """Fused with the later subtraction, a huge score less itself would not be 0."""
        scores[at] = rounded_product(scores[at], factor)

    @device_function
    def mask(r: int, scores: Any, notes: Any, start: int) -> None:
        seen = np.int32(note_on(r, notes, SEEN) - start - cuda.threadIdx.x % 4 * 2)
        for k in range(row_scores):
            at = _place(r, k, row_scores)
            scores[at] = scores[at] if np.int32(_column(k)) < seen else MASKED

    @device_function
    def shrink_sum(k: int, r: int, sums: Any, shrink: Any) -> None:
        sums[_place(r, k, row_sums)] *= shrink

    @device_function
    def weigh(r: int, scores: Any, largests: Any, totals: Any, sums: Any) -> None:
        """The online softmax: scores become weights, and a larger one scales down all before it."""
        largest = largests[r]
        for k in range(row_scores):
            largest = larger(largest, scores[_place(r, k, row_scores)])
        largest = larger(largest, from_lane(largest, 1))
        largest = larger(largest, from_lane(largest, 2))
        shrink, largests[r] = exp2(largests[r] - largest), largest
        each(row_sums, shrink_sum, (r, sums, shrink))
        totals[r] *= shrink  # of this lane's columns alone, until the end
        for k in range(row_scores):
            at = _place(r, k, row_scores)
            scores[at] = exp2(scores[at] - largest)
            totals[r] += scores[at]

    @device_function
    def divide(r: int, notes: Any, totals: Any, sums: Any) -> None:
        total = totals[r] + from_lane(totals[r], 1)
        total = divisor(total + from_lane(total, 2), note_on(r, notes, SEEN))
        each(row_sums, shrink_sum, (r, sums, ONE / total))

    @device_function
    def add_sum(at: int, sums: Any, everything: Any) -> None:
        everything[0] += sums[at]

    @device_function
    def store_columns(k: int, r: int, target: int, sums: Any, head_size: int) -> None:
        at, column = _place(r, 2 * k, row_sums), _column(2 * k) + cuda.threadIdx.x % 4 * 2
        if column < head_size:
            store_pair(target, column, sums[at], sums[at + 1])

    @device_function
    def store_row(r: int, notes: Any, sums: Any, head_size: int) -> None:
        target = note_on(r, notes, RESULT_AT)
        if target != NO_RESULT:
            each(row_pairs, store_columns, (r, target, sums, head_size))

    @device_function
    def one_by_one(
        result: Operand, queries: Operand, keys: Operand, values: Operand, stride: int, factor: Any,
        notes: Any,
    ) -> None:  # fmt: skip
        """This warp's queries again, slowly, with no key that they must not see."""
        sums, first = as_pointer(each(PIECE, zero, ())), cuda.threadIdx.x // WARP * bands * BAND
        for k in range(first, first + bands * BAND):
            row, seen = notes[ROW * tile_queries + k], notes[SEEN * tile_queries + k]
            target = notes[RESULT_AT * tile_queries + k]
            if target != NO_RESULT:
                at = indices_of(result, row)
                _, total = sum_keys(queries, keys, values, at, seen, stride, factor, 0, 1, sums)
                sync_warp()  # the result may take the query's place
                for j in range(PIECE):
                    column = cuda.threadIdx.x % WARP * PIECE + j
                    if column < result.width:
                        write(result, target, column, sums[j] / divisor(total, seen))

    @device_function
    def attend_in_tiles(
        result: Operand, queries: Operand, keys: Operand, values: Operand, counts: Operand,
        is_listed: int, extra: int, capacity: int, stride: int, factor: Any, tokens: int,
        shared: int, group: int,
    ) -> None:  # fmt: skip
        memory = cuda.shared.array(0, np.int64, alignment=128)
        notes, query_tile = start_of(memory), shared_address(memory) + 8 * NOTES * tile_queries
        key_tile = query_tile + tile_queries * row_bytes
        value_tile, t = key_tile + tile_keys * row_bytes, cuda.threadIdx.x

        # Later tokens see more keys, so their blocks go first, and short ones fill the gaps.
        tiles = (tokens * group + tile_queries - 1) // tile_queries
        turn, head = divmod(cuda.blockIdx.x, cuda.gridDim.x // tiles)
        if t < tile_queries:
            sharer = (tiles - 1 - turn) * tile_queries + t
            token, member = divmod(min(sharer, tokens * group - 1), group)
            row = ((head // shared * tokens + token) * shared + head % shared) * group + member
            notes[ROW * tile_queries + t] = row
            indices = indices_of(result, row)
            seen = length_at(start_at(counts, indices), is_listed, extra, capacity)
            notes[SEEN * tile_queries + t] = max(seen, 0)
            notes[QUERY_AT * tile_queries + t] = start_at(queries, indices)
            target = start_at(result, indices) if token * group + member == sharer else NO_RESULT
            notes[RESULT_AT * tile_queries + t] = target
        cuda.syncthreads()
        shortest, longest = _least_and_most(notes, SEEN * tile_queries, tile_queries)
        indices, head_size = indices_of(result, notes[ROW * tile_queries]), result.width
        own_keys, own_values = start_at(keys, indices), start_at(values, indices)
        copy_tile(key_tile, own_keys, stride, longest, head_size)
        each(query_passes, copy_queries, (query_tile, notes, head_size))
        commit_copies()
        await_copies()
        cuda.syncthreads()

        held = each(held_steps, query_step, (query_tile,))
        sums, totals = as_pointer(each(sum_count, zero, ())), as_pointer(each(own_rows, zero, ()))
        largests, start = as_pointer(each(own_rows, _nothing_yet, ())), 0
        while start < longest:
            copy_tile(value_tile, own_values + start * stride, stride, longest - start, head_size)
            scores = as_pointer(each(score_count, zero, ()))
            each(depth_steps, score_step, (held, query_tile, key_tile, scores))
            each(score_count, scale, (scores, factor * LOG2_E))
            if (
                start + tile_keys > shortest
            ):  # only the last tiles have a key that someone must skip
                each(own_rows, mask, (scores, notes, start))
            await_copies()
            cuda.syncthreads()  # the values are here, and no warp still needs the keys

            start += tile_keys
            copy_tile(key_tile, own_keys + start * stride, stride, longest - start, head_size)
            each(own_rows, weigh, (scores, largests, totals, sums))
            each(key_steps, value_step, (scores, value_tile, sums))
            await_copies()
            cuda.syncthreads()  # the next keys are here, and no warp still needs the values

        each(own_rows, divide, (notes, totals, sums))
        everything = as_pointer((ZERO,))
        each(sum_count, add_sum, (sums, everything))
        # A NaN may come only from 0 times a later token's NaN, which this query must not see.
        if cuda.any_sync(ALL_LANES, everything[0] != everything[0]):
            one_by_one(result, queries, keys, values, stride, factor, notes)
        else:
            each(own_rows, store_row, (notes, sums, head_size))

    return attend_in_tiles
