"""A vector of floats for CPU kernels, in portable LLVM code.

A vector is several hardware registers wide, so that six of them fill three quarters of the
register file. `load` and `store` check no bounds, and need unit stride along the last axis.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from companion.hardware.cpu import compiled
from companion.hardware.floats import arithmetic_type, emit_from_bfloat16

CACHE_LINE_BYTES = 64
_features = numba.config.CPU_FEATURES
FEATURES = frozenset((get_host_cpu_features() if _features is None else _features).split(","))
# Four of AVX-512's 32 registers; otherwise two of AVX2's 16, or four of NEON's 32.
VECTOR_BYTES = 256 if "+avx512f" in FEATURES else 64
REGISTER_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


def _vector_for(stored: Any) -> Vector:
    dtype = arithmetic_type(stored)
    return Vector(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of a vector at array[position], for arguments (array, position, ...)."""
    array_type, position_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    indices = cgutils.unpack_tuple(builder, args[1])
    position = [
        context.cast(builder, index, index_type, types.intp)
        for index, index_type in zip(indices, position_type, strict=True)
    ]
    item = cgutils.get_item_pointer(context, builder, array_type, array, position)
    stored = ir.VectorType(
        context.get_data_type(array_type.dtype), _vector_for(array_type.dtype).lanes
    )
    return builder.bitcast(item, stored.as_pointer())


def shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(picks))(picks))


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's values one vector holds: a compile-time constant."""
    count = _vector_for(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """A vector of zeros, of the type that `load(array, ...)` gives."""
    vector = _vector_for(array.dtype)
    return vector(array), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    vector = _vector_for(value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(context.get_constant_null(vector), args[0], _INT32(0))
        return shuffle(builder, first, [0] * vector.lanes)

    return vector(value), emit


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The vector that starts at `array[position]`, widened if the array holds bfloat16 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = builder.load(_pointer(context, builder, signature, args), align=1)
        return emit_from_bfloat16(builder, stored)

    return _vector_for(array.dtype)(array, position), emit


@intrinsic
def gather(_: Any, array: Any, position: Any) -> Any:
    """As `load`, for any stride along the last axis: one access for each lane."""
    vector = _vector_for(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pointer(context, builder, signature, args)
        strides = context.make_array(array)(context, builder, args[0]).strides
        stride = builder.extract_value(strides, array.ndim - 1)
        stored = start.type.pointee(None)
        for lane in range(vector.lanes):
            offset = builder.mul(stride, stride.type(lane))
            item = cgutils.pointer_add(builder, start, offset, stored.type.element.as_pointer())
            stored = builder.insert_element(stored, builder.load(item, align=1), _INT32(lane))
        return emit_from_bfloat16(builder, stored)

    return vector(array, position), emit


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write a vector, starting at `array[position]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=1)

    return types.void(array, position, _vector_for(array.dtype)), emit


def _square_side(stored: Any) -> int:
    return REGISTER_BYTES * 8 // arithmetic_type(stored).bitwidth


@intrinsic
def square_side(_: Any, array: Any) -> Any:
    """How many of the array's values one register holds, once widened. It divides `lanes`."""
    side = _square_side(array.dtype)
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, side)


@intrinsic
def copy_square(_: Any, array: Any, position: Any, target: Any, at: Any, step: Any) -> Any:
    """The square at `array[position]`, whose columns are dense, into rows `step` apart in `target`.

    Each round of shuffles interleaves two halves of the registers. That beats a load a value.
    """
    side = _square_side(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        strides = context.make_array(array)(context, builder, args[0]).strides
        stride = builder.extract_value(strides, 1)
        start = _pointer(context, builder, signature, args)
        column = ir.VectorType(start.type.pointee.element, side).as_pointer()
        offsets = (builder.mul(stride, stride.type(j)) for j in range(side))
        places = (cgutils.pointer_add(builder, start, offset, column) for offset in offsets)
        loads = (builder.load(place, align=1) for place in places)
        vectors, half = [emit_from_bfloat16(builder, each) for each in loads], side // 2
        picks = [
            ir.VectorType(_INT32, side)([first + j // 2 + j % 2 * side for j in range(side)])
            for first in (0, half)
        ]
        for _ in range(side.bit_length() - 1):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(a, b, each) for a, b in pairs for each in picks]
        data = context.make_array(target)(context, builder, args[2]).data
        for i, row in enumerate(vectors):
            item = builder.gep(data, [builder.add(args[3], builder.mul(args[4], args[4].type(i)))])
            builder.store(row, builder.bitcast(item, row.type.as_pointer()), align=1)

    return types.void(array, position, target, types.intp, types.intp), emit


def emit_prefetch(builder: Any, line: Any, level: int) -> None:
    hints = _INT32(0), _INT32(4 - level), _INT32(1)  # for reading, into that cache, as data
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *hints)


def _prefetcher(size: int, level: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_pointer(context, builder, signature, args), cgutils.voidptr_t)
        for offset in range(0, size, CACHE_LINE_BYTES):
            emit_prefetch(builder, builder.gep(start, [_INT32(offset)]), level)

    return emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring the vector at `array[position]` into cache. Harmless out of bounds."""
    return types.void(array, position), _prefetcher(
        _vector_for(array.dtype).lanes * array.dtype.bitwidth // 8, level=1
    )


@intrinsic
def prefetch_line(_: Any, array: Any, position: Any) -> Any:
    """As `prefetch`, for one cache line. It stops at L2, which can wait for more lines at once."""
    return types.void(array, position), _prefetcher(CACHE_LINE_BYTES, level=2)


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z in each lane: one instruction, where the processor has it."""
    name = f"llvm.fmuladd.v{x.lanes}f{x.dtype.bitwidth}"
    return x(x, x, x), lambda _, builder, __, args: _call(builder, name, args[0].type, *args)


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes, by repeated halving."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, half = args[0], vector.lanes
        while half := half // 2:
            low, high = (shuffle(builder, partial, [*range(i, i + half)]) for i in (0, half))
            partial = builder.fadd(low, high)
        return builder.extract_element(partial, _INT32(0))

    return vector.dtype(vector), emit


def _define_operator(python_operator: Any, name: str) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        instruction = getattr(ir.IRBuilder, "f" * isinstance(x.dtype, types.Float) + name)
        return x(x, x), lambda _, builder, __, args: instruction(builder, *args)

    def on_vectors(x: Any, y: Any) -> Any:
        return apply(x, y)

    on_vectors.__qualname__ += python_operator.__name__  # a linker symbol of its own

    @overload(python_operator, strict=False)
    def choose(x: Any, y: Any) -> Any:
        return on_vectors if isinstance(x, Vector) and x == y else None


_define_operator(operator.add, "add")
_define_operator(operator.mul, "mul")


@compiled
def aligned_empty(size: int, like: np.ndarray) -> np.ndarray:
    """`size` values of `like`'s type, starting on a cache line so that no load straddles two."""
    raw = np.empty(size + CACHE_LINE_BYTES, like.dtype)
    skip = -np.intp(raw.ctypes.data) % CACHE_LINE_BYTES // raw.itemsize
    return raw[skip : skip + size]
