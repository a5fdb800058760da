"""Arithmetic on vectors of bytes, for quantised products on the CPU.

Each operation has an instruction of its own on x86 and on Arm, and a portable form for the rest.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from companion.hardware.registers import emit_call, emit_filled, emit_load
from companion.hardware.vector import FEATURES, REGISTER_BYTES, Vector, shuffle

PIECE = 16  # bytes: half of a block's 32 integers
_INT8, _INT16, _INT32, _INT64 = map(ir.IntType, (8, 16, 32, 64))
_HAS_VNNI = "+avx512vnni" in FEATURES if REGISTER_BYTES == 64 else "+avxvnni" in FEATURES
# VNNI takes its first factor as unsigned. So `as_weights` adds this to each weight, and a sum must
# start from -OFFSET times the total of its activations.
OFFSET = 128 if _HAS_VNNI else 0


def _all(vector: Any, value: int) -> Any:
    return vector.type([value] * vector.type.count)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        picks = ir.VectorType(_INT32, len(both))([*both])
        parts = [builder.shuffle_vector(*parts[i : i + 2], picks) for i in range(0, len(parts), 2)]
    return parts[0]


def _by_register(builder: Any, emit: Callable[..., Any], *vectors: Any) -> Any:
    """The processor's own instructions take one register. The vectors have as many bytes each."""
    count = max(1, vectors[-1].type.count // REGISTER_BYTES)

    def part(vector: Any, i: int) -> Any:
        lanes = vector.type.count // count
        return shuffle(builder, vector, [*range(i * lanes, (i + 1) * lanes)])

    return _joined(builder, [emit(builder, *(part(x, i) for x in vectors)) for i in range(count)])


def _x86(builder: Any, name: str, result: Any, *bytes_or_words: Any) -> Any:
    """An instruction that SSSE3 had, at the width of its operands."""
    size = bytes_or_words[0].type.count * bytes_or_words[0].type.element.width // 8
    return emit_call(builder, f"llvm.x86.{_X86_NAMES[name][size]}", result, *bytes_or_words)


_X86_NAMES = {
    "shuffle": {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"},
    "pairs": {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"},
    "words": {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"},
}


def _lanewise(emit: Callable[[Any, Any], Any]) -> Any:
    def define(_: Any, vector: Any) -> Any:
        return vector(vector), lambda _, builder, __, args: emit(builder, args[0])

    return intrinsic(define)


low_nibbles = _lanewise(lambda b, x: b.and_(x, _all(x, 15)))
high_nibbles = _lanewise(lambda b, x: b.lshr(x, _all(x, 4)))
as_weights = _lanewise(lambda b, x: b.xor(x, _all(x, -OFFSET)))


@intrinsic
def minus(_: Any, vector: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0], emit_filled(builder, args[1], vector.lanes))

    return vector(vector, types.int8), emit


def _emit_look_up(builder: Any, table: Any, nibbles: Any) -> Any:
    if "+ssse3" in FEATURES:
        return _x86(builder, "shuffle", nibbles.type, table, nibbles)
    if "+neon" in FEATURES:
        return emit_call(builder, "llvm.aarch64.neon.tbl1.v16i8", nibbles.type, table, nibbles)
    found = nibbles
    for lane in map(_INT32, range(PIECE)):
        entry = builder.extract_element(table, builder.extract_element(nibbles, lane))
        found = builder.insert_element(found, entry, lane)
    return found


@intrinsic
def look_up(_: Any, table: Any, nibbles: Any) -> Any:
    """table[nibble] in each lane. The 16 entries sit in a register, so this touches no memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entries = args[1].type(None)
        for lane in range(nibbles.lanes):
            entry = builder.trunc(builder.extract_value(args[0], lane % PIECE), _INT8)
            entries = builder.insert_element(entries, entry, _INT32(lane))
        return _by_register(builder, _emit_look_up, entries, args[1])

    return nibbles(table, nibbles), emit


def _emit_dot(builder: Any, totals: Any, weights: Any, values: Any) -> Any:
    count, kind = values.type.count, totals.type
    if _HAS_VNNI:
        return emit_call(
            builder, f"llvm.x86.avx512.vpdpbusd.{8 * count}", kind, totals, weights, values
        )
    if "+ssse3" in FEATURES:  # this too takes one factor as unsigned, so the sign moves across
        is_negative = builder.icmp_signed("<", weights, _all(weights, 0))
        factors = (builder.select(is_negative, builder.neg(x), x) for x in (weights, values))
        pairs = _x86(builder, "pairs", ir.VectorType(_INT16, count // 2), *factors)
        return builder.add(totals, _x86(builder, "words", kind, pairs, _all(pairs, 1)))
    if "+dotprod" in FEATURES:
        return emit_call(
            builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", kind, totals, weights, values
        )
    wide = ir.VectorType(_INT32, count)
    products = builder.mul(builder.sext(weights, wide), builder.sext(values, wide))
    for first in range(4):
        totals = builder.add(totals, shuffle(builder, products, [*range(first, count, 4)]))
    return totals


@intrinsic
def add_dots(_: Any, totals: Any, weights: Any, values: Any) -> Any:
    """Each int32 total gains four products of bytes. No value may be -128."""
    return totals(totals, weights, values), lambda _, builder, __, args: _by_register(
        builder, _emit_dot, *args
    )


@intrinsic
def as_bytes(_: Any, words: Any) -> Any:
    vector = Vector(types.int8, 4 * words.lanes)
    return vector(words), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(vector)
    )


@intrinsic(prefer_literal=True)
def load_pieces(_: Any, address: Any, step: Any, count: Any) -> Any:
    """16 bytes from each of `count` blocks, which lie `step` bytes apart."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = (builder.mul(args[1], _INT64(i)) for i in range(count.literal_value))
        piece = ir.VectorType(_INT8, PIECE)
        return _joined(
            builder, [emit_load(builder, builder.add(args[0], x), piece) for x in offsets]
        )

    return Vector(types.int8, PIECE * count.literal_value)(types.intp, types.intp, count), emit


@intrinsic(prefer_literal=True)
def load_scales(_: Any, address: Any, step: Any, count: Any) -> Any:
    """The float16 at the start of each of those blocks, four times: once for each of its sums."""
    if not isinstance(step, types.IntegerLiteral) or not isinstance(count, types.IntegerLiteral):
        return None
    halves, blocks = step.literal_value // 2, count.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # One load that ends inside the last block, and a shuffle, beat a load for each.
        loaded = emit_load(builder, args[0], ir.VectorType(_INT16, (halves - 1) * blocks))
        return shuffle(builder, loaded, [lane // 4 * halves for lane in range(4 * blocks)])

    return Vector(types.int16, 4 * blocks)(types.intp, step, count), emit


@intrinsic
def to_bytes(_: Any, floats: Any) -> Any:
    """Round floats to integers from -127 to 127. Gives them, their scale, and their total.

    A NaN or an infinity reaches the scale, and so the result.
    """
    lanes, single = floats.lanes, ir.FloatType()
    vector = Vector(types.int8, lanes)
    results = types.Tuple([vector, types.float32, types.int32])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], words := ir.VectorType(_INT32, lanes))
        sizes = builder.and_(bits, _all(bits, 0x7FFFFFFF))  # which compare as the floats do
        largest = emit_call(builder, f"llvm.vector.reduce.umax.v{lanes}i32", _INT32, sizes)
        scale = builder.fdiv(builder.bitcast(largest, single), single(127))
        is_usable = builder.fcmp_ordered(">", scale, single(2.0**-126))
        inverse = builder.select(is_usable, builder.fdiv(single(1), scale), single(0))
        scaled = builder.fmul(args[0], emit_filled(builder, inverse, lanes))
        # Beside 1.5 · 2²³ a float has no places after the point, and its low byte is the integer.
        rounded = builder.bitcast(builder.fadd(scaled, _all(scaled, 3 << 22)), words)
        integers = builder.trunc(rounded, context.get_value_type(vector))
        wide = builder.sext(integers, words)
        total = emit_call(builder, f"llvm.vector.reduce.add.v{lanes}i32", _INT32, wide)
        return context.make_tuple(builder, results, [integers, scale, total])

    return results(floats), emit


@intrinsic
def halves_of(_: Any, vector: Any) -> Any:
    half = vector.lanes // 2
    results = types.UniTuple(Vector(vector.dtype, half), 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [shuffle(builder, args[0], [*range(i, i + half)]) for i in (0, half)]
        return context.make_tuple(builder, results, parts)

    return results(vector), emit
