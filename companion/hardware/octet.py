"""Vectors of eight lanes, of any number type, for reductions on the CPU.

Eight is few enough for a short row, and enough to keep up with memory. They add and multiply as
the vectors of `vector.py` do.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from companion.hardware.floats import emit_convert, shaped_like
from companion.hardware.vector import Vector, shuffle

LANES = 8
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _emit_spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return shuffle(builder, first, [0] * LANES)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return Vector(value, LANES)(value), lambda _, builder, __, args: _emit_spread(builder, *args)


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def load_eight(_: Any, address: Any, stride: Any, stored: Any, like: Any) -> Any:
    """Eight values of `stored`'s type, `stride` bytes apart, converted to the type of `like`.

    That is one access if they are side by side. The test vanishes when `stride` is a constant.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, step, lane = args[0], args[1], context.get_data_type(stored)
        eight = ir.VectorType(lane, LANES)
        is_dense = builder.icmp_signed("==", step, _INT64(context.get_abi_sizeof(lane)))
        with builder.if_else(is_dense) as (dense, apart):
            with dense:
                whole = builder.load(builder.inttoptr(start, eight.as_pointer()), align=1)
                dense_block = builder.block
            with apart:
                gathered, apart_block = eight(None), builder.block
                for place in range(LANES):
                    at = builder.add(start, builder.mul(step, _INT64(place)))
                    value = builder.load(builder.inttoptr(at, lane.as_pointer()), align=1)
                    gathered = builder.insert_element(gathered, value, _INT32(place))
        values = builder.phi(eight)
        values.add_incoming(whole, dense_block)
        values.add_incoming(gathered, apart_block)
        return emit_convert(context, builder, values, stored, like.dtype)

    return like(types.intp, types.intp, stored, like), emit


@intrinsic
def store_eight(_: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=1)

    return types.void(types.intp, vector), emit


@intrinsic
def keep_last(_: Any, count: Any, vector: Any, others: Any) -> Any:
    """The last `count` lanes of `vector`, and the rest from `others`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from_end = ir.VectorType(_INT32, LANES)([*range(LANES)][::-1])
        kept = builder.icmp_signed("<", from_end, _emit_spread(builder, args[0]))
        return builder.select(kept, *args[1:])

    return vector(types.int32, vector, vector), emit


@intrinsic
def rotate(_: Any, vector: Any, distance: Any) -> Any:
    """Each lane gets the value of the lane `distance` above it, which must be a constant."""
    if not isinstance(distance, types.IntegerLiteral):
        return None
    picks = [(lane + distance.literal_value) % LANES for lane in range(LANES)]
    return vector(vector, distance), lambda _, builder, __, args: shuffle(builder, args[0], picks)


def _extreme(comparison: str) -> Any:
    def define(_: Any, x: Any, y: Any) -> Any:
        lane = getattr(x, "dtype", x)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = args
            if isinstance(lane, types.Integer):
                compare = builder.icmp_signed if lane.signed else builder.icmp_unsigned
                return builder.select(compare(comparison, a, b), a, b)
            # All ones is a NaN. Setting those bits is cheaper than a second selection.
            bits = shaped_like(a, ir.IntType(lane.bitwidth))
            best = builder.select(builder.fcmp_ordered(comparison, a, b), a, b)
            nan = builder.sext(builder.fcmp_unordered("uno", a, b), bits)
            return builder.bitcast(builder.or_(builder.bitcast(best, bits), nan), a.type)

        return x(x, x), emit

    return intrinsic(define)


maximum, minimum = _extreme(">"), _extreme("<")  # of two vectors or two numbers; a NaN wins
