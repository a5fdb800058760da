"""Logic, shifts, bit fields and moves. A NumPy shift by the whole width or more is safe."""

from typing import Any

import numpy as np

from companion.emulator.instructions.integer import parts_of, unsigned
from companion.emulator.instructions.table import (
    BITS,
    INTEGERS,
    Form,
    Step,
    Unknown,
    instruction,
    step_for,
)
from companion.emulator.ptx.operands import bits_of
from companion.emulator.ptx.syntax import TYPES, Vector

Array = np.ndarray
WORDS = "u32", "s32", "u64", "s64"


def _low_mask(count: Array, like: Array) -> Array:
    """That many ones, in `like`'s width."""
    return ~(~np.zeros(1, f"u{like.itemsize}") << count.astype(f"u{like.itemsize}"))


@instruction("mov")
def mov(form: Form) -> Step:
    """It also packs several registers into one, and unpacks them."""
    kind, (target, source) = form.type, form.take(2)
    parts = form.items(target if isinstance(target, Vector) else source, 1, 2, 4)
    if len(parts) == 1:
        return form.computes(lambda a: a, kind, kind)
    if kind not in BITS or (part := f"b{bits_of(kind) // len(parts)}") not in TYPES:
        raise Unknown
    if isinstance(target, Vector):
        targets = [form.target(each, part) for each in parts]
        return step_for(lambda a: parts_of(a, part).T, targets, [form.source(source, kind)])

    def pack(*values: Array) -> Array:
        return np.stack(np.broadcast_arrays(*values), axis=1).view(TYPES[kind])[:, 0]

    sources = [form.source(each, part) for each in parts]
    return step_for(pack, [form.target(target, kind)], sources, spread=_all_tainted)


def _all_tainted(values: list[Array], taints: list[Any]) -> Array:
    """As for a load: half of a word may be garbage that is later thrown away."""
    return np.min(np.broadcast_arrays(*taints), axis=0)


@instruction("and or", ("pred", *BITS))
def and_or(form: Form) -> Step:
    def spread(values: list[Array], taints: list[Any]) -> Array:
        """One clean operand can settle the result, as in `i < n && tile[i] > 0`."""
        a, b = (x == 0 if form.opcode == "and" else ~x == 0 for x in values)
        return np.maximum(*taints) * ~(a & (taints[0] == 0) | b & (taints[1] == 0))

    combine = np.bitwise_and if form.opcode == "and" else np.bitwise_or
    return form.computes(combine, *[form.type] * 3, spread=spread)


@instruction("xor", ("pred", *BITS))
def xor(form: Form) -> Step:
    return form.computes(np.bitwise_xor, *[form.type] * 3)


@instruction("not cnot", ("pred", *BITS))
def invert(form: Form) -> Step:
    return form.computes(np.invert if form.opcode == "not" else np.logical_not, *[form.type] * 2)


