"""Tensor cores. A matrix is spread over a warp's registers, and each lane's share is a fragment.

A layout is a table, by lane and by element of its fragment, of places in the flattened matrix.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.checking import shadow
from companion.emulator.checking.checker import Access, Taints
from companion.emulator.errors import PtxError
from companion.emulator.instructions import rounding
from companion.emulator.instructions.memory import space_of, will_store
from companion.emulator.instructions.table import Form, Unknown, instruction
from companion.emulator.instructions.warp import EVERY_LANE, Collective, Exchange, Results, aligned
from companion.emulator.ptx.syntax import TYPES, Operand
from companion.hardware.limits import WARP

Array = np.ndarray
_BITS = {
    "f16": 16,
    "bf16": 16,
    "tf32": 32,
    "f32": 32,
    "f64": 64,
    "s32": 32,
    "s8": 8,
    "u8": 8,
    "s4": 4,
    "u4": 4,
}
_MMA_SHAPES = {
    "f16": ("m16n8k8", "m16n8k16"), "bf16": ("m16n8k8", "m16n8k16"), "tf32": ("m16n8k4", "m16n8k8"),
    "f64": ("m8n8k4",), **dict.fromkeys(("s8", "u8"), ("m8n8k16", "m16n8k16", "m16n8k32")),
    **dict.fromkeys(("s4", "u4"), ("m8n8k32", "m16n8k32", "m16n8k64")),
}  # fmt: skip
_WMMA_SHAPES = "m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4"


@cache
def _tiled(rows: int, columns: int, run: int) -> Array:
    """`mma`'s layout. A tile has 8 rows of 4 runs, a run for each lane; tiles go down, then across."""
    lane, element = np.indices((WARP, rows * columns // WARP))
    across, down = np.divmod(element // run, rows // 8)
    return (8 * down + lane // 4) * columns + (4 * across + lane % 4) * run + element % run


class Fragment(NamedTuple):
    kind: str  # of the elements
    rows: int
    columns: int
    run: int  # of neighbours in a row, that one lane holds
    copies: int = 1  # `wmma` holds float16 operands more than once

    @property
    def register(self) -> str:
        return "b64" if self.kind == "f64" else "b32"

    @property
    def per_register(self) -> int:
        return max(32 // _BITS[self.kind], 1)

    @property
    def layout(self) -> Array:
        return np.tile(_tiled(self.rows, self.columns, self.run), self.copies)

    def registers(self, form: Form, operand: Operand) -> tuple[Operand, ...]:
        return form.items(operand, self.layout.shape[1] // self.per_register)

    def spread_out(self, elements: Array) -> Array:
        """From fragments to a matrix for each warp."""
        matrix = np.empty((len(elements), self.rows * self.columns), elements.dtype)
        matrix[:, self.layout] = elements
        return matrix.reshape(-1, self.rows, self.columns)

    def unpacked(self, registers: list[Array]) -> Array:
        """The matrices, as bits."""
        words, bits = np.stack(registers, axis=2)[..., None], _BITS[self.kind]
        shifts = np.arange(0, self.per_register * bits, bits, dtype=words.dtype)
        return self.spread_out((words >> shifts & (1 << bits) - 1).reshape(len(words), WARP, -1))

    def packed(self, matrices: Array, taints: Taints) -> Results:
        def by_register(values: Array) -> Array:
            return values.reshape(len(values), -1)[:, self.layout].reshape(
                len(values), WARP, -1, self.per_register
            )

        shifts = np.arange(self.per_register, dtype=np.uint64) * _BITS[self.kind]
        words = (by_register(matrices).astype(np.uint64) << shifts).sum(axis=3)
        marks = None if taints is None else by_register(taints).min(axis=3)
        return [
            (words[..., i], None if marks is None else marks[..., i]) for i in range(words.shape[2])
        ]

    def numbers(self, registers: list[Array]) -> Array:
        bits, spare = self.unpacked(registers), 64 - _BITS[self.kind]
        if self.kind[0] in "us":
            return (
                bits.astype(np.int64) << spare >> spare if self.kind[0] == "s" else bits
            ).astype(float)
        bits = bits & 0xFFFFE000 if self.kind == "tf32" else bits  # the low bits are ignored
        return rounding.widened(bits.astype(f"u{TYPES[self.kind].itemsize}"), self.kind)

    def taints(self, taints: list[Array]) -> Array:
        return self.spread_out(np.stack(taints, axis=2).repeat(self.per_register, axis=2))


def _shape(form: Form, shapes: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    """Each matrix's rows and columns. B is held transposed."""
    m, n, k = map(int, re.findall(r"\d+", form.one_of(*shapes)))
    return {"a": (m, k), "b": (n, k), "c": (m, n), "d": (m, n)}


def _fragment(form: Form, role: str, kind: str, shapes: dict[str, tuple[int, int]]) -> Fragment:
    if kind not in _BITS:
        raise Unknown
    (rows, columns), is_sum = shapes[role], role in "cd"
    run = 2 if is_sum else max(32 // _BITS[kind], 1)
    if columns % (4 * run):
        raise Unknown
    is_repeated = form.opcode == "wmma" and kind == "f16" and not is_sum
    return Fragment(kind, rows, columns, run, 512 // (rows * columns) if is_repeated else 1)


def _product(form: Form, kinds: list[str], shapes: dict[str, tuple[int, int]]) -> Collective:
    """D = A·B + C, summed exactly and rounded once. A GPU keeps fewer bits while it sums."""
    saturates = form.has("satfinite")
    d, *inputs = (_fragment(form, *pair, shapes) for pair in zip("dabc", kinds, strict=True))
    if d.kind not in ("f16", "f32", "f64", "s32"):
        raise Unknown
    result, *operands = form.take(4)
    groups = [
        [form.source(x, f.register) for x in f.registers(form, y)]
        for f, y in zip(inputs, operands, strict=True)
    ]
    ends = np.cumsum([0, *map(len, groups)])

    def multiply(warps: Exchange) -> Results:
        def split(values: list[Array]) -> Any:
            return zip(
                inputs,
                (values[start:end] for start, end in zip(ends, ends[1:], strict=False)),
                strict=True,
            )

        a, b, c = (fragment.numbers(values) for fragment, values in split(warps.values))
        total, taints = np.einsum("wmk,wnk->wmn", a, b) + c, None
        if warps.taints:
            a, b, c = (fragment.taints(values) for fragment, values in split(warps.taints))
            taints = np.maximum(np.maximum(a.max(axis=2)[:, :, None], b.max(axis=2)[:, None]), c)
        if d.kind == "s32":
            return d.packed(
                (total.clip(-(2**31), 2**31 - 1) if saturates else total).astype(np.int64)
                & 0xFFFFFFFF,
                taints,
            )
        held = rounding.held(rounding.rounded(total, d.kind, "rn"), d.kind)
        return d.packed(held.view(f"u{held.itemsize}"), taints)

    targets = [form.target(x, d.register) for x in d.registers(form, result)]
    return Collective(
        form.name, EVERY_LANE, targets, [x for group in groups for x in group], multiply
    )


def _kinds(form: Form) -> list[str]:
    """4-bit types are no register's, so they are still among the modifiers."""
    kinds = [word for word in form.name.split(".") if word in _BITS]
    form.modifiers = [word for word in form.modifiers if word not in _BITS]
    return kinds


@instruction("mma")
def mma(form: Form) -> Collective:
    aligned(form)
    kinds = _kinds(form)
    if len(kinds) != 4 or (form.one_of("row", "col"), form.one_of("row", "col")) != ("row", "col"):
        raise Unknown
    form.has("rn")
    return _product(form, kinds, _shape(form, _MMA_SHAPES.get(kinds[1], ())))


def _lanes_and_addresses(
    warps: Exchange, addresses: Array, used: slice = slice(None)
) -> tuple[Array, Array, Array]:
    if warps.taints:
        warps.checker.use(warps.where, warps.taints[0][:, used], "goes into an address")
    is_there = np.zeros(warps.members.shape, bool)
    is_there[:, used] = warps.members[:, used] != 0
    return is_there, warps.lanes[is_there], addresses[is_there].astype(np.int64)


def _load(
    warps: Exchange,
    addresses: Array,
    space: int,
    itemsize: int,
    items: int,
    used: slice = slice(None),
) -> tuple[Array, Array]:
    """Values and their taints, by warp, lane and item."""
    is_there, *request = _lanes_and_addresses(warps, addresses, used)
    data, found = warps.checker.load(
        Access(warps.where, shadow.READ, space, *request, itemsize, items), may_pair=False
    )
    values = np.zeros((*is_there.shape, items), f"u{itemsize}")
    taints = np.zeros(values.shape, np.uint8)
    values[is_there], taints[is_there] = data.view(values.dtype), 0 if found is None else found
    return values, taints


_EIGHT_BY_EIGHT = Fragment("f16", 8, 8, 2)


@instruction("ldmatrix", ["b16"])
def ldmatrix(form: Form) -> Collective:
    """Eight lanes give the addresses of a matrix's rows, and all 32 get two of its values."""
    aligned(form), form.one_of("m8n8")
    count, transposes, space = (
        int(form.one_of("x1", "x2", "x4")[1]),
        form.has("trans"),
        space_of(form),
    )
    result, address = form.take(2)
    base, offset = form.pointer(address)

    def load(warps: Exchange) -> Results:
        rows, taints = _load(
            warps, warps.values[0] + np.int64(offset), space, 2, 8, slice(8 * count)
        )
        results = []
        for first in range(0, 8 * count, 8):
            matrix, marks = (
                x[:, first : first + 8].swapaxes(1, 1 + transposes) for x in (rows, taints)
            )
            results += _EIGHT_BY_EIGHT.packed(matrix, marks if marks.any() else None)
        return results

    return Collective(
        form.name,
        EVERY_LANE,
        [form.target(x, "b32") for x in form.items(result, count)],
        [base],
        load,
    )


@instruction("movmatrix", ["b16"])
def movmatrix(form: Form) -> Collective:
    aligned(form), form.one_of("m8n8"), form.one_of("trans")
    result, given = form.take(2)

    def transpose(warps: Exchange) -> Results:
        taints = _EIGHT_BY_EIGHT.taints(warps.taints).mT if warps.taints else None
        return _EIGHT_BY_EIGHT.packed(_EIGHT_BY_EIGHT.unpacked(warps.values).mT, taints)

    return Collective(
        form.name, EVERY_LANE, [form.target(result, "b32")], [form.source(given, "b32")], transpose
    )


@instruction("wmma")
def wmma(form: Form) -> Collective:
    """The manual does not say how these fragments are laid out, so we use `mma`'s layout."""
    aligned(form)
    action, shapes, kinds = (
        form.one_of("load", "store", "mma"),
        _shape(form, _WMMA_SHAPES),
        _kinds(form),
    )
    if action == "mma":
        form.one_of("row", "col"), form.one_of("row", "col"), form.has("rn")
        kinds = [kinds[0], "f16", "f16", kinds[1]] if len(kinds) == 2 else kinds
        if len(kinds) != 4:
            raise Unknown
        return _product(form, kinds, shapes)
    role, space = form.one_of("a", "b", "c", "d"), space_of(form)
    fragment, size = _fragment(form, role, form.type, shapes), TYPES[form.type].itemsize
    is_by_rows = (form.one_of("row", "col") == "row") != (role == "b")
    first, second, *stride = form.take(3, 2)
    registers, address = (first, second) if action == "load" else (second, first)
    if not stride:
        raise PtxError("the emulator needs its stride")
    (base, offset), registers = form.pointer(address), fragment.registers(form, registers)
    sources = [base, form.source(*stride, "s32")]
    outer, inner = np.divmod(_tiled(*fragment[1:4]), fragment.columns)[:: 1 if is_by_rows else -1]

    def addresses(warps: Exchange) -> Array:
        """By element, warp and lane."""
        start, step = (x.astype(np.int64) for x in warps.values[:2])
        return start + offset + size * (outer.T[:, None] * step + inner.T[:, None])

    def load(warps: Exchange) -> Results:
        loaded = [_load(warps, each, space, size, 1) for each in addresses(warps)]
        once = fragment._replace(copies=1)
        values, taints = (
            once.spread_out(np.concatenate(x, axis=2)) for x in zip(*loaded, strict=True)
        )
        return fragment.packed(values, taints if taints.any() else None)

    def store(warps: Exchange) -> Results:
        matrices = fragment.unpacked(warps.values[2:]).astype(f"u{size}")
        marks = fragment.taints(warps.taints[2:]) if warps.taints else None
        for places, each in zip(fragment.layout.T, addresses(warps), strict=True):
            is_there, *request = _lanes_and_addresses(warps, each)
            data, taints = (
                x if x is None else x.reshape(len(x), -1)[:, places][is_there, None]
                for x in (matrices, marks)
            )
            warps.checker.store(
                Access(warps.where, shadow.WRITE, space, *request, size),
                data.view(np.uint8),
                taints,
            )
        return []

    if action == "load":
        return Collective(
            form.name,
            EVERY_LANE,
            [form.target(x, fragment.register) for x in registers],
            sources,
            load,
        )
    will_store(form, space, size)
    return Collective(
        form.name,
        EVERY_LANE,
        [],
        sources + [form.source(x, fragment.register) for x in registers],
        store,
    )
