"""Tensor cores: `mma`, and the instructions that load and transpose its operands."""

import re
from collections.abc import Sequence

import numpy as np

from companion.emulator.checking.access import READ, Access
from companion.emulator.checking.garbage import ADDRESS
from companion.emulator.checking.geometry import LANE
from companion.emulator.instructions import rounding
from companion.emulator.instructions.addressing import space_of
from companion.emulator.instructions.fragments import ELEMENT_BITS, Fragment, elements_a_register
from companion.emulator.instructions.integer import saturated
from companion.emulator.instructions.steps import Array
from companion.emulator.instructions.table import Form, Unknown, instruction
from companion.emulator.instructions.warp import EVERY_LANE, Collective, Results, Warps

Shape = dict[str, tuple[int, int]]  # the rows and columns of a, b, c and d. B is held transposed
_SHAPES = {
    "f16": ("m16n8k8", "m16n8k16"),
    "bf16": ("m16n8k8", "m16n8k16"),
    "tf32": ("m16n8k4", "m16n8k8"),
    "f64": ("m8n8k4",),
    "s8": ("m8n8k16", "m16n8k16", "m16n8k32"),
    "u8": ("m8n8k16", "m16n8k16", "m16n8k32"),
    "s4": ("m8n8k32", "m16n8k32", "m16n8k64"),
    "u4": ("m8n8k32", "m16n8k32", "m16n8k64"),
}
_EIGHT_BY_EIGHT = Fragment("f16", 8, 8, 2)


def shape_of(form: Form, shapes: Sequence[str]) -> Shape:
    m, n, k = map(int, re.findall(r"\d+", form.one_of(shapes)))
    return {"a": (m, k), "b": (n, k), "c": (m, n), "d": (m, n)}


def element_types(form: Form) -> list[str]:
    """4-bit types are no register's, so they are still among the modifiers."""
    form.allow(*ELEMENT_BITS)
    return [word for word in form.name.split(".") if word in ELEMENT_BITS]


def fragment_for(form: Form, role: str, kind: str, shape: Shape) -> Fragment:
    if kind not in ELEMENT_BITS:
        raise Unknown
    (rows, columns), is_sum = shape[role], role in "cd"
    run = 2 if is_sum else elements_a_register(kind)
    if columns % (4 * run):
        raise Unknown
    is_repeated = form.opcode == "wmma" and kind == "f16" and not is_sum
    return Fragment(kind, rows, columns, run, 512 // (rows * columns) if is_repeated else 1)


def _as_bits(sums: Array, kind: str, saturates: bool) -> Array:
    if kind == "s32":
        return (saturated(sums, "s", 32) if saturates else sums).astype(np.int64) & 0xFFFFFFFF
    held = rounding.held(rounding.rounded(sums, kind, "rn"), kind)
    return held.view(f"u{held.itemsize}")


def product(form: Form, kinds: list[str], shape: Shape) -> Collective:
    """D = A·B + C, summed exactly and rounded once. A GPU keeps fewer bits while it sums."""
    if len(kinds) != 4 or kinds[0] not in ("f16", "f32", "f64", "s32"):
        raise Unknown
    form.allow("rn")
    saturates, (result, *operands) = form.has("satfinite"), form.take(4)
    roles = zip("dabc", kinds, strict=True)
    d, a, b, c = (fragment_for(form, role, kind, shape) for role, kind in roles)
    sources = []
    for fragment, operand in zip((a, b, c), operands, strict=True):
        sources += form.sources(operand, fragment.register_type, fragment.registers)
    of_a, of_c = slice(0, a.registers), slice(a.registers + b.registers, None)
    of_b = slice(of_a.stop, of_c.start)

    def multiply(warps: Warps) -> Results:
        values, taints, garbage = warps.values, warps.taints, None
        sums = np.einsum("wmk,wnk->wmn", a.numbers(values[of_a]), b.numbers(values[of_b]))
        sums += c.numbers(values[of_c])
        if taints:
            by_row, by_column = a.taints(taints[of_a]).max(2), b.taints(taints[of_b]).max(2)
            garbage = np.maximum(by_row[:, :, None], by_column[:, None])
            garbage = np.maximum(garbage, c.taints(taints[of_c]))
        return d.packed(_as_bits(sums, d.kind, saturates), garbage)

    targets = form.targets(result, d.register_type, d.registers)
    return Collective(form.name, EVERY_LANE, targets, sources, multiply)


@instruction("mma")
def mma(form: Form) -> Collective:
    form.require("sync", "aligned")
    kinds, orders = element_types(form), [form.one_of(["row", "col"]) for _ in "ab"]
    if len(kinds) != 4 or orders != ["row", "col"]:
        raise Unknown
    return product(form, kinds, shape_of(form, _SHAPES.get(kinds[1], ())))


def access_by(
    warps: Warps, is_used: Array, kind: int, space: int, addresses: Array, itemsize: int,
    items: int = 1,
) -> Access:  # fmt: skip
    """By the chosen lanes, whose first source is a pointer."""
    if warps.taints:
        warps.checker.origins.use(warps.where, warps.taints[0][is_used], ADDRESS)
    lanes, addresses = warps.lanes[is_used], addresses[is_used]
    return Access(warps.where, kind, space, lanes, addresses, itemsize, items)


def load_by(warps: Warps, is_used: Array, access: Access) -> tuple[Array, Array]:
    """Values and their taints, by warp, lane and item."""
    values = np.zeros((*is_used.shape, access.items), f"u{access.itemsize}")
    taints = np.zeros(values.shape, np.uint8)
    data, garbage = warps.checker.load(access, may_pair=False)
    values[is_used] = data.view(values.dtype)
    if garbage is not None:
        taints[is_used] = garbage
    return values, taints


@instruction("ldmatrix", ["b16"])
def ldmatrix(form: Form) -> Collective:
    """Eight lanes give the addresses of a matrix's rows, and all 32 get two of its values."""
    form.require("sync", "aligned", "m8n8")
    count, transposes = int(form.one_of(["x1", "x2", "x4"])[1]), form.has("trans")
    space, (result, address) = space_of(form), form.take(2)
    base, offset = form.pointer(address)

    def load(warps: Warps) -> Results:
        is_used = (warps.members != 0) & (8 * count > LANE)
        access = access_by(warps, is_used, READ, space, warps.values[0] + np.int64(offset), 2, 8)
        rows, taints = load_by(warps, is_used, access)
        results = []
        for first in range(0, 8 * count, 8):
            matrix, marks = rows[:, first : first + 8], taints[:, first : first + 8]
            if transposes:
                matrix, marks = matrix.mT, marks.mT
            results += _EIGHT_BY_EIGHT.packed(matrix, marks)
        return results

    return Collective(form.name, EVERY_LANE, form.targets(result, "b32", count), [base], load)


@instruction("movmatrix", ["b16"])
def movmatrix(form: Form) -> Collective:
    form.require("sync", "aligned", "m8n8", "trans")
    result, given = form.take(2)

    def transpose(warps: Warps) -> Results:
        taints = _EIGHT_BY_EIGHT.taints(warps.taints).mT if warps.taints else None
        return _EIGHT_BY_EIGHT.packed(_EIGHT_BY_EIGHT.unpacked(warps.values).mT, taints)

    targets, sources = [form.target(result, "b32")], [form.source(given, "b32")]
    return Collective(form.name, EVERY_LANE, targets, sources, transpose)
