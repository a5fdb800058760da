"""Instructions that a warp's lanes run together: shuffles, votes, matches and reductions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator.checking import stories
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import DIVERGENT_BARRIER, Where
from companion.emulator.checking.garbage import Origin, Taints
from companion.emulator.checking.geometry import LANE, LANE_BITS, Lanes, as_masks
from companion.emulator.frames import Frame
from companion.emulator.instructions.steps import Array, Ending, Step
from companion.emulator.instructions.table import Form, instruction
from companion.emulator.ptx.operands import Constant, Register, Source
from companion.emulator.ptx.syntax import Operand
from companion.hardware.limits import ALL_LANES, WARP

EVERY_LANE = Constant(np.array([ALL_LANES], np.uint32))


class Warps(NamedTuple):
    """What the warps bring to an instruction. Each array has a row of 32 for each warp."""

    checker: Checker
    where: Where
    lanes: Array  # each one's number in the batch
    members: Array  # for each lane, a mask of those that take part with it; 0 if it takes none
    values: list[Array]  # one for each source
    taints: list[Array]  # likewise, or none if there is no garbage

    def together(self) -> Array:
        """By warp, lane and other lane: whether the two take part together."""
        return self.members[..., None] & LANE_BITS != 0

    def taint_of_any(self) -> Taints:
        return (self.together() * self.taints[0][:, None]).max(axis=2) if self.taints else None


Results = list[tuple[Array, Taints]]  # one for each target


@dataclass(frozen=True)
class Collective(Ending):
    name: str  # lanes at two places can meet, if this is the same
    mask: Source
    targets: list[Register]
    sources: list[Source]
    operation: Callable[[Warps], Results]


def _word_and_flag(form: Form, operand: Operand) -> list[Register]:
    """`d` or `d|p`."""
    pairs = zip(form.items(operand, 1, 2), ("b32", "pred"), strict=False)
    return [form.target(item, kind) for item, kind in pairs]


def _with_mask(
    form: Form, targets: list[Register], sources: list[Source],
    operation: Callable[[Warps], Results],
) -> Collective:  # fmt: skip
    """The mask is the last operand."""
    form.require("sync")
    return Collective(form.name, form.source(form.operands[-1], "b32"), targets, sources, operation)


def syncwarp(form: Form) -> Collective:
    form.take(1)
    return _with_mask(form, [], [], lambda _: [])


def _source_lanes(mode: str, step: Array, bounds: Array) -> tuple[Array, Array]:
    """The lane that each reads, and whether that is the one it asked for.

    `bounds` holds a mask that cuts the warp into segments, and a segment's limit.
    """
    lane, step, segment = LANE.astype(int), step & 31, bounds >> 8 & 31
    start = lane & segment
    limit = start | (bounds & 31 & ~segment)
    if mode == "up":
        wanted = lane - step
    elif mode == "down":
        wanted = lane + step
    elif mode == "bfly":
        wanted = lane ^ step
    else:
        wanted = start | (step & ~segment)
    is_inside = wanted >= limit if mode == "up" else wanted <= limit
    return np.where(is_inside, wanted, lane), is_inside


def _shuffle(mode: str, warps: Warps) -> Results:
    value, step, bounds = warps.values
    source, is_inside = _source_lanes(mode, step, bounds)
    rows = np.arange(len(source))[:, None]
    taints = warps.taints[0][rows, source] if warps.taints else None
    is_absent = (warps.members != 0) & (warps.members & LANE_BITS[source] == 0)
    if is_absent.any():
        thread = warps.checker.batch.name(warps.lanes[is_absent][0])
        tell = partial(stories.absent_lane, thread, source[is_absent][0])
        taints = np.zeros(source.shape, np.uint8) if taints is None else taints
        origin = Origin(DIVERGENT_BARRIER, warps.where, tell)
        taints[is_absent] = warps.checker.origins.taint_for(origin)
    return [(value[rows, source], taints), (is_inside, None)]


@instruction("shfl", ["b32"])
def shfl(form: Form) -> Collective:
    mode = form.one_of(["up", "down", "bfly", "idx"])
    result, *operands, _ = form.take(5)
    sources = [form.source(operand, "b32") for operand in operands]
    return _with_mask(form, _word_and_flag(form, result), sources, partial(_shuffle, mode))


_VOTES = {
    "ballot": lambda ayes, members: ayes,
    "any": lambda ayes, members: ayes != 0,
    "all": lambda ayes, members: ayes == members,
    "uni": lambda ayes, members: (ayes == 0) | (ayes == members),
}


@instruction("vote", ("pred", "b32"))
def vote(form: Form) -> Collective:
    outcome, (result, flag, _) = _VOTES[form.one_of(_VOTES)], form.take(3)

    def count(warps: Warps) -> Results:
        ayes = as_masks(warps.values[0]) & warps.members
        return [(outcome(ayes, warps.members), warps.taint_of_any())]

    return _with_mask(form, [form.target(result, form.type)], [form.source(flag, "pred")], count)


@instruction("match", ("b32", "b64"))
def match(form: Form) -> Collective:
    needs_all, (result, given, _) = form.one_of(["any", "all"]) == "all", form.take(3)

    def compare(warps: Warps) -> Results:
        (value,), taints = warps.values, warps.taint_of_any()
        same = as_masks(value[:, :, None] == value[:, None])[..., 0] & warps.members
        are_all_same = same == warps.members
        if needs_all:
            same = np.where(are_all_same, same, 0)
        return [(same, taints), (are_all_same, taints)]

    return _with_mask(form, _word_and_flag(form, result), [form.source(given, form.type)], compare)


_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


@instruction("redux", ("u32", "s32", "b32"))
def redux(form: Form) -> Collective:
    name, kind, (result, given, _) = form.one_of(_REDUCTIONS), form.type, form.take(3)

    def reduce(warps: Warps) -> Results:
        (values,) = warps.values
        neutral = values[:, :, None] if name in ("min", "max", "and") else 0  # a lane's own value
        terms = np.where(warps.together(), values[:, None], neutral)
        return [(_REDUCTIONS[name].reduce(terms, axis=2), warps.taint_of_any())]

    return _with_mask(form, [form.target(result, kind)], [form.source(given, kind)], reduce)


@instruction("activemask", ["b32"])
def activemask(form: Form) -> Step:
    target = form.target(form.take(1)[0], "b32")

    def step(frame: Frame, lanes: Lanes) -> None:
        warps, places = np.divmod(lanes.numbers, WARP)
        frame.assign(target, lanes, np.bincount(warps, 1 << places)[warps])

    return step
