"""The words of each finding: which threads, which lines, which element, and what would mend it.

The last parameters of a story are the names of its finding's places.
"""

from collections.abc import Callable
from typing import NamedTuple

from companion.emulator.checking.access import (
    ATOMIC,
    ATOMIC_READ,
    END_COPY,
    OBSERVING_ATOMIC,
    READ,
    START_COPY,
    WRITE,
    Access,
)
from companion.emulator.checking.geometry import Geometry
from companion.emulator.checking.memory import GENERIC, SPACES, Region
from companion.hardware.limits import WARP


class Dialect(NamedTuple):
    """How the kernel's language spells the cures."""

    barrier: str
    warp_barrier: str
    fence: str
    has_replicas: bool = False  # its compiler gives one element to several threads


CPP = Dialect("`__syncthreads()`", "`__syncwarp()`", "`__threadfence()`")
NUMBA = Dialect("`cuda.syncthreads()`", "`cuda.syncwarp()`", "`cuda.threadfence()`")
TRITON = Dialect("`tl.debug_barrier()`", "`tl.debug_barrier()`", "a release", has_replicas=True)
_VERBS = {
    READ: "reads",
    ATOMIC_READ: "reads",
    WRITE: "writes",
    START_COPY: "starts an asynchronous copy into",
    END_COPY: "copies asynchronously into",
    ATOMIC: "atomically updates",
    OBSERVING_ATOMIC: "atomically updates",
}
_SPACE_NAMES = {space: name for name, space in SPACES.items()}


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


class Side(NamedTuple):
    """One of a race's two accesses."""

    thread: int
    kind: int


def _cure(first: Side, second: Side, padded: int, dialect: Dialect) -> str:
    if first.kind == START_COPY:
        return (
            "The copy writes until its thread has waited for it, and then "
            f"{dialect.barrier} shows it to the others."
        )
    if first.thread // padded != second.thread // padded:
        return (
            "They are in different blocks, so no barrier can: it takes atomics on both sides, "
            f"{dialect.fence} with an atomic flag, or a second launch."
        )
    if first.thread // WARP != second.thread // WARP:
        return f"They are in different warps, so it takes {dialect.barrier} between the two."
    return (
        "They share a warp, but its lanes need not run in step: it takes at least "
        f"{dialect.warp_barrier} between the two."
    )


def _cure_for_two_writes(
    first: Side, second: Side, padded: int, dialect: Dialect, is_one_line: bool
) -> str:
    """A barrier would only choose whose value is lost."""
    cure = (
        "Either value may be left, so let only one of them write, or give each a place of its own, "
        "or combine their values with an atomic."
    )
    if first.thread // padded != second.thread // padded:
        return f"{cure} They are in different blocks, so no barrier can help."
    if is_one_line:
        return f"{cure} A barrier helps only if a later turn of a loop is meant to overwrite it."
    is_one_warp = first.thread // WARP == second.thread // WARP
    barrier = f"at least {dialect.warp_barrier}" if is_one_warp else dialect.barrier
    return f"{cure} If one is meant to overwrite the other, it takes {barrier} between the two."


def race(
    first: Side, second: Side, element: str, geometry: Geometry, dialect: Dialect, first_at: str,
    second_at: str,
) -> str:  # fmt: skip
    cure = _cure(first, second, geometry.padded, dialect)
    is_one_block = first.thread // geometry.padded == second.thread // geometry.padded
    if first.kind == second.kind == WRITE:
        cure = _cure_for_two_writes(first, second, geometry.padded, dialect, first_at == second_at)
    elif first_at == second_at and is_one_block:
        cure += " Or if both are meant to update it, it takes an atomic."
    return (
        f"{geometry.name(first.thread)} {_VERBS[first.kind]} {element} at {first_at}, and "
        f"{geometry.name(second.thread)} {_VERBS[second.kind]} it at {second_at}. "
        f"Nothing orders them. {cure}"
    )


