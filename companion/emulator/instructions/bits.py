"""Logic, shifts, bit fields and moves. A NumPy shift by the whole width or more is safe."""

from collections.abc import Callable

import numpy as np

from companion.emulator.instructions.integer import parts_of, unsigned
from companion.emulator.instructions.steps import (
    Array,
    Step,
    if_all_are,
    step_for,
    step_for_several,
)
from companion.emulator.instructions.table import BITS, INTEGERS, Form, Unknown, instruction
from companion.emulator.ptx.operands import bits_of
from companion.emulator.ptx.syntax import TYPES, Vector

WORDS = "u32", "s32", "u64", "s64"


def _low_mask(count: Array, like: Array) -> Array:
    """That many ones, in `like`'s width."""
    dtype = f"u{like.itemsize}"
    return ~(~np.zeros(1, dtype) << count.astype(dtype))


def count_limiter(form: Form) -> Callable[[Array], Array]:
    """What `.clamp` or `.wrap` does to a number of bits."""
    if form.one_of(["clamp", "wrap"]) == "clamp":
        return lambda count: np.minimum(count, 32)
    return lambda count: count & 31


@instruction("mov")
def mov(form: Form) -> Step:
    """It also packs several registers into one, and unpacks them."""
    kind, (target, source) = form.type, form.take(2)
    count = len(form.items(target if isinstance(target, Vector) else source, 1, 2, 4))
    if count == 1:
        return form.in_its_type(lambda a: a, 1)
    part = f"b{bits_of(kind) // count}"
    if kind not in BITS or part not in TYPES:
        raise Unknown

    def unpack(word: Array) -> list[Array]:
        return list(parts_of(word, part).T)

    def pack(*parts: Array) -> Array:
        return np.stack(np.broadcast_arrays(*parts), axis=1).view(TYPES[kind])[:, 0]

    if isinstance(target, Vector):
        targets = form.targets(target, part, count)
        return step_for_several(unpack, targets, [form.source(source, kind)])
    return step_for(pack, form.target(target, kind), form.sources(source, part, count), if_all_are)


@instruction("and or", ("pred", *BITS))
def and_or(form: Form) -> Step:
    is_and = form.opcode == "and"

    def settles(value: Array, taint: Array) -> Array:
        return ((value if is_and else ~value) == 0) & (taint == 0)

    def spread(values: list[Array], taints: list[Array]) -> Array:
        """One clean operand can settle the result, as in `i < n && tile[i] > 0`."""
        is_settled = settles(values[0], taints[0]) | settles(values[1], taints[1])
        return np.where(is_settled, 0, np.maximum(taints[0], taints[1]))

    return form.in_its_type(np.bitwise_and if is_and else np.bitwise_or, 2, spread)


@instruction("xor", ("pred", *BITS))
def xor(form: Form) -> Step:
    return form.in_its_type(np.bitwise_xor, 2)


@instruction("not cnot", ("pred", *BITS))
def invert(form: Form) -> Step:
    return form.in_its_type(np.invert if form.opcode == "not" else np.logical_not, 1)


