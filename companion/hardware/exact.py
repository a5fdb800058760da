"""Arithmetic that rounds the same way on every processor."""

from typing import Any

from numba.extending import intrinsic


@intrinsic
def fused_multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z with one rounding. Where that is no instruction, it is a call to the C library."""
    return x(x, x, x), lambda context, builder, signature, args: builder.fma(*args)
