"""Grading lesson 00's functions, and working out why a wrong one is wrong."""

import math
import numbers
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.guard import note, quoted
from companion.course.tracing import Counted
from companion.hardware.simulator import BarrierError, launch

TILE_THREADS = 8


def grade_floor(floor_seconds: Callable[..., Any]) -> Feedback:
    for flops, moved, peak, bandwidth in (60, 80, 30, 10), (900, 50, 40, 20), (7e9, 3e8, 9e10, 2e9):
        call = f"`floor_seconds({flops:g}, {moved:g}, {peak:g}, {bandwidth:g})`"
        note(call)
        got, compute, memory = (
            floor_seconds(flops, moved, peak, bandwidth),
            flops / peak,
            moved / bandwidth,
        )
        if not isinstance(got, numbers.Real):
            return not_yet(f"{call} gave `{got!r}`. Return one number of seconds.")
        if math.isclose(got, max(compute, memory)):
            continue
        guesses = [
            (
                compute + memory,
                "The processor computes while data is moving, so the times overlap.",
            ),
            (min(compute, memory), "That is the time of one job. The other is not done yet."),
            (max(compute, memory) // 1, "`//` rounds down. Use `/`."),
        ]
        causes = (cause for guess, cause in guesses if math.isclose(got, guess))
        cause = next(causes, "A time is an amount divided by its rate. Work out both.")
        return not_yet(f"{call} should be {max(compute, memory):g} and is {got:g}. {cause}")
    return passed("The slower of the two jobs sets the floor, and the other hides behind it.")


def _irregular(length: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(11, 99, length) / 4


def _first_difference(name: str, got: np.ndarray, want: np.ndarray) -> str | None:
    wrong = np.flatnonzero(~np.isclose(got, want))
    return (
        f"{name}[{wrong[0]}] should be {want[wrong[0]]:g} and is {got[wrong[0]]:g}."
        if len(wrong)
        else None
    )


def _launch_or_explain(kernel: Any, blocks: int, threads: int, *args: Any) -> str | None:
    try:
        launch(kernel, blocks, threads, *args)
    except BarrierError as error:
        return (
            f"{error}. On a GPU that can hang. Put it outside every `if`, and before any `return`."
        )
    except IndexError as error:
        cause = "Which threads have no value, and what stops them?"
        if any(f"with size {len(arg)}" in str(error) for arg in args if isinstance(arg, Counted)):
            cause += " Check each index against the length of its own array."
        else:
            cause = "Each block has a small tile of its own. Index it with `t`, not `i`."
        return f"you reached outside an array: {quoted(error)}. A GPU would not tell you. {cause}"
    except TypeError as error:
        if "Dim3" in str(error):
            return "an index has three axes, and you need one: write `cuda.blockIdx.x`, and so on."
        if "Counted" in str(error):
            return "you used a whole array. A thread handles one value, such as `x[i]`."
        raise
    return None


def grade_scale_and_add(kernel: Any) -> Feedback:
    for length, threads in (4, 4), (8, 4), (5, 4), (45, 32):
        blocks = math.ceil(length / threads)
        case = f"{length} values, in blocks of {threads} threads"
        note(case)
        x, y = Counted(_irregular(length, 1)), Counted(_irregular(length, 2))
        old, want = y.values.copy(), y.values + 1.5 * x.values
        if problem := _launch_or_explain(kernel, blocks, threads, 1.5, x, y):
            return not_yet(f"With {case}, {problem}")
        if max(Counter(y.writers).values(), default=0) > 1:
            return not_yet(
                f"With {case}, one thread stored several values. Every thread runs this whole "
                "function, so it needs no loop: each works out one index, and handles that."
            )
        if difference := _first_difference("y", y.values, want):
            cause = "Each thread should add `a * x[i]` to the `y[i]` that is there."
            if not y.writers:
                cause = "Nothing was stored. Assign to `y[i]`."
            elif blocks > 1 and (y.values == old).any():
                cause = (
                    "`threadIdx.x` starts from 0 in every block. Skip `blockDim.x` values for "
                    "each block before this one."
                )
            return not_yet(f"With {case}: {difference} {cause}")
    return passed("One thread for each value, and those past the end do nothing.")


class _SlowForOddThreads(Counted):
    """Makes a missing barrier show every time, where a GPU would show it now and then."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer) and index % 2:
            time.sleep(0.05)
        return super().__getitem__(index)


def grade_differences(kernel: Any) -> Feedback:
    for length in 8, 13, 9, 17, 27:
        blocks = math.ceil(length / TILE_THREADS)
        case = f"{length} values, in blocks of {TILE_THREADS} threads"
        note(case)
        x, out = _SlowForOddThreads(_irregular(length, 3)), Counted(np.full(length - 1, np.nan))
        if problem := _launch_or_explain(kernel, blocks, TILE_THREADS, x, out):
            return not_yet(f"With {case}, {problem}")
        want = np.diff(x.values)
        if difference := _first_difference("out", out.values, want):
            wrong = np.flatnonzero(~np.isclose(out.values, want))
            cause = (
                "Was the neighbour's slot filled when it was read? Every thread must store, then "
                "all must pass `cuda.syncthreads()`, and only then may any read."
            )
            if np.allclose(out.values, -want):
                cause = "The sign is wrong: it is the next value minus this one."
            elif np.isnan(out.values[wrong[0]]) and len(out.writers) < len(want):
                cause = "No thread stored it. Which indices does your last `if` let through?"
            elif wrong.tolist() == [length - 2] and length % TILE_THREADS != 1:
                cause = "No slot holds the last value of `x`. Guard its load with `len(x)`."
            elif (wrong % TILE_THREADS == TILE_THREADS - 1).all():
                cause = "That thread's neighbour is in the next block. Who fills the last slot?"
            return not_yet(f"With {case}: {difference} {cause}")
        if sum(x.loads) > length + blocks:
            return not_yet(
                f"Right values, over budget: {sum(x.loads)} loads from `x` with {case}, where "
                f"{length + blocks} are allowed. Read both operands from the shared tile."
            )
    return passed(
        "Each value is loaded once and used twice: nearly half the loads, for one barrier."
    )
