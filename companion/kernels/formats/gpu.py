"""One vector times one row of a matrix, by one warp of a GPU, for each format.

Each format gives `begin(x, x_step, depth)` and `dot(x, x_step, depth, row)`. All the threads of a
block call both, with the same x. Lane 0 of each warp gets its row's product.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.hardware import gpu_bytes
from companion.hardware.cuda import cuda, device_function
from companion.hardware.floats import bits_type
from companion.hardware.gpu_bytes import dp4a, shift_across
from companion.hardware.limits import ALL_LANES, WARP
from companion.hardware.ptx import convert, each, load4, start_of, values_at
from companion.hardware.words import WIDEN_CHUNK, as_floats, load_words, stream_words
from companion.kernels.combining import SUM
from companion.kernels.formats.description import BLOCK_SIZE, Blocks, Floats
from companion.kernels.reduce.gpu_block import whole_warp

CHUNK_BYTES = 16
CHUNKS_IN_FLIGHT, BLOCKS_IN_FLIGHT = 4, 4  # that a lane asks for before it waits for the first
STAGED_BLOCKS = 256  # of x, in shared memory at once
WORDS = BLOCK_SIZE // 4  # of a block's integers
SCALES = WORDS * STAGED_BLOCKS  # where those start
STAGED_WORDS = SCALES + STAGED_BLOCKS
ROUNDER = np.float32(
    1.5 * 2**23
)  # added to a float32, it leaves the nearest integer in the low bits


class Product(NamedTuple):
    begin: Any
    dot: Any


@device_function
def _nothing_to_prepare(x: int, x_step: int, depth: int) -> None:
    pass


def _of_floats(form: Floats, in_fours: bool) -> Product:
    stored, widen = bits_type(form.dtype).type, WIDEN_CHUNK[form.dtype.name]
    per_chunk = CHUNK_BYTES // form.dtype.itemsize

    @device_function
    def load_chunk(k: int, row: int, first: int, chunks: int) -> tuple:
        """A weight is read once. Kept in L2, it would push out the KV cache and the code."""
        return stream_words(row + (first + WARP * k) * CHUNK_BYTES, first + WARP * k < chunks)

    @device_function
    def chunk_product(k: int, loaded: tuple, x: int, first: int, chunks: int) -> Any:
        """Past the end, both loads give zeros. A branch there would wait for the loads before."""
        chunk, weights, total = first + WARP * k, widen(loaded[k]), np.float32(0)
        for j in range(0, per_chunk, 4):
            values = as_floats(load_words(x + 4 * (chunk * per_chunk + j), chunk < chunks))
            for i in range(4):
                total += values[i] * weights[j + i]
        return total

    @device_function
    def dot(x: int, x_step: int, depth: int, row: int) -> Any:
        values, weights = values_at(x, np.float32), values_at(row, stored)
        total, lane, chunks = np.float32(0), cuda.threadIdx.x % WARP, depth // per_chunk
        if in_fours:
            for first in range(lane, chunks, WARP * CHUNKS_IN_FLIGHT):
                loaded = each(CHUNKS_IN_FLIGHT, load_chunk, (row, first, chunks))
                for part in each(CHUNKS_IN_FLIGHT, chunk_product, (loaded, x, first, chunks)):
                    total += part
        else:
            for i in range(lane, depth, WARP):
                total += values[i] * convert(weights[i], np.float32)
        return whole_warp(SUM, total)

    return Product(_nothing_to_prepare, dot)


@device_function
def _staged() -> Any:
    """Each block's low 16 integers, then each block's high 16, then the scales' bits."""
    return start_of(cuda.shared.array(STAGED_WORDS, np.int32, alignment=16))


@device_function
def _value(k: int, x: int, x_step: int) -> Any:
    return values_at(x + k * x_step, np.float32)[0]


@device_function
def _stage(x: int, x_step: int, blocks: int) -> None:
    """Round those blocks of x to bytes. Eight lanes take a block, and each makes one word of it."""
    staged, words = _staged(), WORDS * blocks
    for first in range(0, words, cuda.blockDim.x):
        word = first + cuda.threadIdx.x
        values = each(4, _value, (x + 4 * min(word, words - 1) * x_step, x_step))
        largest = np.int32(0)  # as bits, by which a NaN is the largest, and so reaches the scale
        for value in values:
            largest = max(largest, np.int32(np.float32(value).view(np.int32) & 0x7FFFFFFF))
        for distance in (1, 2, 4):
            largest = max(largest, cuda.shfl_xor_sync(ALL_LANES, largest, distance))
        scale = np.float32(np.int32(largest).view(np.float32) * np.float32(1 / 127))
        inverse = np.float32(1) / scale if scale > np.float32(2**-126) else np.float32(0)
        packed: Any = 0
        for k in range(4):
            packed |= (np.float32(values[k] * inverse + ROUNDER).view(np.int32) & 255) << 8 * k
        if word < words:
            block, place = word >> 3, word & 7
            staged[4 * (block + (place >> 2) * STAGED_BLOCKS) + (place & 3)] = packed
            if place == 0:
                staged[SCALES + block] = scale.view(np.int32)
    cuda.syncthreads()


