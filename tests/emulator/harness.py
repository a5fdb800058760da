"""Running forms of instructions, on the emulator or on a GPU, and digesting their results."""

import hashlib
import re

import numpy as np

from tests.emulator.operands import LANES, operands, width_of

_OPERAND = re.compile(r"([<>])([a-z]\w*)")
_START = """
.version 7.8
.target sm_80
.address_size 64
.visible .entry forms(.param .u64 given, .param .u64 found, .param .u64 scratch)
{
.shared .align 128 .b8 tiles[12288]; .local .align 16 .b8 own[16];
.reg .b64 %given, %found, %mine, %wide; .reg .b32 %thread, %lane, %ours, %warp, %at, %half, %word;
mov.u32 %thread, %tid.x; mov.u32 %lane, %laneid; mov.u32 %warp, tiles; mov.u32 %word, %ctaid.x;
mad.lo.u32 %ours, %thread, 96, %warp; mad.lo.s32 %warp, %lane, -96, %ours;
mad.lo.u32 %thread, %word, 128, %thread; and.b32 %half, %lane, 16; shl.b32 %half, 0xFFFF, %half;
ld.param.u64 %given, [given]; ld.param.u64 %found, [found]; ld.param.u64 %mine, [scratch];
mad.wide.u32 %given, %thread, 8, %given; mad.wide.u32 %found, %thread, 8, %found;
mad.wide.u32 %mine, %thread, 32, %mine;
"""


def _declaration(name, bits):
    return f".reg .pred {name};" if bits == 1 else f".reg .b{max(bits, 16)} {name};"


def _load(name, bits, row):
    at = f"[%given+{8 * LANES * row}]"
    if bits == 1:
        return f"ld.global.b32 %word, {at}; setp.ne.b32 {name}, %word, 0;"
    return f"ld.global.b{max(bits, 16)} {name}, {at};"


def _store(name, bits, row):
    at = f"[%found+{8 * LANES * row}]"
    if bits == 1:
        return f"selp.b32 %word, 1, 0, {name}; st.global.b32 {at}, %word;"
    return f"st.global.b{bits} {at}, {name};"


def _scope_for(form, operand_rows, first_result_row):
    """It gives each new operand a row."""
    before, after, place = [], [], 0
    for number, (sign, kind) in enumerate(_OPERAND.findall(form)):
        name, bits = f"%x{number}", width_of(kind)
        form = _OPERAND.sub(name, form, count=1)
        before.append(_declaration(name, bits))
        if sign == "<":
            row = operand_rows.setdefault((kind, place), len(operand_rows))
            before.append(_load(name, bits, row))
            place += 1
        else:
            after.append(_store(name, bits, first_result_row + len(after)))
    return " ".join(["{", *before, form, *after, "bar.warp.sync -1; }"])


def kernel_of(forms):
    """Its PTX, its arguments, and for each form the types of its results."""
    operand_rows, lines, results = {}, [], []
    for form in forms:
        lines.append(_scope_for(form, operand_rows, sum(map(len, results))))
        results.append(result_kinds(form))
    given = np.stack([operands(kind, place) for kind, place in operand_rows])
    found = np.zeros((sum(map(len, results)), LANES), np.uint64)
    scratch = np.zeros((LANES, 4), np.uint64)
    return _START + "\n".join(lines) + "\nret;\n}\n", (given, found, scratch), results


def results_of(forms, launch, at_once=60):
    """For each form, a row of bits for each of its results. `launch(ptx, *arguments)` runs them."""
    results = {}
    for first in range(0, len(forms), at_once):
        ptx, arguments, kinds = kernel_of(some := forms[first : first + at_once])
        launch(ptx, *arguments)
        rows = np.split(arguments[1], np.cumsum([*map(len, kinds)])[:-1])
        results |= dict(zip(some, rows, strict=True))
    return results


def result_kinds(form):
    return [kind for sign, kind in _OPERAND.findall(form) if sign == ">"]


def digest(form, rows):
    """IEEE 754 leaves a NaN's other bits open, and a GPU's float64 passes on an operand's."""
    rows = rows.copy()
    for row, kind in zip(rows, result_kinds(form), strict=True):
        if kind == "f64" and not form.startswith(("selp", "copysign")):
            row[np.isnan(row.view(np.float64))] = 0x7FF8 << 48
    return hashlib.sha256(form.encode() + rows.astype("<u8").tobytes()).digest()[:6]
