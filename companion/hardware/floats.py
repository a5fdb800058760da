"""16-bit floats, which numba lacks on the CPU. Kernels see their bits, and convert as they go.

The integer type names the format: uint16 is bfloat16, and int16 is float16. Conversions are plain
integer code, which any CPU or GPU can run, unless the CPU has F16C's instructions for float16.
"""

from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cpu import CPUContext
from numba.extending import intrinsic

BFLOAT16, FLOAT16 = np.dtype(ml_dtypes.bfloat16), np.dtype(np.float16)
BITS_TYPES = {BFLOAT16: np.dtype(np.uint16), FLOAT16: np.dtype(np.int16)}

_BYTE, _HALF, _WORD, _SINGLE = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # from float16's exponent bias to float32's
_SMALLEST_NORMAL = 113 << 23  # of float16, as a float32


def bits_type(dtype: np.dtype) -> np.dtype:
    """The type as which a kernel sees values of `dtype`."""
    return BITS_TYPES.get(dtype, dtype)


def as_bits(array: np.ndarray) -> np.ndarray:
    return array.view(bits_type(array.dtype))


def arithmetic_type(stored: Any) -> Any:
    """The numba type in which values stored as `stored` are computed."""
    if stored in (types.uint16, types.int16):
        return types.float32
    return types.int64 if isinstance(stored, types.Integer) else stored


def shaped_like(value: Any, lane: Any) -> Any:
    """`lane`, or a vector of it if `value` is a vector."""
    return ir.VectorType(lane, value.type.count) if isinstance(value.type, ir.VectorType) else lane


def emit_from_bfloat16(builder: Any, value: Any) -> Any:
    """On a scalar or a vector; any other type passes through. It is the top half of a float32."""
    if value.type != shaped_like(value, _HALF):
        return value
    word, single = shaped_like(value, _WORD), shaped_like(value, _SINGLE)
    return builder.bitcast(builder.shl(builder.zext(value, word), word(16)), single)


def _emit_from_float16(b: Any, value: Any) -> Any:
    word, single = shaped_like(value, _WORD), shaped_like(value, _SINGLE)
    bits = b.zext(value, word)
    size = b.and_(bits, word(0x7FFF))
    shifted = b.shl(size, word(13))
    tiny = b.bitcast(b.fmul(b.sitofp(size, single), single(2.0**-24)), word)
    result = b.select(b.icmp_unsigned("<", size, word(0x400)), tiny, b.add(shifted, word(_REBIAS)))
    is_special = b.icmp_unsigned(">=", size, word(0x7C00))
    result = b.select(is_special, b.or_(shifted, word(_INFINITY)), result)
    return b.bitcast(b.or_(result, b.shl(b.xor(bits, size), word(16))), single)


def _emit_from_float16_with_f16c(b: Any, bits: Any) -> Any:
    halves = b.bitcast(bits, shaped_like(bits, ir.HalfType()))
    return b.fpext(halves, shaped_like(bits, _SINGLE))


def _emit_rounded_shift(b: Any, bits: Any, places: int) -> Any:
    """bits >> places, to nearest, with ties to even."""
    odd = b.and_(b.lshr(bits, _WORD(places)), _WORD(1))
    return b.lshr(b.add(bits, b.add(odd, _WORD((1 << places - 1) - 1))), _WORD(places))


def _emit_to_bfloat16(b: Any, value: Any) -> Any:
    rounded = _emit_rounded_shift(b, b.bitcast(value, _WORD), 16)
    return b.trunc(b.select(b.fcmp_unordered("uno", value, value), _WORD(0x7FC0), rounded), _HALF)


def _emit_to_float16(b: Any, value: Any) -> Any:
    bits = b.bitcast(value, _WORD)
    size = b.and_(bits, _WORD(0x7FFFFFFF))
    normal = _emit_rounded_shift(b, b.sub(size, _WORD(_REBIAS)), 13)
    # Beside 0.5, a float32's last place is 2⁻²⁴, so this addition does a subnormal's rounding.
    beside_half = b.bitcast(b.fadd(b.bitcast(size, _SINGLE), _SINGLE(0.5)), _WORD)
    tiny = b.sub(beside_half, _WORD(126 << 23))
    result = b.select(b.icmp_unsigned("<", size, _WORD(_SMALLEST_NORMAL)), tiny, normal)
    result = b.select(b.icmp_unsigned(">", result, _WORD(0x7C00)), _WORD(0x7C00), result)
    result = b.select(b.icmp_unsigned(">", size, _WORD(_INFINITY)), _WORD(0x7E00), result)
    return b.trunc(b.or_(result, b.lshr(b.xor(bits, size), _WORD(16))), _HALF)


def _float16_converters(context: Any) -> tuple[Any, Any]:
    """To float32 and back. Without F16C, LLVM would call a library function that numba lacks."""
    if isinstance(context, CPUContext) and "+f16c" in context.codegen().magic_tuple()[2]:
        return (
            _emit_from_float16_with_f16c,
            lambda b, value: b.bitcast(b.fptrunc(value, ir.HalfType()), _HALF),
        )
    return _emit_from_float16, _emit_to_float16


def emit_convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Between float32 and a 16-bit integer type, the integers are bits. Otherwise it is a cast.

    A vector can be widened, but not narrowed.
    """
    from_float16, to_float16 = _float16_converters(context)
    formats = {
        (types.uint16, types.float32): emit_from_bfloat16,
        (types.int16, types.float32): from_float16,
        (types.float32, types.uint16): _emit_to_bfloat16,
        (types.float32, types.int16): to_float16,
    }
    if (source, target) in formats:
        return formats[source, target](builder, value)
    if source == types.boolean:  # any byte but 0 is true, and counts as 1
        is_true = builder.icmp_unsigned("!=", value, value.type(None))
        value, source = builder.zext(is_true, shaped_like(value, _BYTE)), types.uint8
    if source == target or not isinstance(value.type, ir.VectorType):
        return context.cast(builder, value, source, target)
    to_float, from_signed = isinstance(target, types.Float), source.signed
    casts = [builder.zext, builder.sext], [builder.uitofp, builder.sitofp]
    return casts[to_float][from_signed](value, shaped_like(value, context.get_value_type(target)))


def _converter(source: Any, target: Any) -> Any:
    return lambda context, builder, _, args: emit_convert(context, builder, args[0], source, target)


def define_widen(_: Any, value: Any) -> Any:
    """A stored value in its arithmetic type: float32 for 16-bit floats, int64 for integers."""
    wide = arithmetic_type(value)
    return wide(value), _converter(value, wide)


def define_narrow(_: Any, value: Any, array: Any) -> Any:
    """`value` as `array` stores it: floats round to nearest even, and integers wrap."""
    stored, wide = array.dtype, arithmetic_type(array.dtype)
    return stored(wide, array), _converter(wide, stored)


def define_convert(_: Any, value: Any, like: Any) -> Any:
    """`value` in the type of `like`, a number or an array. For kernels that take int16 too."""
    target = getattr(like, "dtype", like)
    return target(value, like), _converter(value, target)


widen, narrow, convert = map(intrinsic, (define_widen, define_narrow, define_convert))
