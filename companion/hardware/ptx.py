"""GPU instructions that numba does not offer.

An access of four values needs an address that is a multiple of their size, or of 16 bytes.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from companion.hardware.cuda import compute_capability, cuda, device_function, intrinsic
from companion.hardware.floats import define_convert, define_narrow, define_widen
from companion.hardware.intrinsics import define_each, define_values_at
from companion.hardware.limits import ALL_LANES
from companion.hardware.sources import digest

ALIGNMENT = 16
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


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


def _define_load4(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 4], as a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = builder.load(_four_at(context, builder, array, *args), align=_alignment(array))
        lanes = [builder.extract_element(four, _INT32(lane)) for lane in range(4)]
        values = [context.data_model_manager[array.dtype].from_data(builder, x) for x in lanes]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(array.dtype, 4)(array, types.intp), emit


load4 = intrinsic(_define_load4)


@intrinsic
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


@intrinsic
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


@intrinsic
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


@intrinsic
def await_copies(_: Any) -> Any:
    """Wait for this thread's copies. Other threads see them only after a barrier."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if _has_async_copy():
            _asm(builder, "cp.async.wait_all;")

    return types.void(), emit


@intrinsic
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


@intrinsic
def as_pointer(_: Any, values: Any) -> Any:
    """A tuple, as values in memory. If every index is a constant, no memory is really used."""
    pointer = types.CPointer(values.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once_value(builder, args[0])
        return builder.bitcast(room, context.get_value_type(pointer))

    return pointer(values), emit


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """A pointer, which a device function may return where it may not return a shared array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


def one_of(functions: Sequence[Any]) -> Any:
    """`run(number, argument)`, which is `functions[number](argument)`, as a switch."""

    @intrinsic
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

    run.__qualname__ += digest(*(each.__qualname__ for each in functions))  # for `name_variant`
    return run


@device_function
def sync_warp() -> None:
    """After it, the lanes of a warp see each other's writes to shared memory."""
    cuda.syncwarp()


each = intrinsic(define_each)
values_at = intrinsic(define_values_at)
widen = intrinsic(define_widen)
narrow = intrinsic(define_narrow)
convert = intrinsic(define_convert)
