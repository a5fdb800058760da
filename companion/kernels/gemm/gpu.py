"""Preparing a product's operands for the GPU kernels, and launching them."""

import math
from functools import partial

import numpy as np

from companion.hardware.cuda import compute_capability
from companion.hardware.device import DeviceView
from companion.hardware.queue import Queue
from companion.kernels.gemm import gpu_mma, gpu_passes, gpu_quantised, gpu_small, gpu_tiled
from companion.kernels.gemm.gpu_mma import Tiling
from companion.kernels.gemm.gpu_mma_slabs import CHUNK, CHUNK_BYTES

# Below either limit, 128×128 tiles leave most of the GPU, or most of each tile, idle.
FEWEST_LARGE_TILES = 24
SHORTEST_SIDE = 17
FEWEST_TILES_PER_SM = 0.7  # with fewer, the work is cut finer
LAYERED_BLOCKS_PER_SM, SHALLOWEST_LAYER = 2, 256  # when `gpu_tiled` shares out K

# For tensor cores. A larger tile loads less for each multiply-add, so a product takes the first
# that fits in shared memory and leaves few multiprocessors idle, or else the last.
TILINGS = (
    Tiling(rows=128, columns=256, depth=64, warp_rows=64, warp_columns=64, stages=3),
    Tiling(rows=128, columns=128, depth=64, warp_rows=64, warp_columns=64, stages=3),
    Tiling(rows=128, columns=64, depth=64, warp_rows=64, warp_columns=32, stages=4),
    Tiling(rows=64, columns=64, depth=64, warp_rows=32, warp_columns=32, stages=4),
)
# What a block may have, by compute capability. Other GPUs with tensor cores allow at least 99.
SHARED_KIB = {(8, 0): 163, (9, 0): 227, (10, 0): 227}


