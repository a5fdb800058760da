"""Atomic updates, which happen one lane after another. A value is bits, with zeros above them."""

import numpy as np

from companion.emulator.checking.memory import GLOBAL
from companion.emulator.checking.moves import BYTE, MARK, PLACE, WHERE
from companion.hardware.cpu import compiled, inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import values_at

ADD, AND, OR, XOR, EXCH, CAS, INC, DEC, MIN_U, MAX_U, MIN_S, MAX_S = range(12)
ADD_F32, ADD_F64, ADD_F16, ADD_BF16 = range(12, 16)
_ON_BITS = {
    "add": ADD, "and": AND, "or": OR, "xor": XOR, "exch": EXCH, "cas": CAS, "inc": INC, "dec": DEC,
}  # fmt: skip
_ON_NUMBERS = {
    ("min", "u"): MIN_U, ("max", "u"): MAX_U, ("min", "s"): MIN_S, ("max", "s"): MAX_S,
    ("add", "f32"): ADD_F32, ("add", "f64"): ADD_F64, ("add", "f16"): ADD_F16,
    ("add", "bf16"): ADD_BF16,
}  # fmt: skip
NAMES = *_ON_BITS, "min", "max"
_FLOAT32 = np.float32(0)


def operation_for(name: str, kind: str) -> int | None:
    """For one of `NAMES` and a type of PTX's, if a GPU has it."""
    if "f" in kind:
        return _ON_NUMBERS.get((name, kind))
    return _ON_NUMBERS.get((name, kind[0]), _ON_BITS.get(name))


@inlined
def _as_float32(bits: int, flushes: bool) -> np.float32:
    if flushes and bits & 0x7F800000 == 0:
        bits &= 0x80000000
    return np.uint32(bits).view(np.float32)


@inlined
def _add_floats(operation: int, old: int, given: int, is_global: bool) -> int:
    """Only float32 in global memory flushes subnormal numbers to zero."""
    if operation == ADD_F64:
        double = np.int64(old).view(np.float64) + np.int64(given).view(np.float64)
        return int(np.float64(double).view(np.int64))
    if operation == ADD_F32:
        total = np.float32(_as_float32(old, is_global) + _as_float32(given, is_global))
        total = np.float32(_as_float32(np.int64(total.view(np.uint32)), is_global))
        return 0x7FFFFFFF if total != total else int(total.view(np.uint32))
    if operation == ADD_F16:  # a float32 has so many more bits that rounding twice does no harm
        total = convert(np.int16(old), _FLOAT32) + convert(np.int16(given), _FLOAT32)
        return 0x7FFF if total != total else convert(total, np.int16(0)) & 0xFFFF
    total = convert(np.uint16(old), _FLOAT32) + convert(np.uint16(given), _FLOAT32)
    return 0x7FFF if total != total else convert(total, np.uint16(0))


@inlined
def _combine(operation: int, old: int, given: int, swap: int, size: int) -> int:
    if operation == ADD:
        return old + given
    if operation == AND:
        return old & given
    if operation == OR:
        return old | given
    if operation == XOR:
        return old ^ given
    if operation == EXCH:
        return given
    if operation == CAS:
        return swap if old == given else old
    if operation == INC:
        return 0 if old >= given else old + 1
    if operation == DEC:
        return given if old == 0 or old > given else old - 1
    if operation in (MIN_S, MAX_S):
        spare = 64 - 8 * size
        is_less = old << spare < given << spare
    else:
        is_less = bool(np.uint64(old) < np.uint64(given))
    wants_less = operation in (MIN_U, MIN_S)
    return old if is_less == wants_less else given


@compiled
def update(
    found: np.ndarray, operation: int, size: int, given: np.ndarray, swaps: np.ndarray,
    olds: np.ndarray, taints: np.ndarray, changes: np.ndarray,
) -> bool:  # fmt: skip
    """Each lane has one or more values of that size. Gives whether memory changed.

    `taints` come in as those of `given`, and go out as those of `olds`. `changes` is as in `store`.
    """
    changed = False
    for i in range(len(found)):
        changes[i] = 0
        if not found[i, PLACE]:
            continue
        for item in range(given.shape[1]):
            target, old = values_at(found[i, PLACE] + item * size, BYTE), 0
            for byte in range(size):
                old |= target[byte] << 8 * byte
            if operation >= ADD_F32:
                new = _add_floats(operation, old, given[i, item], found[i, WHERE] == GLOBAL)
            else:
                new = _combine(operation, old, given[i, item], swaps[i, item], size)
            for byte in range(size):
                value = new >> 8 * byte & 0xFF
                changes[i] |= (target[byte] != value) << item * size + byte
                target[byte] = value
            olds[i, item] = old
            changed |= changes[i] != 0
            brought, taints[i, item] = taints[i, item], 0
            if found[i, MARK]:
                marks = values_at(found[i, MARK] + item * size, BYTE)
                taints[i, item] = marks[0]
                for byte in range(size):
                    marks[byte] = brought if operation == EXCH else max(brought, taints[i, item])
    return changed
