"""Grading lesson 03's device functions in the simulator, and working out why a wrong one is."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note, quoted
from companion.course.tracing import Counted
from companion.hardware.cuda import cuda
from companion.hardware.limits import WARP
from companion.hardware.simulator import BarrierError, launch

SLOTS = 8
Function = Callable[..., Any]


def _call_in_turn(function: Function, values: list, slots: Any, results: list) -> None:
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    for given, found in zip(values, results, strict=True):
        found[ty][tx] = function(given[ty][tx], slots)


def _run(function: Function, values: np.ndarray) -> tuple[np.ndarray, int] | str:
    """One block calls it once for each of `values`. Gives results and stores, or a fault."""
    slots, results = Counted(np.full(SLOTS, np.nan)), np.full(values.shape, None).tolist()
    function = cuda.jit(getattr(function, "py_func", function), device=True)
    try:
        launch(_call_in_turn, 1, values.shape[:0:-1], function, values.tolist(), slots, results)
    except BarrierError as error:
        return (
            f"{error}. On a GPU that can hang. Every lane must reach every shuffle, and every "
            "thread every barrier, so keep both outside any `if` on `tx`."
        )
    except IndexError as error:
        return (
            f"you reached outside the {SLOTS} slots: {quoted(error)}. A GPU "
            "would not tell you. Which threads need to touch a slot at all?"
        )
    if not all(isinstance(row[0], numbers.Real) for found in results for row in found):
        return (
            "thread 0 of a row returned no number. End with a `return` that every thread reaches."
        )
    return np.array(results, float), len(slots.writers)


def _why_wrong_sum(got: float, values: np.ndarray, row: int) -> str:
    totals, block_x = values.sum(axis=1), values.shape[1]
    if np.isnan(got):
        return (
            "It read a slot that no thread had filled yet. Is there a barrier between the stores "
            "and the loads, and do both use the same slot numbers?"
        )
    if got == values[row, 0]:
        return "That is its own value. A shuffle changes nothing: add what it returns."
    if block_x < WARP and got > totals[row]:
        return (
            "It took in too much. A warp holds several rows here, so how far may a shuffle reach?"
        )
    if block_x > WARP and got == values[row, :WARP].sum():
        return "That is the first warp's total. Shuffles cannot leave a warp; the slots can."
    if block_x > WARP and len(values) > 1:  # the same row alone in a block has passed
        return "Do two rows share a slot? Each warp of the whole block needs one of its own."
    if block_x > WARP:
        return (
            "Check three things. Does a shuffle reach further than 16? Does thread 0 add its own "
            "warp's total twice? Does any lane but a warp's first store to a slot?"
        )
    return "Follow it by hand. Each round halves the distance, down to and including 1."


def grade_block_sum(block_sum: Function) -> Feedback:
    for block in (2, 1), (8, 1), (32, 1), (1, 4), (4, 8), (8, 16), (64, 1), (64, 2), (128, 2):
        case = f"a {block} block"
        note(case)
        values = np.random.default_rng(1).integers(11, 999, block[::-1]) / 4
        if isinstance(outcome := _run(block_sum, values[None]), str):
            return not_yet(f"With {case}, {outcome}")
        (results,), stores = outcome
        for row, (got, want) in enumerate(zip(results[:, 0], values.sum(axis=1), strict=True)):
            if got != want:
                cause = _why_wrong_sum(got, values, row)
                return not_yet(
                    f"With {case}, row {row} should give {want:g} and gave {got:g}. {cause}"
                )
        if stores > (warps := -(-values.size // WARP)):
            return not_yet(
                f"Right values, over budget: {stores} stores to `slots` with {case}, which has "
                f"{warps} warp(s). Shuffle first, so that one lane stores for each warp."
            )
    return passed(
        "Shuffles within each warp, one slot for each, and a barrier before they are read."
    )


def grade_share(share: Function) -> Feedback:
    for block in (4, 1), (4, 2), (64, 1), (64, 2):
        case = f"a {block} block"
        note(case)
        values = (
            np.random.default_rng(2).permutation(2 * block[0] * block[1]).reshape(2, *block[::-1])
            + 0.5
        )
        if isinstance(outcome := _run(share, values), str):
            return not_yet(f"With {case}, {outcome}")
        for call, row, tx in np.argwhere(outcome[0] != values[:, :, :1]):
            got, want = outcome[0][call, row, tx], values[call, row, 0]
            cause = "Only thread 0 may store, each row needs its own slot, and all must read."
            if np.isnan(got) and not call:
                cause = "Nothing was there yet. Is there a barrier between the store and the load?"
            elif got == values[1, row, 0]:
                cause = (
                    "That is the second call's total: a fast thread came back and overwrote the "
                    "slot before this one had read it. What would hold it back?"
                )
            return not_yet(
                f"With {case}, in call {call + 1}, thread {tx} of row {row} should get {want:g} "
                f"and got {got:g}. {cause}"
            )
    return passed("One barrier makes readers wait for the writer; the other, the writer for them.")
