"""Attention's two products on tensor cores: their tiles, and all that depends on the type.

A fragment is a warp's share of a matrix, as words in its lanes' registers. Of each 16 x 8 block of
sums, lane i holds four: columns 2 * (i % 4) and the next, in row i // 4, and then in the row 8
below. That is also how `mma` wants its left operand, so weights never leave the registers.

A step of a product uses 32 bytes of depth: 16 values of 16 bits, or 8 of float32.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.cuda import device_function
from companion.hardware.ptx import each
from companion.hardware.tensor_cores import MMA, ROUND_PAIR, load_fragments_transposed, start_copy
from companion.hardware.words import (
    as_float,
    as_word,
    load_shared_word,
    load_words,
    mma_tf32,
    opaque,
    store_floats,
    store_shared_words,
    store_word,
)
from companion.kernels.nn.formulas import ZERO

CHUNK, STEP = 16, 32  # bytes


@device_function
def swizzled(row: int, byte: int, row_bytes: int) -> int:
    """A place in a tile. One chunk of eight rows would lie in the same banks; this spreads it."""
    return row * row_bytes + (byte ^ row % 8 * CHUNK)


@device_function
def moved(tile: int, place: int, rows: int, byte: int, row_bytes: int) -> int:
    """tile + swizzled(r + rows, b + byte), from swizzled(r, b), if neither sum has a carry.

    `rows` and `byte` are constants, so this is one of a few registers, plus a constant.
    """
    register = opaque(tile + (place ^ (byte ^ rows * CHUNK) & 0x70))
    return register + (byte & ~0x70) + rows * row_bytes


class Arithmetic(NamedTuple):
    multiply_add: Callable[..., tuple]  # (a, b, c): a @ b + c
    as_operand: Callable[..., tuple]  # (weights, at): one step of them, as a left operand
    load_values: Callable[..., tuple]  # one step of 16 columns, as two right operands


def _in_16_bits(stored: str) -> Arithmetic:
    pair = ROUND_PAIR[stored]

    @device_function
    def rounded_pair(k: int, weights: Any, at: int) -> Any:
        return pair(weights[at + 2 * k], weights[at + 2 * k + 1])

    @device_function
    def as_operand(weights: Any, at: int) -> tuple:
        return each(4, rounded_pair, (weights, at))

    return Arithmetic(MMA[stored], as_operand, _load_16_bit_values)


@device_function
def _load_16_bit_values(tile: int, lane: int, step: int, block: int, row_bytes: int) -> tuple:
    place = swizzled(lane % 16, lane // 16 * CHUNK, row_bytes)
    return load_fragments_transposed(moved(tile, place, 16 * step, 32 * block, row_bytes))


@device_function
def _high(k: int, words: tuple) -> Any:
    """Rounded to the 11 significant bits of TF32."""
    return np.uint32(words[k] + 0x1000 & 0xFFFFE000)


@device_function
def _low(k: int, words: tuple) -> Any:
    return as_word(as_float(words[k]) - as_float(_high(k, words)))


@device_function
def _multiply_add_float32(a: tuple, b: tuple, c: tuple) -> tuple:
    """Each value is a high piece plus a low one, and low times low is too small to matter.

    Tensor cores round their sums towards zero, which would add up. So `c` is added outside them.
    """
    a_high, b_high = each(4, _high, (a,)), each(2, _high, (b,))
    d = mma_tf32(each(4, _low, (a,)), b_high, (ZERO, ZERO, ZERO, ZERO))
    d = mma_tf32(a_high, each(2, _low, (b,)), d)
    d = mma_tf32(a_high, b_high, d)
    return c[0] + d[0], c[1] + d[1], c[2] + d[2], c[3] + d[3]


@device_function
def _as_float32_operand(weights: Any, at: int) -> tuple:
    """`mma` wants keys i % 4 and 4 + i % 4. A sum may take any order, so we give those we hold."""
    w0, w1, w2, w3 = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
    return as_word(w0), as_word(w2), as_word(w1), as_word(w3)


@device_function
def _float32_value(k: int, tile: int, place: int, step: int, block: int, row_bytes: int) -> Any:
    byte = 64 * block + 32 * (k // 2)
    return load_shared_word(moved(tile, place, 8 * step + k % 2, byte, row_bytes))


@device_function
def _load_float32_values(tile: int, lane: int, step: int, block: int, row_bytes: int) -> tuple:
    """In the weights' order of keys. `ldmatrix` can transpose only values of 16 bits."""
    place = swizzled(2 * (lane % 4), 4 * (lane // 4), row_bytes)
    return each(4, _float32_value, (tile, place, step, block, row_bytes))


@cache
def arithmetic_for(stored: str) -> Arithmetic:
    if stored == "float32":
        return Arithmetic(_multiply_add_float32, _as_float32_operand, _load_float32_values)
    return _in_16_bits(stored)


def query_copier(asked: str, stored: str) -> Any:
    """Its function fills one chunk of a tile, with zeros if the column is past the head's end."""
    size = 4 if asked == "float32" else 2

    @device_function
    def copy_chunk(target: int, query: int, column: int, width: int) -> None:
        start_copy(target, query + size * column, CHUNK if column < width else 0)

    if asked == stored:
        return copy_chunk
    pair = ROUND_PAIR[stored]

    @device_function
    def rounded_pair(k: int, words: tuple) -> Any:
        return pair(as_float(words[2 * k]), as_float(words[2 * k + 1]))

    @device_function
    def round_chunk(target: int, query: int, column: int, width: int) -> None:
        at, is_inside = query + size * column, column < width
        words = load_words(at, is_inside) + load_words(at + CHUNK, is_inside)
        store_shared_words(target, each(4, rounded_pair, (words,)))

    return round_chunk


def pair_storer(asked: str) -> Any:
    @device_function
    def store_float32(row: int, column: int, first: Any, second: Any) -> None:
        store_floats(row + 4 * column, first, second)

    if asked == "float32":
        return store_float32
    pair = ROUND_PAIR[asked]

    @device_function
    def store_rounded(row: int, column: int, first: Any, second: Any) -> None:
        store_word(row + 2 * column, pair(first, second))

    return store_rounded
