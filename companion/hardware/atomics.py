"""An atomic operation that numba offers for integers only."""

import threading
from typing import Any

from llvmlite import ir
from numba import types

from companion.hardware.ptx import instruction

_simulator_lock = threading.Lock()


def _simulate_swap(array: Any, index: int, expected: Any, new: Any) -> tuple:
    with _simulator_lock:
        seen = array[index]
        swapped = seen.tobytes() == array.dtype.type(expected).tobytes()
        if swapped:
            array[index] = new
        return seen, swapped


@instruction(_simulate_swap)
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
