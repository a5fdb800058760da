"""Scatter on the GPU, with its totals in scratch in global memory.

It serves what atomics on the target cannot: a total wider than its cell, a mean, and a replace. The
price is a launch for each stage, because a stage must end in every block before the next starts.
So a wide float16 sum trails PyTorch's, which takes one pass because it rounds at every update.
"""

from functools import cache
from typing import Any, NamedTuple

from companion.hardware.cuda import kernel
from companion.hardware.ptx import widen
from companion.kernels.combining import REPLACE
from companion.kernels.scatter.gpu_cells import Rule, Scratch, add_hit, result, start_total
from companion.kernels.scatter.gpu_layout import (
    THREADS,
    Shape,
    Strided,
    offset,
    places_of,
    position,
)

LOAD, RESET, UPDATE, STORE = range(4)  # in order. RESET runs only without include_self


class SlotSteps(NamedTuple):
    """The steps, in values, that the scratch's three arrays share."""

    outer: int
    cell: int
    lane: int


@cache
def staged_kernel(stage: int, rule: Rule) -> Any:
    """`stage` and `rule` are constants, so their tests compile away.

    If `by_cell`, a place is a cell, and the pass visits every one. Otherwise a place is an update,
    which is cheaper on a wide row. Then updates that hit one cell repeat its LOAD, RESET and STORE.
    Each writes the same value, and reads nothing that its own pass writes, so any order will do.
    """

    @kernel(THREADS)
    def staged_pass(
        shape: Shape, by_cell: bool, target: Strided, width: int, index: Strided, src: Strided,
        scratch: Scratch, steps: SlotSteps, identity: Any,
    ) -> None:  # fmt: skip
        thread = position(shape)
        outer, lane = thread.outer, thread.lane
        for place in places_of(thread):
            cell = place if by_cell else index.data[offset(index, outer, place, lane)]
            if not 0 <= cell < width:
                continue
            slot = outer * steps.outer + cell * steps.cell + lane * steps.lane
            in_target = offset(target, outer, cell, lane)
            if stage == LOAD:
                start_total(rule, scratch, slot, widen(target.data[in_target]))
                if rule.counted or rule.reduction == REPLACE:
                    scratch.counts[slot] = 0
            elif stage == RESET:
                start_total(rule, scratch, slot, identity)
            elif stage == UPDATE:
                add_hit(rule, scratch, slot, place, src.data[offset(src, outer, place, lane)])
            else:
                src_row = offset(src, outer, 0, lane)
                target.data[in_target] = result(rule, scratch, slot, src, src_row)

    return staged_pass
