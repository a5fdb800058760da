"""C = alpha·A·B + beta·C on tensor cores, for 16-bit A and B. The sums are float32.

A block owns a tile of C, and each warp keeps its part of that tile in registers. The block walks
along K one slab at a time, and a warp takes a slab in steps of 16. Two pipelines keep the tensor
cores fed. While one pair of slabs is multiplied, the next few are on their way from global memory,
each into its own stage of shared memory. And while one step's fragments are multiplied, the next
step's are on their way from shared memory to a second set of registers.

The walk starts at the end of K. Only that slab can be ragged, so the loop has no edge to test for.

cuBLAS is faster on an H100, where it uses `wgmma`. That reads shared memory directly, while `mma`
reaches about two thirds of its rate and draws more power, so that a long loop lowers the clock.
Neither more stages, nor blocks that start one tile while they store the last, gained anything.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import float32, int32, int64, uint32

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.limits import WARP
from companion.hardware.ptx import each
from companion.hardware.tensor_cores import MMA, awaiting_all_but, commit_copies, shared_address
from companion.kernels.gemm.gpu_mma_slabs import FRAGMENT, ITEMSIZE, slabs_for
from companion.kernels.gemm.gpu_mma_store import MMA_COLUMNS, store_strip_for, strip_values

BAND = 16  # rows of tiles; see `tile_of_block`


class Tiling(NamedTuple):
    """Every length is a power of two, from 32 up. There are at least three stages."""

    rows: int  # of a block's tile of C
    columns: int
    depth: int  # values of k in a slab
    warp_rows: int  # of a warp's part of the tile
    warp_columns: int
    stages: int

    @property
    def threads(self) -> int:
        return self.rows // self.warp_rows * (self.columns // self.warp_columns) * WARP

    @property
    def shared_bytes(self) -> int:
        slabs = self.stages * (self.rows + self.columns) * self.depth * ITEMSIZE
        return max(slabs, self.threads // WARP * strip_values(self.warp_columns) * 4)


@device_function
def tile_of_block(tiles_down: int, tiles_across: int) -> tuple:
    """Blocks go down a band of C before they go across it.

    Those that run together then cover a squarish patch, whose slabs they share through L2.
    """
    band, place = divmod(uint32(cuda.blockIdx.x), uint32(BAND * tiles_across))
    top = int64(band) * BAND
    across, down = divmod(place, uint32(min(BAND, tiles_down - top)))
    return top + int64(down), int64(across)


@device_function
def clear(place: int, registers: Any) -> None:
    i, j = divmod(place, registers.shape[1])
    for part in range(4):
        registers[i, j, part] = 0


@cache
def multiply_kernel(
    tiling: Tiling, in_type: str, out_type: str, a_along_k: bool, b_along_k: bool
) -> Any:
    """The flags say whether an operand's neighbours in memory lie along K, as in A @ W.T.

    The kernel takes A and Bᵀ, with lines on 16-byte boundaries, and K as `full_depth`.
    """
    (rows, columns, depth, warp_rows, warp_columns, stages), threads = tiling, tiling.threads
    find_a, move_a, start_a, start_a_share, load_a = slabs_for(
        rows, warp_rows, depth, threads, a_along_k, is_b=False
    )
    find_b, move_b, start_b, start_b_share, load_b = slabs_for(
        columns, warp_columns, depth, threads, b_along_k, is_b=True
    )
    store_strip = store_strip_for(warp_columns, out_type)
    mma, await_next_slab = MMA[in_type], awaiting_all_but(stages - 2)

    a_bytes, stage_bytes = rows * depth * ITEMSIZE, (rows + columns) * depth * ITEMSIZE
    down, across = warp_rows // FRAGMENT, warp_columns // MMA_COLUMNS  # a warp's `mma`s in a step
    mmas, b_fragments, steps_a_slab = down * across, across // 2, depth // FRAGMENT
    warps_across, a_cleared = columns // warp_columns, 2 * down

    @device_function
    def corner_of_warp() -> tuple:
        warp = (cuda.threadIdx.x & threads - 1) >> 5
        return warp // warps_across * warp_rows, warp % warps_across * warp_columns

    @device_function
    def multiply_fragments(place: int, sums: Any, a: Any, b: Any) -> None:
        j, i = divmod(place, down)
        i = down - 1 - i if j % 2 else i  # to and fro: each `mma` reuses an operand of the last
        a_part = a[i, 0], a[i, 1], a[i, 2], a[i, 3]
        b_part = b[j // 2, j % 2 * 2], b[j // 2, j % 2 * 2 + 1]
        c = sums[i, j]
        c[0], c[1], c[2], c[3] = mma(a_part, b_part, (c[0], c[1], c[2], c[3]))

    @device_function
    def take_step(
        step: int, sums: Any, a: Any, b: Any, stage: int,
        free: int, a_sources: tuple, b_sources: tuple, has_more: bool,
    ) -> None:  # fmt: skip
        """Load this step's fragments, and meanwhile multiply those of the step before."""
        new, old = step % 2, 1 - step % 2
        row, column = corner_of_warp()
        load_a(a[new], step, stage, row)
        load_b(b[new], step, stage + a_bytes, column)
        if has_more:
            start_a_share(step, free, a_sources)
            start_b_share(step, free + a_bytes, b_sources)
        each(mmas, multiply_fragments, (sums, a[old], b[old]))

    @kernel(threads)
    def multiply(
        a: Any, a_origin: int, a_steps: tuple, b_t: Any, b_origin: int, b_steps: tuple,
        full_depth: int, c: Any, origin: int, steps: tuple, shape: tuple, aligned: bool,
        alpha: float, beta: float,
    ) -> None:  # fmt: skip
        shared = cuda.shared.array(0, float32)  # the launch sets its size
        sums = cuda.local.array((down, across, 4), float32)
        a_parts = cuda.local.array((2, down, 4), uint32)
        b_parts = cuda.local.array((2, b_fragments, 4), uint32)
        each(mmas, clear, (sums,))
        each(a_cleared, clear, (a_parts,))  # the first step has none before it, and adds 0 × 0
        each(across, clear, (b_parts,))

        m, n = shape
        i, j = tile_of_block((m + rows - 1) // rows, (n + columns - 1) // columns)
        top, left = i * rows, j * columns
        slabs = (full_depth + depth - 1) // depth
        a_sources = find_a(a, a_origin, a_steps, top, m, slabs * depth)
        b_sources = find_b(b_t, b_origin, b_steps, left, n, slabs * depth)

        # One stage is being read, and `free` is the next to be filled. They go round in a ring.
        first = free = shared_address(shared)
        for slab in range(stages - 1):
            a_sources, b_sources = move_a(a_sources), move_b(b_sources)
            if slab < slabs:
                filled = full_depth - (slabs - 1) * depth if slab == 0 else depth
                start_a(free, a_sources, filled)
                start_b(free + a_bytes, b_sources, filled)
            commit_copies()  # even an empty group, because the wait counts groups
            free = int32(free + stage_bytes)
        stage, last = first, free
        await_next_slab()
        cuda.syncthreads()

        slabs_left = int32(slabs)
        while slabs_left > 0:
            a_sources, b_sources = move_a(a_sources), move_b(b_sources)
            copying = free, a_sources, b_sources, slabs_left >= stages
            each(steps_a_slab, take_step, (sums, a_parts, b_parts, stage, *copying))
            commit_copies()
            free, stage = stage, first if stage == last else int32(stage + stage_bytes)
            slabs_left = int32(slabs_left - 1)
            await_next_slab()
            cuda.syncthreads()  # the next stage is whole, and nobody still reads this one
        each(mmas, multiply_fragments, (sums, a_parts[1], b_parts[1]))

        row, column = corner_of_warp()
        top, left = top + row, left + column
        corner, room = origin + top * steps[0] + left * steps[1], (m - top, n - left)
        way = sums, shared, c, corner, steps
        if aligned and room[0] >= warp_rows and room[1] >= warp_columns and beta == 0:
            # With constants, the usual case compiles to one short run with no branch.
            each(down, store_strip, (*way, (warp_rows, warp_columns), True, alpha, float32(0)))
        else:
            each(down, store_strip, (*way, room, aligned, alpha, beta))

    return multiply
