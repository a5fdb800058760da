"""bfloat16, which numba lacks. Kernels see its bits as uint16 and widen them as they load."""

from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
BFLOAT16_BITS = np.dtype(np.uint16)


def bits_type(dtype: np.dtype) -> np.dtype:
    """The type as which a kernel sees values of `dtype`."""
    return BFLOAT16_BITS if dtype == BFLOAT16 else dtype


def as_bits(array: np.ndarray) -> np.ndarray:
    return array.view(bits_type(array.dtype))


def arithmetic_type(stored: Any) -> Any:
    """The numba type in which values stored as `stored` are computed."""
    return types.float32 if stored == types.uint16 else stored


def emit_widen(builder: Any, value: Any) -> Any:
    """LLVM code for `widen`, on a scalar or a vector. A bfloat16 is the top half of a float32."""
    is_vector = isinstance(value.type, ir.VectorType)
    if (value.type.element if is_vector else value.type) != ir.IntType(16):
        return value
    word, single = ir.IntType(32), ir.FloatType()
    if is_vector:
        word, single = (ir.VectorType(lane, value.type.count) for lane in (word, single))
    return builder.bitcast(builder.shl(builder.zext(value, word), word(16)), single)


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """bfloat16 bits as a float32. Any other value is returned as it is."""
    return arithmetic_type(value)(value), lambda _, builder, __, args: emit_widen(builder, *args)
