"""Atomic operations on the GPU that numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types

from companion.hardware.cuda import compute_capability, intrinsic


@intrinsic
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Store `new` if array[index] holds `expected`. Gives what it held, and whether it was stored.

    It compares bits. Comparing values would never match a NaN, and a retry loop would never end.
    """
    dtype, word = array.dtype, ir.IntType(array.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), word.as_pointer())
        old, value = (builder.bitcast(arg, word) for arg in args[2:])
        seen = builder.extract_value(
            builder.cmpxchg(pointer, old, value, "monotonic", "monotonic"), 0
        )
        pair = builder.bitcast(seen, args[2].type), builder.icmp_unsigned("==", seen, old)
        return context.make_tuple(builder, signature.return_type, pair)

    return types.Tuple([dtype, types.boolean])(array, types.intp, dtype, dtype), emit


@intrinsic
def atomic_add4(_: Any, array: Any, index: Any, values: Any) -> Any:
    """array[index : index + 4] += values, for float32 in global memory, aligned as for `load4`.

    From compute capability 9.0 that is one instruction; before it, four.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.ptrtoint(builder.gep(data, [args[1]]), ir.IntType(64))
        operands = [address, *(builder.extract_value(args[2], lane) for lane in range(4))]
        text = "red.global.add.v4.f32 [$0], {$1, $2, $3, $4};"
        if compute_capability() < (9, 0):
            text = "".join(f"red.global.add.f32 [$0+{4 * i}], ${i + 1};" for i in range(4))
        function = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.asm(function, text, "l,f,f,f,f", operands, True)

    return types.void(array, types.intp, types.UniTuple(types.float32, 4)), emit
