"""Atomic updates, which happen one lane after another."""

import numpy as np

from companion.emulator.checking.accesses import BYTE, MARK, PLACE, WHERE
from companion.emulator.checking.memory import GLOBAL
from companion.hardware.cpu import compiled, inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import values_at

OPERATIONS = [
    "add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min.u", "max.u", "min.s", "max.s",
    "add.f32", "add.f64", "add.f16", "add.bf16",
]  # fmt: skip
(ADD, AND, OR, XOR, EXCH, CAS, INC, DEC, MIN_U, MAX_U, MIN_S, MAX_S,
 ADD_F32, ADD_F64, ADD_F16, ADD_BF16) = range(len(OPERATIONS))  # fmt: skip
_SINGLE = np.float32(0)


@inlined
def _single(bits: int, flushes: bool) -> np.float32:
    if flushes and bits & 0x7F800000 == 0:
        bits &= 0x80000000
    return np.uint32(bits).view(np.float32)


@inlined
def _add_floats(operation: int, old: int, given: int, is_global: bool) -> int:
    """Only float32 in global memory flushes subnormal numbers to zero."""
    if operation == ADD_F64:
        total = np.int64(old).view(np.float64) + np.int64(given).view(np.float64)
        return np.float64(total).view(np.int64)
    if operation == ADD_F32:
        single = np.float32(_single(old, is_global) + _single(given, is_global))
        bits = np.float32(_single(np.int64(single.view(np.uint32)), is_global)).view(np.uint32)
        return 0x7FFFFFFF if single != single else np.int64(bits)
    if operation == ADD_F16:  # a float32 has so many more bits that rounding twice does no harm
        single = convert(np.int16(old), _SINGLE) + convert(np.int16(given), _SINGLE)
        return 0x7FFF if single != single else np.int64(convert(single, np.int16(0)))
    single = convert(np.uint16(old), _SINGLE) + convert(np.uint16(given), _SINGLE)
    return 0x7FFF if single != single else np.int64(convert(single, np.uint16(0)))


@inlined
def _combine(operation: int, old: int, given: int, swap: int, size: int) -> int:
    """Values are bits, with zeros above them."""
    spare = 64 - 8 * size
    if operation == ADD:
        return old + given
    if operation in (AND, OR, XOR):
        return old & given if operation == AND else old | given if operation == OR else old ^ given
    if operation in (EXCH, CAS):
        return given if operation == EXCH else swap if old == given else old
    if operation == INC:
        return 0 if old >= given else old + 1
    if operation == DEC:
        return given if old == 0 or old > given else old - 1
    is_less = (
        old << spare < given << spare if operation >= MIN_S else np.uint64(old) < np.uint64(given)
    )
    return old if is_less == (operation in (MIN_U, MIN_S)) else given


@compiled
def update(
    found: np.ndarray, operation: int, size: int, given: np.ndarray, swaps: np.ndarray,
    olds: np.ndarray, taints: np.ndarray,
) -> bool:  # fmt: skip
    """Each lane has one or more values of that size. `taints` come in as those of `given`, and go
    out as those of `olds`. Gives whether memory changed.
    """
    changed = False
    for i in range(len(found)):
        for item in range(given.shape[1] if found[i, PLACE] else 0):
            target, old = values_at(found[i, PLACE] + item * size, BYTE), 0
            for byte in range(size):
                old |= np.int64(target[byte]) << 8 * byte
            if operation >= ADD_F32:
                new = _add_floats(operation, old, given[i, item], found[i, WHERE] == GLOBAL)
            else:
                new = _combine(operation, old, given[i, item], swaps[i, item], size)
            for byte in range(size):
                target[byte] = new >> 8 * byte
            olds[i, item], changed, taint = old, changed or new != old, taints[i, item]
            taints[i, item] = 0
            if found[i, MARK]:
                marks = values_at(found[i, MARK] + item * size, BYTE)
                taints[i, item] = marks[0]
                for byte in range(size):
                    marks[byte] = taint if operation == EXCH else max(taint, taints[i, item])
    return changed