@device_function
def _word(k: int, address: int) -> Any:
    return values_at(address, np.int32)[k]


@device_function
def _shifted(k: int, words: tuple, shift: int) -> Any:
    return shift_across(words[k], words[k + 1], shift)


@cache
def block_reader(form: Blocks) -> Any:
    """`read(address)` gives a block's scale, and its low and high integers as four words each."""
    integers, count = form.integers, form.code_bytes // 4

    @device_function
    def half(k: int, codes: tuple, which: int) -> Any:
        return integers(codes[k], codes[count - 4 + k], gpu_bytes)[which]

    @device_function
    def read(address: int) -> tuple:
        """A block is whole words and two bytes, which come first or last as its address allows."""
        ends_in_two = address & 2 == 0
        words = each(count, _word, (address + (address & 2),))
        two = np.int32(values_at(address + (4 * count if ends_in_two else 0), np.uint16)[0])
        codes = each(count, _shifted, (words + (two,), 16 if ends_in_two else 0))  # noqa: RUF005
        scale = convert(np.int16(words[0] if ends_in_two else two), np.float32)
        return scale, each(4, half, (codes, 0)), each(4, half, (codes, 1))

    return read


def _of_blocks(form: Blocks) -> Product:
    """A lane takes a whole block at a time, in eight `dp4a`."""
    read, block_bytes = block_reader(form), form.block_bytes

    @device_function
    def block_product(k: int, row: int, first: int, blocks: int) -> Any:
        block, staged = min(first + WARP * k, blocks - 1), _staged()
        scale, low, high = read(row + block * block_bytes)
        x_low, x_high = load4(staged, 4 * block), load4(staged, 4 * (block + STAGED_BLOCKS))
        total = np.int32(0)
        for i in range(4):
            total = dp4a(low[i], x_low[i], dp4a(high[i], x_high[i], total))
        scale *= np.int32(staged[SCALES + block]).view(np.float32)
        return scale * np.float32(total) if first + WARP * k < blocks else np.float32(0)

    @device_function
    def begin(x: int, x_step: int, depth: int) -> None:
        if depth <= STAGED_BLOCKS * BLOCK_SIZE:
            _stage(x, x_step, depth // BLOCK_SIZE)

    @device_function
    def dot(x: int, x_step: int, depth: int, row: int) -> Any:
        total, lane = np.float32(0), cuda.threadIdx.x % WARP
        for start in range(0, depth // BLOCK_SIZE, STAGED_BLOCKS):
            blocks = min(STAGED_BLOCKS, depth // BLOCK_SIZE - start)
            if depth > STAGED_BLOCKS * BLOCK_SIZE:  # so x is staged in turns, for every row
                cuda.syncthreads()
                _stage(x + start * BLOCK_SIZE * x_step, x_step, blocks)
            for first in range(lane, blocks, WARP * BLOCKS_IN_FLIGHT):
                place = row + start * block_bytes, first, blocks
                for part in each(BLOCKS_IN_FLIGHT, block_product, place):
                    total += part
        return whole_warp(SUM, total)

    return Product(begin, dot)


@cache
def product_for(form: Floats | Blocks, in_fours: bool = False) -> Product:
    """`in_fours` promises dense floats, in rows that 16-byte accesses divide."""
    return _of_floats(form, in_fours) if isinstance(form, Floats) else _of_blocks(form)


@cache
def value_reader(form: Blocks) -> Any:
    """`read(_, row, column)` decodes one value. It is too slow for a product."""
    integers, block_bytes = form.integers, form.block_bytes

    @device_function
    def read(_: Any, row: int, column: int) -> Any:
        block, place = row + column // BLOCK_SIZE * block_bytes, column % BLOCK_SIZE
        codes = values_at(block + place % 16, np.uint8)
        low, high = integers(np.int32(codes[2]), np.int32(codes[block_bytes - 16]), gpu_bytes)
        scale = convert(values_at(block, np.int16)[0], np.float32)
        return scale * np.float32(np.int8(low if place < 16 else high))

    return read
