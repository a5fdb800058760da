"""`simulate`: launching a numba kernel from a lesson, with findings told in words."""

import math
from typing import Any, NamedTuple

import numpy as np

from companion.course.guard import guarded, interruptible, is_stub
from companion.course.launches import BUDGET, told
from companion.emulator import CompileError
from companion.emulator.copies import Copies
from companion.emulator.routes.numba import NumbaKernel
from companion.hardware.cuda import CAN_COMPILE
from companion.hardware.limits import MOST_THREADS_A_BLOCK

MOST_THREADS, BUDGET_A_THREAD = 1 << 19, 5000
_WRONG_BUT_HARMLESS = ("race", "uninitialized")  # a GPU would finish, so the results are shown


class _Ended(NamedTuple):
    report: str
    results: Copies | None


def _launch(kernel: Any, blocks: Any, threads: Any, copies: Copies, as_python: bool) -> _Ended:
    budget = BUDGET + BUDGET_A_THREAD * _count("blocks", blocks) * _count("threads", threads)
    run = NumbaKernel(kernel, as_python=as_python)[blocks, threads](
        *copies.arguments, budget=budget
    )
    fatal = [finding for finding in run.findings if finding.kind not in _WRONG_BUT_HARMLESS]
    report = run.printed + "".join(f"The kernel {told(each)}\n" for each in fatal or run.findings)
    return _Ended(report + "The arrays are unchanged.\n", None) if fatal else _Ended(report, copies)


def _in_a_child(*launch: Any) -> _Ended:
    """Python, unlike PTX, can harm the process that runs it."""
    outcome = guarded(_launch, *launch, True)
    print(outcome.printed, end="")
    return outcome.value or _Ended(f"The kernel did not finish. {outcome.problem}\n", None)


def _count(name: str, sizes: Any) -> int:
    axes = sizes if isinstance(sizes, tuple) else (sizes,)
    if not 1 <= len(axes) <= 3 or not all(isinstance(n, int | np.integer) and n > 0 for n in axes):
        raise ValueError(f"{name} is {sizes!r}; it must be one to three positive integers")
    return math.prod(map(int, axes))


@interruptible()
def simulate(kernel: Any, blocks: Any, threads: Any, *args: Any) -> None:
    """`kernel[blocks, threads](*args)` with no GPU. If it fails, the arrays are unchanged."""
    block_count, block_size = _count("blocks", blocks), _count("threads", threads)
    if block_size > MOST_THREADS_A_BLOCK:
        raise ValueError(f"threads is {threads}; a block holds at most {MOST_THREADS_A_BLOCK}")
    if block_count * block_size > MOST_THREADS:
        raise ValueError(
            f"that is {block_count * block_size:,} threads; simulate at most {MOST_THREADS:,}"
        )
    if is_stub(kernel):
        print("The kernel still has its `raise NotImplementedError` line. Put your code there.")
        return
    args = tuple(np.array(arg) if isinstance(arg, list) else arg for arg in args)
    launch, ended = (kernel, blocks, threads, Copies(args)), None
    if CAN_COMPILE:
        try:
            ended = _launch(*launch, as_python=False)
        except TypeError as error:
            ended = _Ended(f"The kernel did not start: {error}.\n", None)
        except AssertionError as error:
            ended = _Ended(f"The kernel did not finish: {error}.\n", None)
        except CompileError as refusal:
            print(f"A GPU would refuse this, so it runs as plain Python. {refusal}")
    ended = ended or _in_a_child(*launch)
    print(ended.report, end="")
    if ended.results:
        ended.results.write_back(args)
