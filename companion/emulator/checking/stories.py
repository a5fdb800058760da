"""The words of each finding: which threads, which lines, which element, and what would mend it."""

from typing import NamedTuple

from companion.emulator.checking import shadow
from companion.emulator.checking.memory import SPACES, Region
from companion.hardware.limits import WARP


class Dialect(NamedTuple):
    """How the kernel's language spells the cures."""

    barrier: str
    warp_barrier: str
    fence: str


CPP = Dialect("`__syncthreads()`", "`__syncwarp()`", "`__threadfence()`")
NUMBA = Dialect("`cuda.syncthreads()`", "`cuda.syncwarp()`", "`cuda.threadfence()`")
TRITON = Dialect("`tl.debug_barrier()`", "`tl.debug_barrier()`", "a release")
VERBS = {
    shadow.READ: "reads",
    shadow.ATOMIC_READ: "reads",
    shadow.WRITE: "writes",
    shadow.START_COPY: "starts an asynchronous copy into",
    shadow.END_COPY: "copies asynchronously into",
    shadow.ATOMIC: "atomically updates",
    shadow.OBSERVING_ATOMIC: "atomically updates",
}


class Side(NamedTuple):
    """One of a race's two accesses."""

    thread: int
    name: str
    kind: int


def race(first: Side, second: Side, element: str, padded: int, dialect: Dialect, *at: str) -> str:
    if first.kind == shadow.START_COPY:
        cure = f"The copy writes until its thread has waited for it, and then {dialect.barrier} shows it to the others."
    elif first.thread // padded != second.thread // padded:
        cure = (
            "They are in different blocks, so no barrier can: it takes atomics on both sides, "
            f"{dialect.fence} with an atomic flag, or a second launch."
        )
    elif first.thread // WARP != second.thread // WARP:
        cure = f"They are in different warps, so it takes {dialect.barrier} between the two."
    else:
        cure = (
            "They share a warp, but its lanes need not run in step: it takes at least "
            f"{dialect.warp_barrier} between the two."
        )
    if at[0] == at[1] and first.thread // padded == second.thread // padded:
        cure += " Or if both are meant to update it, it takes an atomic."
    return (
        f"{first.name} {VERBS[first.kind]} {element} at {at[0]}, and {second.name} "
        f"{VERBS[second.kind]} it at {at[1]}. Nothing orders them. {cure}"
    )


def out_of_bounds(
    thread: str, kind: int, region: Region | None, address: int, size: int, itemsize: int,
    space: int, at: str,
) -> str:  # fmt: skip
    if region is None:
        pointer = "a null pointer" if abs(address) < 1 << 29 else "a pointer into no argument"
        return f"{thread} {VERBS[kind]} address {address:#x} at {at}, through {pointer}."
    if space and space != region.space:
        wanted, real = (next(x for x in SPACES if SPACES[x] == y) for y in (space, region.space))
        return f"{thread} takes `{region.name}` for {wanted} memory at {at}, but it is {real}."
    index, length = region.index_at(address, itemsize)
    story = f"{thread} {VERBS[kind]} `{region.name}[{index}]` at {at}"
    if region.low <= address < region.high:
        story = f"{thread} {VERBS[kind]} {size} bytes from `{region.name}[{index}]` on at {at}"
    story += f", but `{region.name}` has {length:,} element{'s' * (length != 1)}."
    if index < -(2**16) and 0 <= index + 2**32 < length:
        story += f" That is {index + 2**32:,} less 2³², so a 32-bit offset has wrapped round."
    return story


def bad_index(thread: str, name: str, axis: int, index: int, length: int, at: str) -> str:
    story = f"{thread} indexes `{name}` with {index} at {at}, but its axis {axis} has length {length:,}."
    return story + " numba would count from the end, and C++ would not." * (-length <= index < 0)


def misaligned(thread: str, kind: int, region: Region, address: int, size: int, at: str) -> str:
    offset = address - region.start
    return (
        f"{thread} {VERBS[kind]} {size} bytes of `{region.name}` at once at {at}, from byte "
        f"{offset:,} of its allocation. A GPU stops the kernel unless that is a multiple of {size}."
    )


def unwritten(thread: str, element: str, at: str) -> str:
    return f"{thread} reads {element} at {at}, which was never given a first value."


def absent_lane(thread: str, lane: int, at: str) -> str:
    return f"{thread} takes a value from lane {lane} at {at}, which is not in that shuffle."
