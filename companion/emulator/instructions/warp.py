"""Instructions that a warp's lanes run together: shuffles, votes, matches and reductions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator.checking import stories
from companion.emulator.checking.checker import Checker, Origin, Taints
from companion.emulator.checking.findings import DIVERGENT_BARRIER, Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.frames import Frame
from companion.emulator.instructions.memory import scatter
from companion.emulator.instructions.table import Form, Step, Unknown, instruction
from companion.emulator.ptx.operands import Constant, Register, Source
from companion.hardware.limits import ALL_LANES, WARP

Array = np.ndarray
LANE = np.arange(WARP, dtype=np.uint32)
EVERY_LANE = Constant(np.array([ALL_LANES], np.uint32))


class Exchange(NamedTuple):
    """What the warps bring to an instruction. Each array has a row of 32 for each warp."""

    checker: Checker
    where: Where
    lanes: Array  # each one's number in the batch
    members: Array  # for each lane, a mask of those that take part with it; 0 if it takes none
    values: list[Array]  # one for each source
    taints: list[Array] | None

    def named(self) -> Array:
        """By warp, lane and other lane: whether the two take part together."""
        return (self.members[..., None] >> LANE & 1).astype(bool)

    def taint_of_any(self) -> Taints:
        return self.taints and (self.named() * self.taints[0][:, None]).max(axis=2)


Results = list[tuple[Array, Taints]]  # one for each target


@dataclass(frozen=True)
class Collective:
    name: str  # lanes at two places can meet, if this is the same
    mask: Source
    targets: list[Register]
    sources: list[Source]
    exchange: Callable[[Exchange], Results]


def syncwarp(form: Form) -> Collective:
    form.one_of("sync")
    return Collective(form.name, form.source(*form.take(1), "b32"), [], [], lambda _: [])


def shuffled(warps: Exchange, mode: str) -> Results:
    """The third operand holds a mask that cuts the warp into segments, and a segment's limit."""
    value, step, limits = warps.values
    lane, step, segment = LANE.astype(int), step & 31, limits >> 8 & 31
    start = lane & segment
    limit = start | limits & 31 & ~segment
    wanted = {"up": lane - step, "down": lane + step, "bfly": lane ^ step}.get(mode)
    wanted = start | step & ~segment if wanted is None else wanted
    is_inside = wanted >= limit if mode == "up" else wanted <= limit
    source = np.where(is_inside, wanted, lane)
    pick = partial(np.take_along_axis, indices=source, axis=1)
    taints = warps.taints and pick(warps.taints[0])
    is_absent = (warps.members != 0) & (warps.members >> source & 1 == 0)
    for place in np.argwhere(is_absent)[:1]:
        thread = warps.checker.batch.name(warps.lanes[*place])
        tell = partial(stories.absent_lane, thread, source[*place])
        taint = warps.checker.taint(Origin(DIVERGENT_BARRIER, warps.where, tell))
        taints = np.where(is_absent, np.uint8(taint), np.uint8(0) if taints is None else taints)
    return [(pick(value), taints), (is_inside, None)]


@instruction("shfl", ["b32"])
def shfl(form: Form) -> Collective:
    mode, _ = form.one_of("up", "down", "bfly", "idx"), form.one_of("sync")
    result, *operands, mask = form.take(5)
    kinds = zip(form.items(result, 1, 2), ("b32", "pred"), strict=False)
    targets, sources = [form.target(*x) for x in kinds], [form.source(x, "b32") for x in operands]
    return Collective(
        form.name, form.source(mask, "b32"), targets, sources, partial(shuffled, mode=mode)
    )


def _as_mask(flags: Array) -> Array:
    """Over the last axis."""
    return np.packbits(flags, axis=-1, bitorder="little").view("<u4")[..., 0]


def voted(warps: Exchange, mode: str) -> Results:
    ayes = _as_mask(warps.values[0])[:, None] & warps.members
    results = {"ballot": ayes, "any": ayes != 0, "all": ayes == warps.members}
    results["uni"] = results["all"] | ~results["any"]
    return [(results[mode], warps.taint_of_any())]


@instruction("vote", ("pred", "b32"))
def vote(form: Form) -> Collective:
    mode, _ = form.one_of("ballot", "any", "all", "uni"), form.one_of("sync")
    result, flag, mask = form.take(3)
    operands = [form.target(result, form.type)], [form.source(flag, "pred")]
    return Collective(form.name, form.source(mask, "b32"), *operands, partial(voted, mode=mode))


def matched(warps: Exchange, mode: str) -> Results:
    (value,), taints = warps.values, warps.taint_of_any()
    same = _as_mask(value[:, :, None] == value[:, None]) & warps.members
    all_same = same == warps.members
    return [(same if mode == "any" else same * all_same, taints), (all_same, taints)]


@instruction("match", ("b32", "b64"))
def match(form: Form) -> Collective:
    mode, _ = form.one_of("any", "all"), form.one_of("sync")
    result, value, mask = form.take(3)
    targets = [
        form.target(*x) for x in zip(form.items(result, 1, 2), ("b32", "pred"), strict=False)
    ]
    sources = [form.source(value, form.type)]
    return Collective(
        form.name, form.source(mask, "b32"), targets, sources, partial(matched, mode=mode)
    )


_REDUCTIONS = {
    "add": np.add, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


@instruction("redux", ("u32", "s32", "b32"))
def redux(form: Form) -> Collective:
    name, _ = form.one_of(*_REDUCTIONS), form.one_of("sync")
    result, value, mask = form.take(3)

    def reduce(warps: Exchange) -> Results:
        (values,), combine = warps.values, _REDUCTIONS[name]
        neutral = values[:, :, None] if name in ("min", "max", "and") else 0  # a lane's own value
        return [
            (
                combine.reduce(np.where(warps.named(), values[:, None], neutral), axis=2),
                warps.taint_of_any(),
            )
        ]

    operands = [form.target(result, form.type)], [form.source(value, form.type)]
    return Collective(form.name, form.source(mask, "b32"), *operands, reduce)


@instruction("activemask", ["b32"])
def activemask(form: Form) -> Step:
    target = form.target(*form.take(1), "b32")

    def step(frame: Frame, lanes: Lanes) -> None:
        warps, places = np.divmod(lanes.numbers, WARP)
        scatter(frame, lanes, [target], np.bincount(warps, 1 << places)[warps, None], None)

    return step


def aligned(form: Form) -> None:
    """Every lane of the warp must run this same instruction."""
    if not (form.has("sync") and form.has("aligned")):
        raise Unknown
