"""Grading lesson 03's device functions."""

from typing import Any, NamedTuple

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import where
from companion.course.launches import kernel_fault, launch
from companion.course.specification import Fault, Function, Specification
from companion.emulator.checking.stories import counted
from companion.hardware.cuda import cuda
from companion.hardware.limits import ALL_LANES, WARP

SLOTS = 8


class Block(NamedTuple):
    x: int
    y: int

    def __str__(self) -> str:
        return f"a ({self.x}, {self.y}) block"

    def values(self, calls: int) -> np.ndarray:
        """For each call, row and thread; all different, and exact in any order of adding."""
        shuffled = np.random.default_rng(1).permutation(4 * calls * self.x * self.y)
        return shuffled[::4].reshape(calls, self.y, self.x) + 1.5


def _caller(answer: Any) -> Function:
    function = cuda.jit(getattr(answer, "py_func", answer), device=True)

    def call_in_turn(values: Any, results: Any) -> None:
        slots = cuda.shared.array(SLOTS, np.float64)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        for call in range(len(values)):
            result = function(values[call, ty, tx], slots)
            if tx < results.shape[2]:
                results[call, ty, tx] = result
        cuda.syncthreads()  # a real caller goes on, so a thread that has returned has not exited

    return call_in_turn


def _run(function: Function, block: Block, calls: int, readers: int) -> tuple[np.ndarray, int]:
    """Gives what each row's first `readers` get from each call, and the stores to `slots`."""
    results = np.full((calls, block.y, readers), np.nan)
    try:
        accesses = launch(function, 1, tuple(block), block.values(calls), results, caller=_caller)
    except TypeError as error:
        if " hold " in str(error) and not where(error):  # the caller's store refused it
            raise Fault(f"did not return one number {error.__notes__[0]}") from None
        raise
    return results, accesses.count("write").total()


def _block_sum(bug: str = "") -> Function:
    def block_sum(value: Any, slots: Any) -> Any:
        tx, ty, width = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x
        distance = (WARP if bug == "whole warp" else min(width, WARP)) // 2
        while distance > (bug == "stops at 2"):
            theirs = cuda.shfl_down_sync(ALL_LANES, value, distance)
            value = theirs if bug == "replaces" else value + theirs * (bug != "discards")
            distance //= 2
        if width > WARP and bug != "one warp":
            warps = width // WARP
            if tx % WARP == 0:
                slots[ty * warps + tx // WARP] = value
            cuda.syncthreads()
            if tx == 0:
                for warp in range(bug != "twice", warps):
                    value += slots[ty * warps + warp]
        return value

    return block_sum


BLOCK_SUM = Specification(
    [
        Block(*sides)
        for sides in [
            (2, 1),
            (8, 1),
            (32, 1),
            (1, 4),
            (4, 8),
            (8, 16),
            (64, 1),
            (64, 2),
            (64, 4),
            (128, 2),
        ]
    ],
    lambda block_sum, block: _run(block_sum, block, calls=1, readers=1)[0][0, :, 0],
    _block_sum(),
    {
        lambda value, slots: value: "returns each thread's own value. Shuffle, and add the result.",
        _block_sum("discards"): "discards each shuffled value. A shuffle does not change `value`, "
        "so add what it returns.",
        _block_sum("replaces"): "replaces its value with each shuffled one, as `=` does. Add them.",
        _block_sum("stops at 2"): "leaves out the last shuffle. The distance halves down to 1, and "
        "1 is included.",
        _block_sum("whole warp"): "always starts from a distance of 16. A warp can hold several "
        "rows, so how far may a shuffle reach?",
        _block_sum("one warp"): "returns only the first warp's total. A shuffle cannot reach "
        "another warp, so pass each warp's total through `slots`.",
        _block_sum("twice"): "adds the first warp's total twice: as thread 0's value, and from "
        "its slot.",
    },
    "the total of row {}",
)


def grade_block_sum(block_sum: Function) -> Feedback:
    if fault := kernel_fault(BLOCK_SUM, block_sum):
        return not_yet(fault)
    for block in BLOCK_SUM.cases:
        stores = _run(block_sum, block, calls=1, readers=1)[1]
        warps = -(-block.x * block.y // WARP)
        if stores > warps:
            return not_yet(
                f"Right values, over budget: {stores} stores to `slots` with {block}, which has "
                f"{counted(warps, 'warp')}. Shuffle first, so that one lane stores for each warp."
            )
    return passed(
        "Each warp sums its lanes with shuffles and stores to one slot, and a barrier comes before "
        "the slots are read."
    )


def _share(total: Any, slots: Any) -> Any:
    if cuda.threadIdx.x == 0:
        slots[cuda.threadIdx.y] = total
    cuda.syncthreads()
    total = slots[cuda.threadIdx.y]
    cuda.syncthreads()
    return total


SHARE = Specification(
    [Block(4, 1), Block(4, 2), Block(64, 1), Block(64, 2)],
    lambda share, block: _run(share, block, calls=2, readers=block.x)[0].T,
    _share,
    {lambda total, slots: total: "returns each thread's own `total`. Return the one in the slot."},
    "what thread ({}, {}) gets from call {}, counting from 0,",
)


def grade_share(share: Function) -> Feedback:
    if fault := kernel_fault(SHARE, share):
        twice = "\nThe check calls it twice, so those two accesses may belong to different calls."
        return not_yet(fault + twice * ("Nothing orders them" in fault))
    return passed(
        "One barrier makes the readers wait for the writer, and the other makes the next writer "
        "wait for the readers."
    )
