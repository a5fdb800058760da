"""The instructions of a tensor-core kernel. They need compute capability 8.0.

Values of 16 bits travel in pairs, as one uint32 with the first value in its low half. An address in
shared memory is an int32 that counts bytes.
"""

from typing import Any

from llvmlite import ir
from numba import types

from companion.hardware.cuda import intrinsic
from companion.hardware.sources import digest

_REGISTERS = {types.int32: "r", types.uint32: "r", types.int64: "l", types.float32: "f"}
_PAIRS4, _SUMS4 = types.UniTuple(types.uint32, 4), types.UniTuple(types.float32, 4)


def _scalars(kind: Any) -> list[Any]:
    return [] if kind == types.void else [*kind] if isinstance(kind, types.UniTuple) else [kind]


def instruction(text: str, signature: Any, *, touches_memory: bool = False) -> Any:
    """A function that is this PTX, in which $0, $1, ... are its results and then its arguments."""
    results = _scalars(signature.return_type)
    registers = [f"={_REGISTERS[kind]}" for kind in results]
    registers += [_REGISTERS[kind] for arg in signature.args for kind in _scalars(arg)]
    constraints = ",".join(registers + ["~{memory}"] * touches_memory)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = []
        for kind, arg in zip(signature.args, args, strict=True):
            is_tuple = isinstance(kind, types.UniTuple)
            values += (
                [builder.extract_value(arg, i) for i in range(len(kind))] if is_tuple else [arg]
            )
        kinds = [context.get_value_type(kind) for kind in results]
        returned = (
            ir.LiteralStructType(kinds) if kinds[1:] else kinds[0] if kinds else ir.VoidType()
        )
        function = ir.FunctionType(returned, [value.type for value in values])
        # A warp's lanes must run it together, so it may not be moved into a branch.
        is_pinned = touches_memory or ".sync" in text
        found = builder.asm(function, text, constraints, values, is_pinned)
        if not kinds[1:]:
            return found if kinds else None
        parts = [builder.extract_value(found, i) for i in range(len(kinds))]
        return context.make_tuple(builder, signature.return_type, parts)

    typers: list[Any] = [
        lambda _: (signature, emit),
        lambda _, a: (signature, emit),
        lambda _, a, b: (signature, emit),
        lambda _, a, b, c: (signature, emit),
    ]
    typer = typers[len(signature.args)]  # numba reads the number of arguments from its parameters
    typer.__name__ = typer.__qualname__ = f"instruction_{digest(text)}"  # for `name_variant`
    return intrinsic(typer)


@intrinsic
def shared_address(_: Any, array: Any) -> Any:
    """Where a shared array starts."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        in_shared = builder.addrspacecast(data, data.type.pointee.as_pointer(addrspace=3))
        return builder.ptrtoint(in_shared, ir.IntType(32))

    return types.int32(array), emit


# start_copy(shared address, global address, count): start to fill 16 bytes of shared memory, with
# `count` bytes from global memory and then zeros. Both addresses are multiples of 16.
start_copy = instruction(
    "cp.async.cg.shared.global [$0], [$1], 16, $2;",
    types.void(types.int32, types.int64, types.int32),
    touches_memory=True,
)
# The copies that this thread has started since the last call become one group.
commit_copies = instruction("cp.async.commit_group;", types.void(), touches_memory=True)


def awaiting_all_but(groups: int) -> Any:
    """A function that waits for this thread's copies, except for that many of the latest groups."""
    return instruction(f"cp.async.wait_group {groups};", types.void(), touches_memory=True)


def _load_matrices(option: str) -> Any:
    text = f"ldmatrix.sync.aligned.m8n8.x4{option}.shared.b16 {{$0, $1, $2, $3}}, [$4];"
    return instruction(text, _PAIRS4(types.int32), touches_memory=True)


# load_fragments(shared address): four 8 x 8 matrices. Lane 8 * m + r gives the address of row r of
# matrix m. From each matrix, lane i gets columns 2 * (i % 4) and the next, of row i // 4.
load_fragments = _load_matrices("")
load_fragments_transposed = _load_matrices(".trans")


def _multiply_add(kind: str) -> Any:
    text = (
        f"mma.sync.aligned.m16n8k16.row.col.f32.{kind}.{kind}.f32 "
        "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
    )
    return instruction(text, _SUMS4(_PAIRS4, types.UniTuple(types.uint32, 2), _SUMS4))


def _round_pair(kind: str) -> Any:
    return instruction(
        f"cvt.rn.{kind}x2.f32 $0, $2, $1;", types.uint32(types.float32, types.float32)
    )


# MMA[type](a, b, c): a @ b + c, among a warp, for fragments of 16 x 16, 16 x 8 and 16 x 8.
MMA = {"float16": _multiply_add("f16"), "bfloat16": _multiply_add("bf16")}
# ROUND_PAIR[type](first, second): two float32 values as a pair of that type.
ROUND_PAIR = {"float16": _round_pair("f16"), "bfloat16": _round_pair("bf16")}

exp2 = instruction("ex2.approx.ftz.f32 $0, $1;", types.float32(types.float32))
