"""Choosing a CPU kernel for a product, and how many threads run it."""

from functools import cache
from types import ModuleType
from typing import Any

import numba
import numpy as np

from companion.hardware.cpu import any_view, compiled
from companion.hardware.floats import arithmetic_type, as_bits
from companion.hardware.threads import run_on_threads
from companion.kernels.gemm import cpu_16_bit, cpu_quantised, cpu_tiled, cpu_vector

# Waking a thread takes microseconds, so each must be given about 20 µs of work.
MULTIPLIES_PER_THREAD = {cpu_tiled: 1_000_000, cpu_vector: 250_000}


@cache
def _variant(kernels: ModuleType, b_dtype: np.dtype, threaded: bool) -> Any:
    """The machine code for one type. Calling it directly skips numba's search for a variant."""
    b = any_view(b_dtype, 2)
    scalar = arithmetic_type(b.dtype)
    a = b.copy(dtype=scalar)
    arguments = a, b, a.copy(readonly=False), scalar, scalar
    if threaded:
        return kernels.multiply_threaded.compile((*arguments, numba.intp))
    return kernels.multiply.compile(arguments)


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

    multiply_quantised = staticmethod(cpu_quantised.multiply)

    def empty(self, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def copy(self, source: np.ndarray, target: np.ndarray) -> None:
        np.copyto(target, source)

    def blend(self, source: np.ndarray, target: np.ndarray, alpha: float, beta: float) -> None:
        _blend_variant(target.dtype)(source, target, alpha, beta)

    def multiply(
        self, a: np.ndarray, b: np.ndarray, c: np.ndarray, alpha: float, beta: float
    ) -> None:
        if c.itemsize == 2:
            cpu_16_bit.multiply(self.multiply, a, b, c, alpha, beta)
            return
        (m, n), (row_stride, column_stride) = c.shape, c.strides
        if b.itemsize != c.itemsize:
            b = as_bits(b)
        elif m > 1 and (n == 1 or abs(row_stride) < abs(column_stride)):
            a, b, c, m = b.T, a.T, c.T, n  # vectors run along rows, so compute Cᵀ = Bᵀ·Aᵀ
        kernels = cpu_vector if m == 1 else cpu_tiled
        shares = m * b.size // MULTIPLIES_PER_THREAD[kernels]
        if shares < 2 or not run_on_threads(
            shares, lambda count: _variant(kernels, b.dtype, True)(a, b, c, alpha, beta, count)
        ):
            _variant(kernels, b.dtype, False)(a, b, c, alpha, beta)
