"""What `cpu_bytes.py` does to a vector, done on a GPU to the four bytes of a 32-bit word."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from companion.hardware.cuda import intrinsic

_WORD = ir.IntType(32)
_EACH_BYTE = 0x01010101


def _emit(builder: Any, instruction: str, *words: Any) -> Any:
    kind = ir.FunctionType(_WORD, [_WORD] * 3)
    return builder.asm(kind, f"{instruction} $0, $1, $2, $3;", "=r,r,r,r", words, False)


def _of_three_words(instruction: str) -> Any:
    def define(_: Any, a: Any, b: Any, c: Any) -> Any:
        return types.int32(*[types.int32] * 3), lambda _, builder, __, args: _emit(
            builder, instruction, *args
        )

    return intrinsic(define)


dp4a = _of_three_words("dp4a.s32.s32")  # c, plus the four products of a's bytes with b's
shift_across = _of_three_words("shf.r.clamp.b32")  # the 64 bits of (b, a), shifted right by c


def _of_one_word(emit: Callable[[Any, Any], Any]) -> Any:
    def define(_: Any, word: Any) -> Any:
        return types.int32(types.int32), lambda _, builder, __, args: emit(builder, args[0])

    return intrinsic(define)


low_nibbles = _of_one_word(lambda b, x: b.and_(x, _WORD(15 * _EACH_BYTE)))
high_nibbles = _of_one_word(lambda b, x: b.and_(b.lshr(x, _WORD(4)), _WORD(15 * _EACH_BYTE)))


@intrinsic
def minus(_: Any, nibbles: Any, number: Any) -> Any:
    """Adding 128 - number carries into no other byte, and flipping the top bit takes off 128."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        added = builder.mul(builder.sub(_WORD(128), args[1]), _WORD(_EACH_BYTE))
        return builder.xor(builder.add(args[0], added), _WORD(128 * _EACH_BYTE))

    return types.int32(types.int32, types.int32), emit


@intrinsic
def look_up(_: Any, table: Any, nibbles: Any) -> Any:
    """table[nibble] for each byte. `prmt` picks among 8 bytes, so each half is tried in turn."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        words = [_WORD(0)] * 4
        for place in range(16):
            entry = b.and_(b.trunc(b.extract_value(args[0], place), _WORD), _WORD(255))
            words[place // 4] = b.or_(words[place // 4], b.shl(entry, _WORD(place % 4 * 8)))
        # It wants its four choices as adjacent nibbles.
        picks = _emit(
            b, "prmt.b32", b.or_(args[1], b.lshr(args[1], _WORD(4))), _WORD(0), _WORD(0x20)
        )
        within = b.and_(picks, _WORD(0x7777))
        halves = (_emit(b, "prmt.b32", *words[i : i + 2], within) for i in (0, 2))
        which = b.or_(b.lshr(b.and_(picks, _WORD(0x8888)), _WORD(1)), _WORD(0x3210))
        return _emit(b, "prmt.b32", *halves, which)

    return types.int32(table, types.int32), emit
