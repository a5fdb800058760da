"""GPU memory by its address, and two values at a time."""

from typing import Any

from llvmlite import ir
from numba import types

from companion.hardware.cuda import intrinsic


@intrinsic
def global_address(_: Any, array: Any) -> Any:
    """Where an array in global memory starts."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit


@intrinsic
def store2(_: Any, array: Any, index: Any, values: Any) -> Any:
    """array[index : index + 2] = values, at an address that is a multiple of their size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        two = ir.VectorType(data.type.pointee, 2)(ir.Undefined)
        for lane in range(2):
            value = builder.extract_value(args[2], lane)
            two = builder.insert_element(two, value, ir.IntType(32)(lane))
        pointer = builder.bitcast(builder.gep(data, [args[1]]), two.type.as_pointer())
        builder.store(two, pointer, align=2 * array.dtype.bitwidth // 8)

    return types.void(array, types.intp, types.UniTuple(array.dtype, 2)), emit
