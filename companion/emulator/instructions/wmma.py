"""`wmma`. The manual does not say how its fragments are laid out, so we use `mma`'s layout."""

from dataclasses import replace

import numpy as np

from companion.emulator.checking.access import READ, WRITE, Access
from companion.emulator.errors import PtxError
from companion.emulator.instructions import tensor
from companion.emulator.instructions.addressing import space_of
from companion.emulator.instructions.table import Form, instruction
from companion.emulator.instructions.warp import EVERY_LANE, Collective, Results, Warps
from companion.emulator.ptx.syntax import TYPES, Operand

_SHAPES = "m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4"


@instruction("wmma")
def wmma(form: Form) -> Collective:
    form.require("sync", "aligned")
    action, shape = form.one_of(["load", "store", "mma"]), tensor.shape_of(form, _SHAPES)
    kinds = tensor.element_types(form)
    if action == "mma":
        form.allow("row", "col")  # which matter only in memory
        if len(kinds) == 2:  # float16 operands are not named
            kinds = [kinds[0], "f16", "f16", kinds[1]]
        return tensor.product(form, kinds, shape)
    if len(form.operands) == 2:
        raise PtxError("the emulator needs its stride")
    return _load(form, shape) if action == "load" else _store(form, shape)


class _Tile:
    """A matrix in memory. An instruction's first two sources are its address and its stride."""

    def __init__(self, form: Form, shape: tensor.Shape, address: Operand, stride: Operand) -> None:
        role, self.space = form.one_of(["a", "b", "c", "d"]), space_of(form)
        self.fragment = tensor.fragment_for(form, role, form.type, shape)
        self.once, self.itemsize = replace(self.fragment, copies=1), TYPES[form.type].itemsize
        base, self._offset = form.pointer(address)
        self.sources = [base, form.source(stride, "s32")]
        rows, columns = np.divmod(self.once.layout.T, self.once.columns)
        is_by_rows = (form.one_of(["row", "col"]) == "row") != (role == "b")  # B is transposed
        self._outer, self._inner = (rows, columns) if is_by_rows else (columns, rows)

    def accesses(self, warps: Warps, kind: int) -> list[Access]:
        """One for each element of a fragment."""
        start, stride = warps.values[0].astype(np.int64) + self._offset, warps.values[1]
        is_there, accesses = warps.members != 0, []
        for outer, inner in zip(self._outer, self._inner, strict=True):
            addresses = start + self.itemsize * (outer * stride + inner)
            accesses.append(
                tensor.access_by(warps, is_there, kind, self.space, addresses, self.itemsize)
            )
        return accesses


def _load(form: Form, shape: tensor.Shape) -> Collective:
    result, address, stride = form.take(3)
    tile = _Tile(form, shape, address, stride)

    def load(warps: Warps) -> Results:
        is_there = warps.members != 0
        loaded = [tensor.load_by(warps, is_there, each) for each in tile.accesses(warps, READ)]
        values = np.concatenate([values for values, _ in loaded], axis=2)
        taints = np.concatenate([taints for _, taints in loaded], axis=2)
        return tile.fragment.packed(tile.once.matrices(values), tile.once.matrices(taints))

    targets = form.targets(result, tile.fragment.register_type, tile.fragment.registers)
    return Collective(form.name, EVERY_LANE, targets, tile.sources, load)


def _store(form: Form, shape: tensor.Shape) -> Collective:
    address, given, stride = form.take(3)
    tile = _Tile(form, shape, address, stride)
    fragment = tile.fragment
    form.effects.note_store(tile.space, tile.itemsize)

    def store(warps: Warps) -> Results:
        is_there, taints = warps.members != 0, None
        values = fragment.elements(fragment.unpacked(warps.values[2:]))[is_there]
        if warps.taints:
            taints = fragment.elements(fragment.taints(warps.taints[2:]))[is_there]
        for i, access in enumerate(tile.accesses(warps, WRITE)):
            data = values[:, i, None].astype(f"u{tile.itemsize}").view(np.uint8)
            warps.checker.store(access, data, None if taints is None else taints[:, i, None])
        return []

    sources = form.sources(given, fragment.register_type, fragment.registers)
    return Collective(form.name, EVERY_LANE, [], tile.sources + sources, store)
