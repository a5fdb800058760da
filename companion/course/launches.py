"""Running an exercise's CUDA kernel on the emulator, where any finding fails it."""

import inspect
import linecache
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np

from companion.course.specification import Fault, Function, Specification
from companion.emulator import CompileError, Counts, Finding
from companion.emulator.checking.trace import Event
from companion.emulator.kernel import Kernel
from companion.emulator.routes.numba import NumbaKernel
from companion.hardware.cuda import CAN_COMPILE
from companion.resources import PACKAGE

BUDGET = 20_000_000  # several times what any solution needs, and a second or two of an endless loop
# In most exercises, two threads at one line mean a wrong index, which no barrier or atomic cures.
WRONG_INDEX = "Should both of them touch that place? Look at the index, and at its guard."
LinesOf = Callable[[str], list[str]]  # of a file
_HEADLINES = {
    "race": "has a race",
    "out_of_bounds": "reaches outside an array",
    "misaligned": "makes a misaligned access",
    "uninitialized": "uses a value that nothing has set",
    "divergent_barrier": "misuses a barrier or a shuffle",
    "endless": "seems not to end",
}


def told(finding: Finding, lines_of: LinesOf = linecache.getlines) -> str:
    """It follows "The kernel". A notebook shows no line numbers, so the lines are quoted."""
    story = re.sub(r" \(called from line \d+ of grading\.py\)", "", finding.story)
    story = re.sub(r"line \d+ of grading\.py", "the check's own kernel", story)
    story = re.sub(r" If that loop does end.*", "", story)
    theirs = sorted(line for line in finding.lines if not line.file.startswith(str(PACKAGE)))
    if len({line.file for line in theirs}) == 1:
        story = story.replace(f" of {PurePath(theirs[0].file).name}", "")
    texts = {n: "".join(lines_of(file)[n - 1 : n]).strip() for file, n in theirs}
    quoted = "".join(f"\nLine {number} is `{text}`" for number, text in texts.items() if text)
    return f"{_HEADLINES[finding.kind]}. {story}{quoted}"


def _told_in_an_exercise(finding: Finding, lines_of: LinesOf, advice: str) -> str:
    is_in_caller = any(line.file.startswith(str(PACKAGE)) for line in finding.lines)
    if finding.kind == "race" and len(finding.lines) == 1:
        finding = replace(finding, story=re.sub("Nothing orders them.*", advice, finding.story))
    elif finding.kind == "divergent_barrier" and is_in_caller and "shuffle" not in finding.story:
        story = "Some threads return while others wait at a barrier. All must reach it."
        finding = replace(finding, story=story)
    return told(finding, lines_of)


@dataclass(frozen=True)
class _Compiled:
    """Marks an answer that `launch` must compile."""

    function: Function


def _itself(function: Function) -> Function:
    return function


@lru_cache(maxsize=4)
def _loaded(answer: Any, caller: Function) -> Any:
    if isinstance(answer, Kernel):
        return answer
    if isinstance(answer, _Compiled):
        return NumbaKernel(caller(answer.function))
    return NumbaKernel(caller(answer), as_python=True)


@dataclass(frozen=True)
class Accesses:
    events: list[Event]
    arguments: list[str]  # as the learner names them
    counts: Counts

    def count(self, action: str, argument: int | None = None) -> Counter[tuple[int, int]]:
        """How often each (block, thread) did that to an argument, or else to shared memory."""
        return Counter(
            who
            for event in self.events
            if event.action == action
            and (event.is_shared if argument is None else event.array == self.arguments[argument])
            for who in zip(event.blocks, event.threads, strict=True)
        )

    def at_barriers(self) -> Counter[tuple[int, int]]:
        """How many barriers each (block, thread) passed."""
        barriers = (event for event in self.events if event.action == "barrier")
        return Counter(who for x in barriers for who in zip(x.blocks, x.threads, strict=True))


def launch(
    answer: Any,
    blocks: Any,
    threads: Any,
    *args: Any,
    caller: Function = _itself,
    advice: str = WRONG_INDEX,
) -> Accesses:
    """Of C++ or Python. For a device function, `caller` makes the kernel that calls it.

    `advice` is for a race between threads that are at the same line.
    """
    try:
        run = _loaded(answer, caller)[blocks, threads](*args, budget=BUDGET, trace=True)
    except CompileError as error:
        reason = str(error).partition(": ")[2]
        raise Fault(f"does not compile: {reason}") from None
    if run.findings:
        kinds = sorted({finding.kind for finding in run.findings})
        results = [arg.tobytes() for arg in args if isinstance(arg, np.ndarray)]
        story = _told_in_an_exercise(run.findings[0], run.sources.lines, advice)
        raise Fault(story, evidence=(kinds, results))
    if isinstance(answer, Kernel):
        return Accesses(run.trace or [], [each.name for each in answer.parameters], run.counts)
    function = getattr(answer, "function", answer)
    names = inspect.signature(getattr(function, "py_func", function)).parameters
    return Accesses(run.trace or [], list(names), run.counts)


def kernel_fault(specification: Specification, answer: Function) -> str | None:
    """As Python first, so that every laptop gives the same reasons, and then compiled."""
    fault = specification.fault(answer)
    if fault or not CAN_COMPILE or isinstance(answer, Kernel):
        return fault
    compiled: Any = _Compiled(answer)
    fault = specification.fault(compiled)
    return fault and f"It is right as Python, but not once it is compiled for a GPU. {fault}"
