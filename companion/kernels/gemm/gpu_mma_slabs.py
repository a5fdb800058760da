"""How one operand of `gpu_mma` travels: from global memory to shared, and from there to registers.

The operand is A or Bᵀ: a matrix with one row for each row (or column) of C, and K columns. A slab
is `side` × `depth` values of it. Shared memory keeps a slab as global memory does, in lines of
neighbouring values, which run either along K or across it. `ldmatrix` transposes the second kind.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import int32

from companion.hardware.addresses import global_address
from companion.hardware.cuda import cuda, device_function
from companion.hardware.ptx import each
from companion.hardware.tensor_cores import load_fragments, load_fragments_transposed, start_copy

ITEMSIZE = 2
CHUNK = 8  # the values in 16 bytes: what a thread copies at once, and a row for `ldmatrix`
CHUNK_BYTES = CHUNK * ITEMSIZE
FRAGMENT = 16  # one `ldmatrix` loads FRAGMENT × FRAGMENT values, as four 8 × 8 matrices


class Slabs(NamedTuple):
    """The device functions for one operand."""

    find_sources: Callable[..., Any]
    move_back: Callable[..., Any]
    start_slab: Callable[..., Any]
    start_share: Callable[..., Any]
    load_step: Callable[..., Any]


@device_function
def swizzled(line: int, chunk: int, chunks: int) -> int:
    """A chunk's place in a slab whose lines have that many, in bytes.

    `ldmatrix` reads the same chunk of 8 lines at once. Stored in order, they would share their
    banks. The XOR shuffles each line differently, so that those 8 chunks cover all 32 banks.
    """
    shuffle = line & 7 if chunks >= 8 else line >> 1 & 3
    return (line * chunks + (chunk ^ shuffle)) * CHUNK_BYTES


@device_function
def moved(copy: int, addresses: tuple, distance: int) -> int:
    return addresses[copy] + distance


@cache
def slabs_for(
    side: int, warp_side: int, depth: int, threads: int, along_k: bool, is_b: bool
) -> Slabs:
    """`warp_side` of the slab's rows belong to one warp's part of C."""
    lines, chunks = (side, depth // CHUNK) if along_k else (depth, side // CHUNK)
    lines_a_copy, copies = threads // chunks, lines * chunks // threads
    shares = depth // FRAGMENT  # every step through a slab starts some of the copies
    fragments = warp_side // FRAGMENT
    load = load_fragments if along_k else load_fragments_transposed

    @device_function
    def chunk_to_copy(copy: int) -> tuple:
        """Its line and its place in that line. Neighbouring threads copy neighbouring chunks."""
        thread = cuda.threadIdx.x & threads - 1
        return thread // chunks + copy * lines_a_copy, thread % chunks

    @device_function
    def find_source(copy: int, start: int, steps: tuple, first: int, rows: int) -> int:
        """Past the edge, a thread copies the last row again. Those results are not stored."""
        line, chunk = chunk_to_copy(copy)
        if along_k:
            return start + (min(first + line, rows - 1) * steps[0] + chunk * CHUNK) * ITEMSIZE
        return start + (min(first + chunk * CHUNK, rows - CHUNK) + line * steps[1]) * ITEMSIZE

    @device_function
    def find_sources(array: Any, origin: int, steps: tuple, first: int, rows: int, k: int) -> tuple:
        """The addresses of this thread's chunks in the slab at k, and the way to the one before."""
        k_stride = ITEMSIZE if along_k else steps[1] * ITEMSIZE
        start = global_address(array) + origin * ITEMSIZE + k * k_stride
        return each(copies, find_source, (start, steps, first, rows)), -depth * k_stride

    @device_function
    def move_back(sources: tuple) -> tuple:
        """The sources of the slab before."""
        return each(copies, moved, sources), sources[1]

    @device_function
    def start_chunk(copy: int, slab: int, sources: tuple, count: int) -> None:
        # The shuffle repeats every 8 lines, so most of these places are a constant apart.
        skipped = copy * lines_a_copy
        line, chunk = chunk_to_copy(0)
        place = (
            swizzled(line + skipped % 8, chunk, chunks) + skipped // 8 * 8 * chunks * CHUNK_BYTES
        )
        start_copy(int32(slab + place), sources[0][copy], int32(count))

    @device_function
    def start_if_inside(copy: int, slab: int, sources: tuple, filled: int) -> None:
        line, chunk = chunk_to_copy(copy)
        inside = filled - chunk * CHUNK if along_k else CHUNK if line < filled else 0
        start_chunk(copy, slab, sources, max(0, min(inside, CHUNK)) * ITEMSIZE)

    @device_function
    def start_slab(slab: int, sources: tuple, filled: int) -> None:
        """Start to copy a slab's first `filled` values of k. The rest become zeros."""
        each(copies, start_if_inside, (slab, sources, filled))

    @device_function
    def start_if_in_share(copy: int, share: int, slab: int, sources: tuple) -> None:
        if copy * shares // copies == share:
            start_chunk(copy, slab, sources, CHUNK_BYTES)

    @device_function
    def start_share(share: int, slab: int, sources: tuple) -> None:
        """Start some of the copies of a slab that lies wholly inside the operand."""
        each(copies, start_if_in_share, (share, slab, sources))

    @device_function
    def load_fragment(fragment: int, registers: Any, step: int, slab: int, first: int) -> None:
        # Each 8 lanes point to one 8 × 8 matrix. `mma` wants A's four in one order, B's in another.
        lane = cuda.threadIdx.x & 31
        row, k = (lane >> 4, lane >> 3 & 1) if is_b else (lane >> 3 & 1, lane >> 4)
        if along_k:
            place = swizzled(first + 8 * row + lane % 8, k, chunks)
            along, down = step, fragment
        else:
            place = swizzled(8 * k + lane % 8, first // CHUNK + row, chunks)
            along, down = fragment, step
        # Moving along a swizzled line is an XOR. Moving down 16 lines is a constant.
        place = (place ^ along * FRAGMENT * ITEMSIZE) + down * FRAGMENT * chunks * CHUNK_BYTES
        pairs = load(int32(slab + place))
        for i in range(4):
            registers[fragment, i] = pairs[i]

    @device_function
    def load_step(registers: Any, step: int, slab: int, first: int) -> None:
        """A warp's fragments for 16 values of k, from the slab's row `first` on."""
        each(fragments, load_fragment, (registers, step, slab, first))

    return Slabs(find_sources, move_back, start_slab, start_share, load_step)
