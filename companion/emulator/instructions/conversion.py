"""`cvt`, between any two types."""

import numpy as np

from companion.emulator.instructions import floating, rounding
from companion.emulator.instructions.integer import saturated
from companion.emulator.instructions.steps import Array, Step
from companion.emulator.instructions.table import FLOATS, Form, Unknown, instruction
from companion.emulator.ptx.syntax import TYPES

_FLOATS = *FLOATS, "tf32"
_TO_WHOLE = {f"{mode}i": rounding.TO_WHOLE[mode] for mode in rounding.MODES}
_PACKED_BITS = {"u2": 2, "s2": 2, "u4": 4, "s4": 4, "u8": 8, "s8": 8, "u16": 16, "s16": 16}


@instruction("cvt")
def cvt(form: Form) -> Step:
    if form.has("pack"):
        return _pack(form)
    target, source = form.typed(2)
    if "pred" in form.types or source.endswith("x2") or source == "tf32":
        raise Unknown
    if source in _FLOATS and target in _FLOATS:
        return _between_floats(form, target, source)
    if source in _FLOATS:
        return _to_integer(form, target, source)
    if target in _FLOATS:
        return _to_float(form, target, source)
    return _between_integers(form, target, source)


def _between_integers(form: Form, target: str, source: str) -> Step:
    if not form.has("sat"):
        return form.computes(lambda a: a, target, [source])  # the register wraps it
    to, of = np.iinfo(TYPES[target]), np.iinfo(TYPES[source])
    least, most = max(to.min, of.min), min(to.max, of.max)
    return form.computes(lambda a: a.clip(least, most), target, [source])


def _to_float(form: Form, target: str, source: str) -> Step:
    if target.endswith("x2"):
        raise Unknown
    mode, flushes = form.one_of(rounding.MODES), form.has("ftz")
    if mode == "rn" and target in ("f32", "f64") and not form.modifiers:
        return form.computes(lambda a: a, target, [source])  # the register rounds it
    write = floating.writer(form, target, mode, flushes and target == "f32")

    def convert(a: Array) -> Array:
        a = a.astype(f"{a.dtype.kind}8")
        high, low = (a >> 32 << 32).astype(float), (a & 0xFFFFFFFF).astype(float)  # each is exact
        if target == "f64":
            nearest, error = rounding.sum_and_error(high, low, "rn")
            return write(rounding.directed(nearest, error, mode))
        return write(rounding.sum_to_odd(high, low, "rn"))

    return form.computes(convert, target, [source])


def _to_integer(form: Form, target: str, source: str) -> Step:
    """It always saturates. A NaN gives 0, or the top bit alone if either side has 64 bits."""
    form.allow("sat")
    to_whole, read = _TO_WHOLE[form.one_of(_TO_WHOLE)], floating.reader(source, form.has("ftz"))
    dtype, limits = TYPES[target], np.iinfo(TYPES[target])
    for_nan = np.array(source == "f64" or limits.bits == 64, dtype) << (limits.bits - 1)

    def convert(a: Array) -> Array:
        whole = to_whole(read(a))
        fits = (whole >= limits.min) & (whole < limits.max + 1.0)
        outside = np.where(whole > 0, dtype.type(limits.max), dtype.type(limits.min))
        return np.where(fits, whole.astype(dtype), np.where(np.isnan(whole), for_nan, outside))

    return form.computes(convert, target, [source])


def _between_floats(form: Form, target: str, source: str) -> Step:
    if (target, source) == ("f32", "bf16") and not form.modifiers:  # even a NaN keeps its bits
        return form.computes(lambda a: a.astype(np.uint32) << 16, "b32", [source])
    to_whole = _TO_WHOLE.get(form.choice(_TO_WHOLE), np.positive)
    mode, flushes = form.choice(rounding.TO_WHOLE, default="rn"), form.has("ftz")
    read = floating.reader(source, flushes and source == "f32" and target != "f16")
    write = floating.writer(form, target, mode, flushes and target == "f32")
    if not target.endswith("x2"):
        return form.computes(lambda a: write(to_whole(read(a))), target, [source])

    def pack(upper: Array, lower: Array) -> Array:
        return write(np.stack(np.broadcast_arrays(read(lower), read(upper)), axis=1))

    return form.computes(pack, target, [source, source])


def _pack(form: Form) -> Step:
    """Two integers, saturated to a few bits each, with the low bits of a third above them."""
    form.require("sat")
    kind = form.choice(_PACKED_BITS) or next(iter(form.types), "")
    if not (bits := _PACKED_BITS.get(kind)):
        raise Unknown

    def pack(upper: Array, lower: Array, rest: Array | int = 0) -> Array:
        high, low = (saturated(x, kind[0], bits) & ((1 << bits) - 1) for x in (upper, lower))
        return rest << 2 * bits | high << bits | low

    return form.computes(pack, "u32", ["s32", "s32"] if bits == 16 else ["s32", "s32", "s32"])
