"""GPU instructions that numba does not offer, each with a stand-in for the simulator.

An access of four values needs an address that is a multiple of their size, or of 16 bytes.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from companion.hardware import simulator
from companion.hardware.cuda import SIMULATED, compute_capability, cuda, device_function, intrinsic
from companion.hardware.floats import BITS_TYPES, define_convert, define_narrow, define_widen
from companion.hardware.intrinsics import define_each, define_values_at
from companion.hardware.limits import ALL_LANES

ALIGNMENT = 16
_ANY_MEMORY: Any = ctypes.c_byte * 2**40
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def instruction(stand_in: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    return lambda define: stand_in if SIMULATED else intrinsic(define)


def _four_at(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    is_pointer = isinstance(array_type, types.CPointer)
    data = array if is_pointer else context.make_array(array_type)(context, builder, array).data
    four = ir.VectorType(data.type.pointee, 4)
    return builder.bitcast(builder.gep(data, [index]), four.as_pointer())


def _alignment(array_type: Any) -> int:
    return min(ALIGNMENT, 4 * as_dtype(array_type.dtype).itemsize)


def _asm(builder: Any, text: str, *addresses: Any) -> None:
    values = [builder.ptrtoint(address, _INT64) for address in addresses]
    signature = ir.FunctionType(ir.VoidType(), [_INT64] * len(values))
    builder.asm(signature, text, ",".join(["l"] * len(values) + ["~{memory}"]), values, True)


def _has_async_copy() -> bool:
    return compute_capability() >= (8, 0)


def _simulate_load4(array: Any, index: int) -> tuple:
    start = array.ctypes.data if isinstance(array, np.ndarray) and array.nbytes >= 2**40 else 0
    if index < 0 or (start + index * array.itemsize) % min(ALIGNMENT, 4 * array.itemsize):
        raise IndexError(f"a 16-byte access at index {index} would fault on a GPU")
    return tuple(array[index + lane] for lane in range(4))


def _simulate_store4(array: Any, index: int, values: tuple) -> None:
    _simulate_load4(array, index)
    for lane, value in enumerate(values):
        array[index + lane] = value


def _simulate_copy4(target: Any, target_index: int, source: Any, source_index: int) -> None:
    _simulate_store4(target, target_index, _simulate_load4(source, source_index))


def _simulate_each(count: int, step: Callable[..., Any], args: tuple) -> tuple:
    return tuple(step(i, *args) for i in range(count))


def _simulate_values_at(address: int, like: Any) -> np.ndarray:
    return np.frombuffer(_ANY_MEMORY.from_address(int(address)), like.dtype)


def _format_of(dtype: np.dtype) -> np.dtype:
    return next((named for named, bits in BITS_TYPES.items() if bits == dtype), dtype)


def _simulate_widen(value: Any) -> Any:
    if value.itemsize == 2:
        return np.float32(value.view(_format_of(value.dtype)))
    return value if value.dtype.kind == "f" else np.int64(value)


def _simulate_narrow(value: Any, array: Any) -> Any:
    return np.asarray(value).astype(_format_of(array.dtype)).view(array.dtype)[()]


def _simulate_convert(value: Any, like: Any) -> Any:
    if like.dtype == np.float32 and value.itemsize == 2:
        return _simulate_widen(value)
    if value.dtype == np.float32 and like.dtype.itemsize == 2:
        return _simulate_narrow(value, like)
    return value.astype(like.dtype)


def _define_load4(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 4], as a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = builder.load(_four_at(context, builder, array, *args), align=_alignment(array))
        lanes = [builder.extract_element(four, _INT32(lane)) for lane in range(4)]
        values = [context.data_model_manager[array.dtype].from_data(builder, x) for x in lanes]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(array.dtype, 4)(array, types.intp), emit


load4 = instruction(_simulate_load4)(_define_load4)


@instruction(_simulate_load4)
def stream4(typing: Any, array: Any, index: Any) -> Any:
    """`load4` from global memory. For float32, it tells the caches that this is the last read."""
    signature, emit_plain = _define_load4(typing, array, index)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.ptrtoint(_four_at(context, builder, array, *args), _INT64)
        kind = ir.FunctionType(ir.LiteralStructType([ir.FloatType()] * 4), [_INT64])
        text = "ld.global.cs.v4.f32 {$0, $1, $2, $3}, [$4];"
        four = builder.asm(kind, text, "=f,=f,=f,=f,l", [address], False)
        values = [builder.extract_value(four, lane) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return signature, emit if array.dtype == types.float32 else emit_plain


@instruction(_simulate_store4)
def store4(_: Any, array: Any, index: Any, values: Any) -> Any:
    """array[index : index + 4] = values."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _four_at(context, builder, array, *args[:2])
        four = pointer.type.pointee(ir.Undefined)
        for lane in range(4):
            value = builder.extract_value(args[2], lane)
            stored = context.get_value_as_data(builder, array.dtype, value)
            four = builder.insert_element(four, stored, _INT32(lane))
        builder.store(four, pointer, align=_alignment(array))

    return types.void(array, types.intp, types.UniTuple(array.dtype, 4)), emit


