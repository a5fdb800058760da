"""More instructions for kernels that move 32-bit words and decide for themselves what those hold.

Only `mma_tf32` needs compute capability 8.0. An address in shared memory is an int32.
"""

from typing import Any

from numba import types

from companion.hardware.cuda import device_function
from companion.hardware.tensor_cores import instruction

_WORD, _FLOAT = types.uint32, types.float32
_WORDS2, _WORDS4 = types.UniTuple(_WORD, 2), types.UniTuple(_WORD, 4)
_SUMS4 = types.UniTuple(_FLOAT, 4)


def _loader(operation: str) -> Any:
    return instruction(
        "{ .reg .pred wanted; setp.ne.s32 wanted, $5, 0; "
        "mov.b32 $0, 0; mov.b32 $1, 0; mov.b32 $2, 0; mov.b32 $3, 0; "
        f"@wanted {operation}.v4.b32 {{$0, $1, $2, $3}}, [$4]; }}",
        _WORDS4(types.int64, types.int32),
        touches_memory=True,
    )


# load_words(global address, is wanted): 16 bytes, or else zeros. It has no branch, so many of them
# can be in flight. `stream_words` also tells the caches to let those bytes go first.
load_words, stream_words = _loader("ld.global"), _loader("ld.global.cs")
store_word = instruction(
    "st.global.b32 [$0], $1;", types.void(types.int64, _WORD), touches_memory=True
)
store_floats = instruction(
    "st.global.v2.f32 [$0], {$1, $2};", types.void(types.int64, _FLOAT, _FLOAT), touches_memory=True
)
load_shared_word = instruction("ld.shared.b32 $0, [$1];", _WORD(types.int32), touches_memory=True)
store_shared_words = instruction(
    "st.shared.v4.b32 [$0], {$1, $2, $3, $4};",
    types.void(types.int32, _WORDS4),
    touches_memory=True,
)
# arrive(counter's address, last): how many came before. Arrival number `last` resets the counter.
# What one block wrote before it arrived, a later one can read.
arrive = instruction(
    "atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;", _WORD(types.int64, _WORD), touches_memory=True
)

# The same address. The compiler cannot see how it was made, and so cannot regroup its terms.
opaque = instruction("mov.b32 $0, $1;", types.int32(types.int32))
as_float = instruction("mov.b32 $0, $1;", _FLOAT(_WORD))
as_word = instruction("mov.b32 $0, $1;", _WORD(_FLOAT))
# WIDEN_PAIR[type](pair): its two values, as float32.
WIDEN_PAIR = {
    "float16": instruction(
        "{ .reg .b16 low, high; mov.b32 {low, high}, $2; "
        "cvt.f32.f16 $0, low; cvt.f32.f16 $1, high; }",
        types.UniTuple(_FLOAT, 2)(_WORD),
    ),
    "bfloat16": instruction(
        "{ .reg .b32 pair; mov.b32 pair, $2; shl.b32 $0, pair, 16; and.b32 $1, pair, 0xffff0000; }",
        types.UniTuple(_FLOAT, 2)(_WORD),
    ),
}

# A product that the compiler may not fuse with a later addition.
rounded_product = instruction("mul.rn.f32 $0, $1, $2;", _FLOAT(_FLOAT, _FLOAT))
# The larger of two, in one instruction. It ignores a NaN.
larger = instruction("max.f32 $0, $1, $2;", _FLOAT(_FLOAT, _FLOAT))

# mma_tf32(a, b, c): a @ b + c, for fragments of 16 x 8, 8 x 8 and 16 x 8. Of each float32 in `a`
# and `b` it uses only the first 11 significant bits.
mma_tf32 = instruction(
    "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
    "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
    _SUMS4(_WORDS4, _WORDS2, _SUMS4),
)


@device_function
def as_floats(words: tuple) -> tuple:
    return as_float(words[0]), as_float(words[1]), as_float(words[2]), as_float(words[3])


def _of_four_pairs(widen: Any) -> Any:
    @device_function
    def widen_pairs(pairs: tuple) -> tuple:
        return widen(pairs[0]) + widen(pairs[1]) + widen(pairs[2]) + widen(pairs[3])

    return widen_pairs


# WIDEN_CHUNK[type](four words): all their values, as float32.
WIDEN_CHUNK = {"float32": as_floats} | {x: _of_four_pairs(widen) for x, widen in WIDEN_PAIR.items()}
