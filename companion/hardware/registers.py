"""Vectors at raw addresses, for kernels that are given a job and not arrays.

Their types are named as in `np.float32`, and their lengths are constants. They add and multiply as
the vectors of `vector.py` do.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from companion.hardware.floats import emit_convert
from companion.hardware.vector import Vector, shuffle

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def emit_load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def emit_filled(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT32(0))
    return shuffle(builder, first, [0] * lanes)


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(vector.dtype, lanes), lambda _, builder, __, args: emit_filled(
        builder, args[0], vector.lanes
    )


@intrinsic(prefer_literal=True)
def load_at(_: Any, address: Any, stored: Any, lanes: Any) -> Any:
    """That many values of the type `stored`, side by side."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(stored.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(builder, args[0], context.get_value_type(vector))

    return vector(types.intp, stored, lanes), emit


@intrinsic
def store_at(_: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=1)

    return types.void(types.intp, vector), emit


@intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    """Each lane as float32. As in `floats.py`, 16-bit integers are the bits of 16-bit floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_convert(context, builder, args[0], vector.dtype, types.float32)

    return Vector(types.float32, vector.lanes)(vector), emit


@intrinsic(prefer_literal=True)
def gather_at(_: Any, address: Any, step: Any, last: Any, stored: Any, lanes: Any) -> Any:
    """Values that lie `step` bytes apart. Lanes past `last` repeat it, and so read nothing new."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(stored.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = context.get_constant_null(vector)
        for lane in map(_INT64, range(vector.lanes)):
            taken = builder.select(builder.icmp_signed("<", lane, args[2]), lane, args[2])
            at = builder.add(args[0], builder.mul(taken, args[1]))
            values = builder.insert_element(
                values, emit_load(builder, at, values.type.element), lane
            )
        return values

    return vector(types.intp, types.intp, types.intp, stored, lanes), emit


def emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def allocate(_: Any, size: Any) -> Any:
    """The address of that many bytes, for scratch too large for the stack. `release` frees it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(emit_call(builder, "malloc", cgutils.voidptr_t, *args), _INT64)

    return types.intp(types.intp), emit


@intrinsic
def release(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_call(builder, "free", ir.VoidType(), builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(types.intp), emit
