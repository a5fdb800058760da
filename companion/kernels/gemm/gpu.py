"""Preparing a product's operands for the GPU kernels, and launching them."""

import math
from functools import partial

import numpy as np

from companion.hardware.device import DeviceView
from companion.hardware.queue import Queue
from companion.kernels.gemm import gpu_passes, gpu_quantised, gpu_small, gpu_tiled

# Below either limit, 128×128 tiles leave most of the GPU, or most of each tile, idle.
FEWEST_LARGE_TILES = 24
SHORTEST_SIDE = 17


def _count(length: int, part: int) -> int:
    """How many parts cover that length."""
    return -(-length // part)


def _blocks_for_pass(matrix: DeviceView) -> int:
    rows, columns = matrix.shape
    return rows * _count(columns, gpu_passes.THREADS * gpu_passes.PER_THREAD)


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
        if abs(c.strides[0]) < abs(c.strides[1]):  # stores run along rows: compute Cᵀ = Bᵀ·Aᵀ
            a, b, c = b.T, a.T, c.T
        blocks = math.prod(_count(side, gpu_tiled.BLOCK) for side in c.shape)
        if blocks < FEWEST_LARGE_TILES or min(c.shape) < SHORTEST_SIDE:
            self._multiply_small(a, b, c, alpha, beta)
        else:
            self._multiply_tiled(a, b, c, alpha, beta)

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
        self.queue.launch(
            gpu_tiled.multiply_kernel(c.itemsize),
            _count(m, gpu_tiled.BLOCK) * _count(n, gpu_tiled.BLOCK), gpu_tiled.THREADS,
            a_t.flat()[0], a_t.steps[0], b.flat()[0], b.steps[0], b.shape[0],
            *c.flat(), c.steps, c.shape, c.runs_in_fours(1), scalar(alpha), scalar(beta),
            shared_bytes=gpu_tiled.SHARED_BYTES,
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
        packed = self.empty(shape, dtype)
        if depth:
            blocks = _count(shape[0], gpu_passes.SIDE) * _count(shape[1], gpu_passes.SIDE)
            self.queue.launch(
                gpu_passes.pack, blocks, gpu_passes.THREADS,
                *operand.flat(), operand.steps, operand.shape, packed.flat()[0], *shape,
            )  # fmt: skip
        return packed
