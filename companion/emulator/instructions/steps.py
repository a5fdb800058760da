"""A step is what most instructions mean: a function that runs one for some lanes of a frame."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from companion.emulator.checking.findings import Where
from companion.emulator.checking.garbage import BRANCH
from companion.emulator.checking.geometry import Lanes
from companion.emulator.frames import Frame
from companion.emulator.ptx.operands import Index, Register, Source

Array = np.ndarray
Step = Callable[[Frame, Lanes], None]
Operation = Callable[..., Array]  # takes an array for each source
Spread = Callable[[list[Array], list[Array]], Array]  # from values and taints to the result's taint


class Ending:
    """What the others mean: they end a basic block, and the scheduler carries them out."""


def if_any_is(values: list[Array], taints: list[Array]) -> Array:
    return reduce(np.maximum, taints)


def if_all_are(values: list[Array], taints: list[Array]) -> Array:
    """As for a load: half of a word may be garbage that is later thrown away."""
    return reduce(np.minimum, taints)


def _spread_taints(
    frame: Frame, index: Index, targets: Sequence[Register], sources: Sequence[Source],
    spread: Spread,
) -> None:  # fmt: skip
    result = None
    if any(source.key in frame.taints for source in sources):
        values = [source.read(frame.files, index) for source in sources]
        result = spread(values, [frame.taint_of(source, index) for source in sources])
    for target in targets:
        frame.set_taint(target, index, result)


def step_for(
    operation: Operation, target: Register, sources: Sequence[Source], spread: Spread = if_any_is
) -> Step:
    readers = [source.read for source in sources]

    def step(frame: Frame, lanes: Lanes) -> None:
        files, index = frame.files, lanes.index
        if frame.taints:
            _spread_taints(frame, index, [target], sources, spread)
        target.write(files, index, operation(*[read(files, index) for read in readers]))

    return step


def step_for_several(
    operation: Callable[..., Sequence[Array]], targets: Sequence[Register],
    sources: Sequence[Source],
) -> Step:  # fmt: skip
    """The operation gives a new array for each target."""

    def step(frame: Frame, lanes: Lanes) -> None:
        files, index = frame.files, lanes.index
        if frame.taints:
            _spread_taints(frame, index, targets, sources, if_any_is)
        results = operation(*[source.read(files, index) for source in sources])
        for target, result in zip(targets, results, strict=True):
            target.write(files, index, result)

    return step


def guarded(step: Step, guard: Source, lines: Where) -> Step:
    def step_if(frame: Frame, lanes: Lanes) -> None:
        if chosen := lanes.where(frame.decide(guard, lanes, lines, BRANCH)):
            step(frame, chosen)

    return step_if