def wild_pointer(thread: str, access: Access, address: int, at: str) -> str:
    pointer = "a null pointer" if abs(address) < 1 << 29 else "a pointer into no argument"
    return f"{thread} {_VERBS[access.kind]} address {address:#x} at {at}, through {pointer}."


def outside(thread: str, access: Access, address: int, region: Region, at: str) -> str:
    if access.space not in (GENERIC, region.space):
        wanted, real = _SPACE_NAMES[access.space], _SPACE_NAMES[region.space]
        return f"{thread} takes `{region.name}` for {wanted} memory at {at}, but it is {real}."
    index, length = region.index_at(address, access.itemsize)
    touched = f"`{region.name}[{index}]`"
    if region.low <= address < region.high:
        touched = f"{access.size} bytes from {touched} on"
    story = (
        f"{thread} {_VERBS[access.kind]} {touched} at {at}, but `{region.name}` has "
        f"{counted(length, 'element')}."
    )
    if index < -(2**16) and 0 <= index + 2**32 < length:
        story += f" That is {index + 2**32:,} less 2³², so a 32-bit offset has wrapped round."
    return story


def bad_index(thread: str, name: str, axis: int, index: int, length: int, at: str) -> str:
    story = (
        f"{thread} indexes `{name}` with {index} at {at}, but its axis {axis} has length "
        f"{length:,}."
    )
    if -length <= index < 0:
        story += " numba would count from the end, and C++ would not."
    return story


def misaligned(thread: str, access: Access, address: int, region: Region, at: str) -> str:
    return (
        f"{thread} {_VERBS[access.kind]} {access.size} bytes of `{region.name}` at once at {at}, "
        f"from byte {address - region.start:,} of its allocation. A GPU stops the kernel unless "
        f"that is a multiple of {access.size}."
    )


def unwritten(thread: str, element: str, at: str) -> str:
    return f"{thread} reads {element} at {at}, which was never given a first value."


def absent_lane(thread: str, lane: int, at: str) -> str:
    return f"{thread} takes a value from lane {lane} at {at}, which is not in that shuffle."


def garbage_used(tell_origin: Callable[[str], str], purpose: str, origin_at: str, at: str) -> str:
    return f"{tell_origin(origin_at)} That value {purpose} at {at}."


def mask_without_caller(thread: str, lane: int, mask: int, at: str) -> str:
    return (
        f"{thread} runs {at} with the mask {mask:#010x}, which leaves out its own lane, {lane}. "
        "A mask must name every lane that makes the call."
    )


def too_few_come(thread: str, at: str) -> str:
    return f"{thread} waits at {at} for more threads than ever come."


def deadlock(
    thread: str, mask: int | None, other: str, other_mask: int | None, at: str, other_at: str
) -> str:
    """A thread at a barrier has no mask."""
    with_mask = "" if other_mask is None else f" with the mask {other_mask:#010x}"
    cure = "All must reach the same barrier."
    if mask is not None:
        cure = f"Every lane in the mask {mask:#010x} must make the same call."
    return (
        f"{thread} waits at {at} for {other}, which waits at {other_at}{with_mask}. On a GPU, "
        f"that can hang. {cure}"
    )


def different_barriers(thread: str, other: str, at: str, other_at: str) -> str:
    return (
        f"{thread} waits at the barrier at {at}, and {other} at another, at {other_at}. All of a "
        "block's threads must reach the same one, so move it out of the branches."
    )


def gone_round(thread: str, mask: int | None, other: str, at: str) -> str:
    cure = "Keep a barrier outside any `if` or loop that only some threads enter."
    if mask is not None:
        cure = f"Every lane in the mask {mask:#010x} must make the call."
    return (
        f"{thread} waits at {at} for {other}, which goes round it and carries on. On a GPU, that "
        f"can hang. {cure}"
    )


def endless(thread: str, budget: int, at: str) -> str:
    return (
        f"{thread} is still going at {at}, and the launch has used up its budget of instructions, "
        "so it was stopped. If that loop does end, pass a larger budget, such as "
        f"budget={10 * budget:_}."
    )
