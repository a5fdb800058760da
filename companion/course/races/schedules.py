"""Reading a trace of `group_norm`: which sum each slot held when each warp read it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from companion.emulator.checking.trace import Event
from companion.hardware.limits import WARP

SLOT_BYTES = 4


class Step(NamedTuple):
    action: str  # "read" or "write", of the slots; "barrier"; or "other"
    line: int
    warps: list[int]
    held: dict[int, int]  # afterwards: for each slot that is set, which of the two sums it is of
    misled: list[int]  # the warps that read a part of the wrong sum


def slots_of(event: Event) -> np.ndarray:
    return event.offsets // SLOT_BYTES


def steps(trace: list[Event]) -> Iterator[Step]:
    """The turns of a loop over `x` or `y` make one step."""
    held: dict[int, int] = {}
    done: Counter[tuple[str, int]] = Counter()  # how often each warp has read, and written
    last = None
    for event in trace:
        warps = np.unique(event.threads // WARP).tolist()
        action = event.action if event.is_shared or event.action == "barrier" else "other"
        if action == "other" and last and last.line == event.line.number and warps[0] in last.warps:
            continue
        misled = set()
        if event.is_shared:
            for warp, slot in np.c_[event.threads // WARP, slots_of(event)].tolist():
                if action == "write":
                    held[slot] = done[action, warp]
                elif held[slot] != done[action, warp]:
                    misled.add(warp)
            done.update((action, warp) for warp in warps)
        yield (last := Step(action, event.line.number, warps, dict(held), sorted(misled)))


def misled_warps(trace: list[Event]) -> list[int]:
    return sorted({warp for step in steps(trace) for warp in step.misled})


def in_words(warps: list[int]) -> str:
    if len(warps) < 2:
        return f"warp {warps[0]}" if warps else "no warp"
    return f"warps {', '.join(map(str, warps[:-1]))} and {warps[-1]}"
