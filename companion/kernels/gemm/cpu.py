"""Choosing a CPU kernel for a product, and how many threads run it."""

from functools import cache
from typing import Any

import numba
import numpy as np

from companion.hardware.cpu import any_view, compiled
from companion.hardware.floats import as_bits
from companion.hardware.threads import team
from companion.kernels.gemm import cpu_tiled, cpu_vector

# Waking a thread takes microseconds, so each must be given about 20 µs of work.
MULTIPLIES_PER_THREAD = {cpu_tiled: 1_000_000, cpu_vector: 250_000}


@cache
def variant(kernel: Any, dtype: np.dtype, b_dtype: np.dtype, *extra_types: Any) -> Any:
    """The machine code for these types. Calling it directly skips numba's search for a variant."""
    scalar = numba.from_dtype(dtype)
    arrays = any_view(dtype, 2), any_view(b_dtype, 2), any_view(dtype, 2, readonly=False)
    return kernel.compile((*arrays, scalar, scalar, *extra_types))


@compiled
def blend(source: np.ndarray, target: np.ndarray, alpha: float, beta: float) -> None:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = alpha * source[i, j] + beta * target[i, j]


@cache
def _blend_variant(dtype: np.dtype) -> Any:
    scalar = numba.from_dtype(dtype)
    return blend.compile((scalar[:, ::1], any_view(dtype, 2, readonly=False), scalar, scalar))


class Cpu:
    """The `Backend` for NumPy arrays."""

    def empty(self, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def copy(self, source: np.ndarray, target: np.ndarray) -> None:
        np.copyto(target, source)

    def blend(self, source: np.ndarray, target: np.ndarray, alpha: float, beta: float) -> None:
        _blend_variant(target.dtype)(source, target, alpha, beta)

    def multiply(
        self, a: np.ndarray, b: np.ndarray, c: np.ndarray, alpha: float, beta: float
    ) -> None:
        (m, depth), n = a.shape, b.shape[1]
        # Vectors run along the rows of C. If its columns suit them better, compute Cᵀ = Bᵀ·Aᵀ.
        if m > 1 and (n == 1 or abs(c.strides[0]) < abs(c.strides[1])) and a.dtype == b.dtype:
            a, b, c = b.T, a.T, c.T
        b = as_bits(b)
        kernels = cpu_vector if len(c) == 1 else cpu_tiled
        shares = m * n * depth // MULTIPLIES_PER_THREAD[kernels]
        if shares > 1:
            with team(shares) as threads:
                if threads > 1:
                    run = variant(kernels.multiply_threaded, c.dtype, b.dtype, numba.intp)
                    return run(a, b, c, alpha, beta, threads)
        return variant(kernels.multiply, c.dtype, b.dtype)(a, b, c, alpha, beta)