@instruction("lop3", ["b32"])
def lop3(form: Form) -> Step:
    """Any function of three bits, given by its truth table."""
    table = form.constant(form.take(5)[4])
    true_rows = [row for row in range(8) if table >> row & 1]

    def look_up(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in true_rows:
            term = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
            result = result | term
        return result

    return form.in_its_type(look_up, 4)


@instruction("shl shr", BITS + INTEGERS)
def shift(form: Form) -> Step:
    move = np.left_shift if form.opcode == "shl" else np.right_shift

    def shifted(a: Array, count: Array) -> Array:
        return move(a, np.minimum(count, 64).astype(a.dtype))

    return form.computes(shifted, form.type, [form.type, "u32"])


@instruction("shf", ["b32"])
def funnel_shift(form: Form) -> Step:
    is_left, limited = form.one_of(["l", "r"]) == "l", count_limiter(form)

    def funnel(low: Array, high: Array, count: Array) -> Array:
        both = high.astype(np.uint64) << 32 | low
        return both << limited(count) >> 32 if is_left else both >> limited(count)

    return form.in_its_type(funnel, 3)


# For each mode of `prmt`, and each value of the selector's low two bits: what it stands for.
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
    """Each nibble of the selector picks one of eight bytes. Its top bit asks for the sign."""
    mode = form.choice(_PERMUTATIONS)

    def pick(a: Array, b: Array, selector: Array) -> Array:
        if mode:
            selector = np.array(_PERMUTATIONS[mode], np.uint32)[selector & 3]
        both, result = b.astype(np.uint64) << 32 | a, np.zeros(1, np.uint64)
        for place in range(4):
            nibble = selector >> 4 * place
            byte = both >> 8 * (nibble & 7) & 0xFF
            result = result | np.where(nibble & 8, (byte >> 7) * 0xFF, byte) << 8 * place
        return result

    return form.in_its_type(pick, 3, lambda values, taints: if_all_are(values, taints[:2]))


def _bit_length(value: Array) -> Array:
    for distance in 1, 2, 4, 8, 16, 32:
        value = value | value >> distance
    return np.bitwise_count(value).astype(np.int64)


@instruction("popc", ("b32", "b64"))
def popc(form: Form) -> Step:
    return form.computes(np.bitwise_count, "u32", [form.type])


@instruction("clz", ("b32", "b64"))
def clz(form: Form) -> Step:
    return form.computes(lambda a: 8 * a.itemsize - _bit_length(a), "u32", [form.type])


@instruction("bfind", WORDS)
def bfind(form: Form) -> Step:
    gives_shift = form.has("shiftamt")

    def highest(a: Array) -> Array:
        place = _bit_length(unsigned(np.where(a < 0, ~a, a))) - 1
        return np.where(gives_shift & (place >= 0), 8 * a.itemsize - 1 - place, place)

    return form.computes(highest, "u32", [form.type])


@instruction("fns", ["b32"])
def fns(form: Form) -> Step:
    """The nth set bit from a base on: upwards if n is positive, and otherwise downwards."""

    def find(mask: Array, base: Array, n: Array) -> Array:
        mask, base, n = (x.astype(np.int64)[:, None] for x in np.broadcast_arrays(mask, base, n))
        places: Array = base + np.sign(n) * np.arange(32)
        is_set = (places >= 0) & (places < 32) & ((mask >> (places & 31)) & 1 == 1)
        is_nth = is_set & (is_set.cumsum(axis=1) == np.maximum(abs(n), 1))
        return np.where(is_nth, places, -1).max(axis=1)

    return form.computes(find, "b32", ["b32", "u32", "s32"])


@instruction("brev", ("b32", "b64"))
def brev(form: Form) -> Step:
    def reverse(a: Array) -> Array:
        highest_first = np.unpackbits(a.byteswap().view(np.uint8))
        return np.packbits(highest_first, bitorder="little").view(a.dtype)

    return form.in_its_type(reverse, 1)


@instruction("bfe", WORDS)
def extract_field(form: Form) -> Step:
    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length, top = start & 0xFF, length & 0xFF, 8 * a.itemsize - 1
        mask = _low_mask(length, a).view(a.dtype)
        field = (a >> start.astype(a.dtype)) & mask
        if a.dtype.kind == "u":
            return field
        sign = (a >> np.minimum(start + length - 1, top).astype(a.dtype)) & 1
        return field | np.where(length == 0, 0, -sign) & ~mask

    return form.computes(extract, form.type, [form.type, "u32", "u32"])


@instruction("bfi", ("b32", "b64"))
def insert_field(form: Form) -> Step:
    def insert(a: Array, b: Array, start: Array, length: Array) -> Array:
        start = start & 0xFF
        mask = _low_mask(length & 0xFF, a) << start
        return (b & ~mask) | ((a << start) & mask)

    return form.computes(insert, form.type, [form.type, form.type, "u32", "u32"])


@instruction("bmsk", ["b32"])
def bmsk(form: Form) -> Step:
    limited = count_limiter(form)
    return form.in_its_type(lambda start, n: _low_mask(limited(n), n) << limited(start), 2)


@instruction("szext", ("u32", "s32"))
def szext(form: Form) -> Step:
    limited = count_limiter(form)

    def extend(a: Array, count: Array) -> Array:
        spare = (32 - limited(count)).astype(a.dtype)
        return a << spare >> spare

    return form.computes(extend, form.type, [form.type, "u32"])
