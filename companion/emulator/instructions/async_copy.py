"""`cp.async`. We move the bytes at once. To the race checker, a copy writes until it is awaited."""

from dataclasses import replace

import numpy as np

from companion.emulator.checking.access import READ, START_COPY, Access
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import GLOBAL, SHARED
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.addressing import accessor, drop_hints, space_of
from companion.emulator.instructions.steps import Array, Step
from companion.emulator.instructions.table import Form, Unknown, instruction

_EVEN_THE_OPEN_GROUP = -1  # in place of how many groups may be left


@instruction("cp")
def cp_async(form: Form) -> Step:
    form.require("async")
    if form.has("commit_group"):
        return lambda frame, lanes: frame.copies.commit(lanes)
    if form.has("wait_all"):
        return lambda frame, lanes: frame.copies.wait(lanes, _EVEN_THE_OPEN_GROUP)
    if form.has("wait_group"):
        groups_left = form.constant(form.take(1)[0])
        return lambda frame, lanes: frame.copies.wait(lanes, groups_left)
    return _copy(form)


def _load_first_bytes(checker: Checker, access: Access, counts: Array) -> Array:
    """Each lane reads that many bytes, and gets zeros for the rest."""
    data = np.zeros((len(counts), access.size), np.uint8)
    is_whole = counts >= access.size
    if is_whole.any():
        data[is_whole] = checker.load(access.part(is_whole))[0]
    for byte in range(counts[~is_whole].max(initial=0)):
        has_it = ~is_whole & (byte < counts)
        one_byte = replace(access, addresses=access.addresses + byte, itemsize=1, items=1)
        data[has_it, byte] = checker.load(one_byte.part(has_it))[0][:, 0]
    return data


def _copy(form: Form) -> Step:
    """A fourth operand says how many bytes to read, or is a predicate that says to read none."""
    drop_hints(form)
    to_space, from_space = space_of(form), space_of(form)
    if (to_space, from_space) != (SHARED, GLOBAL) or form.modifiers:
        raise Unknown
    operands = form.take(3, 4)
    if (size := form.constant(operands[2])) not in (4, 8, 16):
        raise PtxError(f"it cannot copy {size} bytes")
    is_predicate = form.register_bits(operands[-1]) == 1
    amount = form.source(operands[-1], "pred" if is_predicate else "u32")
    target = accessor(form, operands[0], START_COPY, SHARED, 4, size // 4)
    source = accessor(form, operands[1], READ, GLOBAL, 4, size // 4)

    def copy(frame: Frame, lanes: Lanes) -> None:
        counts = lanes.each(amount.read(frame.files, lanes.index))
        if is_predicate:
            counts = np.where(counts, 0, size)
        data = np.zeros((lanes.count, size), np.uint8)
        if readers := lanes.where(reads := counts > 0):
            data[reads] = _load_first_bytes(frame.checker, source(frame, readers), counts[reads])
        frame.checker.store(access := target(frame, lanes), data, None)
        frame.copies.start(access)

    return copy