def _count(length: int, part: int) -> int:
    """How many parts cover that length."""
    return -(-length // part)


def _blocks_for_pass(matrix: DeviceView) -> int:
    rows, columns = matrix.shape
    return rows * _count(columns, gpu_passes.THREADS * gpu_passes.PER_THREAD)


def tiling_for(values: int, sms: int, capability: tuple[int, int]) -> Tiling:
    """For a C with that many values."""
    for tiling in TILINGS:
        fits = tiling.shared_bytes <= SHARED_KIB.get(capability, 99) * 1024
        if fits and values >= FEWEST_TILES_PER_SM * sms * tiling.rows * tiling.columns:
            return tiling
    return TILINGS[-1]


def layers_for(tiles: int, depth: int, sms: int) -> int:
    """How many blocks of `gpu_tiled` share the K of one tile."""
    if tiles >= FEWEST_TILES_PER_SM * sms:
        return 1
    return max(1, min(LAYERED_BLOCKS_PER_SM * sms // tiles, depth // SHALLOWEST_LAYER))


def _has_aligned_rows(matrix: DeviceView) -> bool:
    """Whether each is dense, and starts where `cp.async` can read."""
    pitch = matrix.strides[0] if matrix.shape[0] > 1 else 0
    return matrix.steps[1] == 1 and matrix.address % CHUNK_BYTES == pitch % CHUNK_BYTES == 0


class Gpu:
    """The `Backend` for CUDA arrays."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.multiply_quantised = partial(gpu_quantised.multiply, queue)

    def empty(self, shape: tuple[int, int], dtype: np.dtype) -> DeviceView:
        return self.queue.empty(shape, dtype)

    def copy(self, source: DeviceView, target: DeviceView) -> None:
        self.queue.launch(
            gpu_passes.copy, _blocks_for_pass(target), gpu_passes.THREADS,
            *source.flat(), source.steps, *target.flat(), target.steps, target.shape[1],
        )  # fmt: skip

    def blend(self, source: DeviceView, target: DeviceView, alpha: float, beta: float) -> None:
        scalar = target.dtype.type
        self.queue.launch(
            gpu_passes.blend, _blocks_for_pass(target), gpu_passes.THREADS,
            source.flat()[0], *target.flat(), target.steps, target.shape[1],
            scalar(alpha), scalar(beta),
        )  # fmt: skip

    def multiply(
        self, a: DeviceView, b: DeviceView, c: DeviceView, alpha: float, beta: float
    ) -> None:
        if c.itemsize == 2:
            self.multiply_16_bit(a, b, c, alpha, beta)
            return
        if abs(c.strides[0]) < abs(c.strides[1]):  # stores run along rows: compute Cᵀ = Bᵀ·Aᵀ
            a, b, c = b.T, a.T, c.T
        blocks = math.prod(_count(side, gpu_tiled.BLOCK) for side in c.shape)
        if blocks < FEWEST_LARGE_TILES or min(c.shape) < SHORTEST_SIDE:
            self._multiply_small(a, b, c, alpha, beta)
        else:
            self._multiply_tiled(a, b, c, alpha, beta)

    def multiply_16_bit(
        self, a: DeviceView, b: DeviceView, c: DeviceView, alpha: float = 1, beta: float = 0
    ) -> None:
        """On tensor cores, for a 16-bit B. C is not empty, and overlaps neither operand.

        A and C each have B's type, or float32. A float32 A is first rounded to B's type.
        """
        if (capability := compute_capability()) < (8, 0):
            self._multiply_widened(a, b, c, alpha, beta)
            return
        dtype = b.dtype
        if abs(c.strides[0]) < abs(c.strides[1]):
            a, b, c = b.T, a.T, c.T
        (m, n), depth = c.shape, a.shape[1]
        (a, a_along_k), (b_t, b_along_k) = self._in_chunks(a, dtype), self._in_chunks(b.T, dtype)
        tiling = tiling_for(c.size, self.queue.sm_count, capability)
        self.queue.launch(
            gpu_mma.multiply_kernel(tiling, dtype.name, c.dtype.name, a_along_k, b_along_k),
            _count(m, tiling.rows) * _count(n, tiling.columns), tiling.threads,
            *a.flat(), a.steps, *b_t.flat(), b_t.steps, depth,
            *c.flat(), c.steps, c.shape, c.runs_in_fours(1), np.float32(alpha), np.float32(beta),
            shared_bytes=tiling.shared_bytes,
        )  # fmt: skip

    def _in_chunks(self, operand: DeviceView, dtype: np.dtype) -> tuple[DeviceView, bool]:
        """A or Bᵀ in a form that `gpu_mma` reads, and whether its neighbours lie along K."""
        rows, depth = operand.shape
        if operand.dtype == dtype:
            if _has_aligned_rows(operand):
                return operand, True
            if _has_aligned_rows(operand.T) and rows % CHUNK == 0:
                return operand, False
        return self._pack(operand, (rows, _count(depth, CHUNK) * CHUNK), dtype), True

    def _multiply_widened(
        self, a: DeviceView, b: DeviceView, c: DeviceView, alpha: float, beta: float
    ) -> None:
        """For an older GPU. The float32 kernels widen A and B as they read them."""
        sums = self.queue.empty(c.shape, np.dtype(np.float32))
        if beta != 0:
            self.copy(c, sums)
        self.multiply(a, b, sums, alpha, beta)
        self.copy(sums, c)

    def _multiply_small(
        self, a: DeviceView, b: DeviceView, c: DeviceView, alpha: float, beta: float
    ) -> None:
        (m, n), scalar = c.shape, c.dtype.type
        self.queue.launch(
            gpu_small.multiply,
            _count(m, gpu_small.ROWS) * _count(n, gpu_small.COLUMNS), gpu_small.THREADS,
            *a.flat(), a.steps, *b.flat(), b.steps, b.shape[0],
            *c.flat(), c.steps, c.shape, scalar(alpha), scalar(beta),
            shared_bytes=gpu_small.SHARED_VALUES * c.itemsize,
        )  # fmt: skip

    def _multiply_tiled(
        self, a: DeviceView, b: DeviceView, c: DeviceView, alpha: float, beta: float
    ) -> None:
        (m, n), scalar = c.shape, c.dtype.type
        a_t, b = self._packed(a.T, c.dtype), self._packed(b, c.dtype)
        tiles = _count(m, gpu_tiled.BLOCK) * _count(n, gpu_tiled.BLOCK)
        depth, slab_depth = b.shape[0], gpu_tiled.slab_depth(c.itemsize)
        layers = layers_for(tiles, depth, self.queue.sm_count)
        share = _count(depth, layers * slab_depth) * slab_depth

        def multiply_into(target: DeviceView, alpha: float, beta: float) -> None:
            self.queue.launch(
                gpu_tiled.multiply_kernel(c.itemsize), (tiles, layers), gpu_tiled.THREADS,
                a_t.flat()[0], a_t.steps[0], b.flat()[0], b.steps[0], depth, share, *target.flat(),
                target.steps, c.shape, target.runs_in_fours(1), scalar(alpha), scalar(beta),
                shared_bytes=gpu_tiled.SHARED_BYTES,
            )  # fmt: skip

        if layers == 1:
            multiply_into(c, alpha, beta)
            return
        sums = self.empty((layers * m, n), c.dtype)
        multiply_into(sums, 1, 0)
        self.queue.launch(
            gpu_passes.add_layers, _blocks_for_pass(c), gpu_passes.THREADS,
            sums.flat()[0], layers, *c.flat(), c.steps, c.shape, scalar(alpha), scalar(beta),
        )  # fmt: skip

    def _packed(self, operand: DeviceView, dtype: np.dtype) -> DeviceView:
        """An operand with one row for each k, in the form that `gpu_tiled` reads."""
        depth, columns = operand.shape
        slab_depth = gpu_tiled.slab_depth(dtype.itemsize)
        shape = _count(depth, slab_depth) * slab_depth, _count(columns, 4) * 4
        if (
            (operand.shape, operand.dtype) == (shape, dtype)
            and operand.runs_in_fours(1)
            and operand.steps[0] >= 0
        ):
            return operand
        return self._pack(operand, shape, dtype)

    def _pack(self, operand: DeviceView, shape: tuple[int, int], dtype: np.dtype) -> DeviceView:
        packed = self.empty(shape, dtype)
        if packed.size:
            blocks = _count(shape[0], gpu_passes.SIDE) * _count(shape[1], gpu_passes.SIDE)
            self.queue.launch(
                gpu_passes.pack, blocks, gpu_passes.THREADS,
                *operand.flat(), operand.steps, operand.shape, packed.flat()[0], *shape,
            )  # fmt: skip
        return packed