@instruction("lop3", ["b32"])
def lop3(form: Form) -> Step:
    """Any function of three bits, given by its truth table."""
    table = form.constant(form.take(5)[4])

    def look_up(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = (a | b | c) & 0
        for row in (row for row in range(8) if table >> row & 1):
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return form.computes(look_up, *["b32"] * 5)


@instruction("shl shr", BITS + INTEGERS)
def shift(form: Form) -> Step:
    kind, move = form.type, np.left_shift if form.opcode == "shl" else np.right_shift
    return form.computes(lambda a, n: move(a, np.minimum(n, 64).astype(a.dtype)), kind, kind, "u32")


@instruction("shf", ["b32"])
def funnel_shift(form: Form) -> Step:
    is_left, clamps = form.one_of("l", "r") == "l", form.one_of("clamp", "wrap") == "clamp"

    def funnel(low: Array, high: Array, count: Array) -> Array:
        both, count = (
            high.astype(np.uint64) << 32 | low,
            np.minimum(count, 32) if clamps else count & 31,
        )
        return both << count >> 32 if is_left else both >> count

    return form.computes(funnel, *["b32"] * 4)


# For each mode of `prmt`, and each value of the selector's low two bits: the selector that it means.
_PERMUTATIONS = {
    "f4e": [0x3210, 0x4321, 0x5432, 0x6543],
    "b4e": [0x5670, 0x6701, 0x7012, 0x0123],
    "rc8": [0x0000, 0x1111, 0x2222, 0x3333],
    "ecl": [0x3210, 0x3211, 0x3222, 0x3333],
    "ecr": [0x0000, 0x1110, 0x2210, 0x3210],
    "rc16": [0x1010, 0x3232, 0x1010, 0x3232],
}


@instruction("prmt", ["b32"])
def permute(form: Form) -> Step:
    """Each nibble of the selector picks one of eight bytes. Its top bit asks for the byte's sign."""
    mode = form.one_of(*_PERMUTATIONS, default=None)

    def pick(a: Array, b: Array, selector: Array) -> Array:
        selector = np.array(_PERMUTATIONS[mode], np.uint32)[selector & 3] if mode else selector
        both, result = b.astype(np.uint64) << 32 | a, np.uint64(0)
        for place in range(4):
            nibble = selector >> 4 * place
            byte = both >> 8 * (nibble & 7) & 0xFF
            result = result | np.where(nibble & 8, (byte >> 7) * 0xFF, byte) << 8 * place
        return result

    return form.computes(
        pick, *["b32"] * 4, spread=lambda values, taints: _all_tainted(values, taints[:2])
    )


def _bit_length(value: Array) -> Array:
    for distance in 1, 2, 4, 8, 16, 32:
        value = value | value >> distance
    return np.bitwise_count(value).astype(np.int64)


@instruction("popc clz", ("b32", "b64"))
def count_bits(form: Form) -> Step:
    leading = lambda a: 8 * a.itemsize - _bit_length(a)  # noqa: E731
    return form.computes(np.bitwise_count if form.opcode == "popc" else leading, "u32", form.type)


@instruction("bfind", WORDS)
def bfind(form: Form) -> Step:
    gives_shift = form.has("shiftamt")

    def highest(a: Array) -> Array:
        place = _bit_length(unsigned(np.where(a < 0, ~a, a))) - 1
        return np.where(gives_shift & (place >= 0), 8 * a.itemsize - 1 - place, place)

    return form.computes(highest, "u32", form.type)


@instruction("fns", ["b32"])
def fns(form: Form) -> Step:
    """The nth set bit from a base on: upwards if n is positive, and otherwise downwards."""

    def find(mask: Array, base: Array, n: Array) -> Array:
        mask, base, n = (x.astype(np.int64)[:, None] for x in np.broadcast_arrays(mask, base, n))
        places = base + np.sign(n) * np.arange(32)
        is_set = (places >= 0) & (places < 32) & (mask >> (places & 31) & 1 == 1)
        is_it = is_set & (is_set.cumsum(axis=1) == np.maximum(abs(n), 1))
        return np.where(is_it, places, -1).max(axis=1)

    return form.computes(find, "b32", "b32", "u32", "s32")


@instruction("brev", ("b32", "b64"))
def brev(form: Form) -> Step:
    def reverse(a: Array) -> Array:
        return np.packbits(np.unpackbits(a.byteswap().view(np.uint8)), bitorder="little").view(
            a.dtype
        )

    return form.computes(reverse, form.type, form.type)


@instruction("bfe", WORDS)
def extract_field(form: Form) -> Step:
    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length, top = start & 0xFF, length & 0xFF, 8 * a.itemsize - 1
        mask = _low_mask(length, a).view(a.dtype)
        sign = a >> np.minimum(start + length - 1, top).astype(a.dtype) & 1
        fill = -sign * (length != 0) if a.dtype.kind == "i" else a & 0
        return a >> start.astype(a.dtype) & mask | fill & ~mask

    return form.computes(extract, form.type, form.type, "u32", "u32")


@instruction("bfi", ("b32", "b64"))
def insert_field(form: Form) -> Step:
    def insert(a: Array, b: Array, start: Array, length: Array) -> Array:
        mask = _low_mask(length & 0xFF, a) << (start & 0xFF)
        return b & ~mask | a << (start & 0xFF) & mask

    return form.computes(insert, *[form.type] * 3, "u32", "u32")


def _width(form: Form) -> Any:
    clamps = form.one_of("clamp", "wrap") == "clamp"
    return lambda count: np.minimum(count, 32) if clamps else count & 31


@instruction("bmsk", ["b32"])
def bmsk(form: Form) -> Step:
    width = _width(form)
    return form.computes(lambda start, n: _low_mask(width(n), n) << width(start), *["b32"] * 3)


@instruction("szext", ("u32", "s32"))
def szext(form: Form) -> Step:
    width = _width(form)

    def extend(a: Array, count: Array) -> Array:
        spare = (32 - width(count)).astype(a.dtype)
        return a << spare >> spare

    return form.computes(extend, form.type, form.type, "u32")
