"""Definitions of intrinsics that the CPU and the GPU each register for themselves."""

from typing import Any

from llvmlite import ir
from numba import types


def define_values_at(_: Any, address: Any, like: Any) -> Any:
    """Values of that type, or that number's, from an address on. No index is checked or wrapped."""
    pointer = types.CPointer(getattr(like, "dtype", like))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.intp, like), emit


def define_each(typing: Any, count: Any, step: Any, args: Any) -> Any:
    """`tuple(step(i, *args) for i in range(count))`, written out in full, as by `#pragma unroll`.

    An array or a tuple lives in registers only if the compiler knows every index into it.
    """
    if not hasattr(count, "literal_value"):
        return None
    step_signature = typing.resolve_function_type(step, (types.intp, *args), {})
    results = types.UniTuple(step_signature.return_type, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call = context.get_function(step, step_signature)
        given = [builder.extract_value(values[2], place) for place in range(len(args))]
        found = [call(builder, [ir.IntType(64)(i), *given]) for i in range(len(results))]
        return context.make_tuple(builder, results, found)

    return results(count, step, args), emit
