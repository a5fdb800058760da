"""What the Eigen library does underneath upstream's expressions, as we read its 2017 source.

The product itself is our tuned one. Only the temporaries, and the passes over C, are Eigen's.
"""

from companion.kernels.arguments import Array
from companion.kernels.gemm.backend import Backend


def leading_dimension(c: Array) -> int | None:
    """ldc: the values from one row's start to the next. None if a row itself has gaps."""
    (m, n), (row_stride, column_stride) = c.shape, c.strides
    if n > 1 and column_stride != c.itemsize:
        return None
    ldc, remainder = divmod(row_stride, c.itemsize)
    return n if m == 1 else None if remainder else ldc


class Dense:
    """C as one unbroken block of M×N values."""

    def __init__(self, device: Backend, c: Array) -> None:
        self.device, self.c = device, c

    def assign(self, a: Array, b: Array) -> None:
        self.device.multiply(a, b, self.c, 1, 0)

    def add(self, a: Array, b: Array) -> None:
        self.blend(1, a, b, 1)

    def blend(self, alpha: float, a: Array, b: Array, beta: float) -> None:
        # A product that is part of a sum is always computed into a temporary first.
        self.device.blend(self.temporary_product(a, b), self.c, alpha, beta)

    def temporary_product(self, a: Array, b: Array) -> Array:
        product = self.device.empty(self.c.shape, self.c.dtype)
        self.device.multiply(a, b, product, 1, 0)
        return product


class Slice(Dense):
    """C as the first N columns of a block of M×ldc values."""

    def assign(self, a: Array, b: Array) -> None:
        # A product can be written in place only into unbroken memory.
        if leading_dimension(self.c) == self.c.shape[1]:
            super().assign(a, b)
        else:
            self.device.copy(self.temporary_product(a, b), self.c)
