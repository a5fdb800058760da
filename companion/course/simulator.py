"""Running a learner's CUDA kernel with no GPU: one Python thread for each GPU thread."""

import math
from typing import Any

import numpy as np

from companion.course.guard import guarded
from companion.hardware.limits import MOST_THREADS_A_BLOCK
from companion.hardware.simulator import launch

MOST_THREADS = 8192  # the simulator starts a few thousand a second


def _launch_and_return(kernel: Any, blocks: Any, threads: Any, args: tuple) -> tuple:
    """The arrays that the kernel changed, and None for every other argument."""
    before = [arg.tobytes() if isinstance(arg, np.ndarray) else None for arg in args]
    launch(kernel, blocks, threads, *args)
    pairs = zip(args, before, strict=True)
    return tuple(arg if old and arg.tobytes() != old else None for arg, old in pairs)


def _count(name: str, sizes: Any) -> int:
    axes = sizes if isinstance(sizes, tuple) else (sizes,)
    if not 1 <= len(axes) <= 3 or not all(isinstance(n, int | np.integer) and n > 0 for n in axes):
        raise ValueError(f"{name} is {sizes!r}; it must be one to three positive integers")
    return math.prod(map(int, axes))


def simulate(kernel: Any, blocks: Any, threads: Any, *args: Any) -> None:
    """`kernel[blocks, threads](*args)` in the simulator. If it fails, the arrays are unchanged."""
    block_count, block_size = _count("blocks", blocks), _count("threads", threads)
    if block_size > MOST_THREADS_A_BLOCK:
        raise ValueError(f"threads is {threads}; a block holds at most {MOST_THREADS_A_BLOCK}")
    if block_count * block_size > MOST_THREADS:
        raise ValueError(
            f"that is {block_count * block_size:,} threads; simulate at most {MOST_THREADS:,}"
        )
    outcome = guarded(_launch_and_return, kernel, blocks, threads, args)
    print(outcome.printed, end="")
    if outcome.problem:
        print(f"The kernel did not finish. {outcome.problem}")
        return
    for original, result in zip(args, outcome.value, strict=True):
        if result is not None:
            original[...] = result