@instruction(_simulate_copy4)
def start_copy4(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Start to copy four values from global to shared memory, using no registers.

    A GPU older than compute capability 8.0 copies them at once instead.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to = _four_at(context, builder, target, *args[:2])
        origin = _four_at(context, builder, source, *args[2:])
        if not _has_async_copy():
            builder.store(builder.load(origin, align=ALIGNMENT), to, align=ALIGNMENT)
            return
        to = builder.addrspacecast(to, to.type.pointee.as_pointer(addrspace=3))  # shared
        for offset in range(0, source.dtype.bitwidth // 2, 16):
            copy = f"cp.async.cg.shared.global [$0+{offset}], [$1+{offset}], 16;"
            _asm(builder, copy, to, origin)

    return types.void(target, types.intp, source, types.intp), emit


@instruction(lambda: None)
def await_copies(_: Any) -> Any:
    """Wait for this thread's copies. Other threads see them only after a barrier."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if _has_async_copy():
            _asm(builder, "cp.async.wait_all;")

    return types.void(), emit


@instruction(lambda value, distance: simulator.shuffle_down(ALL_LANES, value, distance))
def shuffle_down(_: Any, value: Any, distance: Any) -> Any:
    """`cuda.shfl_down_sync` among all lanes, for any 32- or 64-bit type; that lacks uint64."""
    carrier = types.int32 if value.bitwidth == 32 else types.int64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shuffle(bits: Any, distance: Any) -> Any:
            return cuda.shfl_down_sync(ALL_LANES, bits, distance)

        bits = builder.bitcast(args[0], context.get_value_type(carrier))
        moved = context.compile_internal(
            builder, shuffle, carrier(carrier, types.int32), [bits, args[1]]
        )
        return builder.bitcast(moved, args[0].type)

    return value(value, types.int32), emit


@instruction(np.array)
def as_pointer(_: Any, values: Any) -> Any:
    """A tuple, as values in memory. If every index is a constant, no memory is really used."""
    pointer = types.CPointer(values.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once_value(builder, args[0])
        return builder.bitcast(room, context.get_value_type(pointer))

    return pointer(values), emit


def one_of(functions: Sequence[Any]) -> Any:
    """`run(number, argument)`, which is `functions[number](argument)`, as a switch."""

    @instruction(lambda number, argument: functions[number](argument))
    def run(typing: Any, number: Any, argument: Any) -> Any:
        kinds = [typing.resolve_value_type(function) for function in functions]
        signatures = [typing.resolve_function_type(kind, (argument,), {}) for kind in kinds]

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            done = builder.append_basic_block()
            switch = builder.switch(args[0], done)
            for case, (kind, called) in enumerate(zip(kinds, signatures, strict=True)):
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(_INT64(case), builder.block)
                context.get_function(kind, called)(builder, args[1:])
                builder.branch(done)
            builder.position_at_end(done)

        return types.void(types.int64, argument), emit

    return run


@device_function
def sync_warp() -> None:
    """After it, the lanes of a warp see each other's writes to shared memory."""
    cuda.syncwarp()


each = instruction(_simulate_each)(define_each)
values_at = instruction(_simulate_values_at)(define_values_at)
widen = instruction(_simulate_widen)(define_widen)
narrow = instruction(_simulate_narrow)(define_narrow)
convert = instruction(_simulate_convert)(define_convert)
