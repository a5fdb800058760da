"""Grading lesson 09's predictions, paddings, swizzle and shapes. The emulator is the judge."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.launches import Accesses, kernel_fault, launch
from companion.course.memory_traffic import kernels
from companion.course.memory_traffic.kernels import BLOCK, DRAIN, FILL, TILE, Shape, as_shape
from companion.course.memory_traffic.probes import FLOAT_BYTES, Index, probe
from companion.course.specification import Function, Specification
from companion.course.tasks import Number
from companion.course.wholes import listed, whole, wholes
from companion.emulator.checking.stories import counted
from companion.hardware.limits import SECTOR_BYTES

INDICES: dict[str, Index] = {
    "lane + 1": lambda lane: lane + 1,
    "2 * lane": lambda lane: 2 * lane,
    "3 * lane": lambda lane: 3 * lane,
    "lane / 8": lambda lane: lane // 8,
    "64 * lane": lambda lane: 64 * lane,
}
MOST_PADDING, TILE_BYTES = 96, TILE * TILE * FLOAT_BYTES
FRIENDLY, MOST_SHAPES = Shape(2, 32, 32), 8


@dataclass(frozen=True)
class Predictions:
    """A count for each of `INDICES`."""

    unit: str  # a field of `Cost`
    array: str
    question: str  # that leads to the count
    working: str

    def __call__(self, answer: Any) -> Feedback:
        given = wholes(answer, len(INDICES)) or []
        if len(given) != len(INDICES):
            return not_yet(
                f"Give a list of {len(INDICES)} numbers, one whole count for each index."
            )
        wrong = [
            (text, index)
            for (text, index), count in zip(INDICES.items(), given, strict=True)
            if count != getattr(probe(index), self.unit)
        ]
        if not wrong:
            return passed(self.working)
        text, index = wrong[0]
        return not_yet(
            f"You have {len(INDICES) - len(wrong)} of {len(INDICES)}. Look again at "
            f"`{self.array}[{text}]`. Lanes 0, 1, 2 and 31 load the floats at {index(0)}, "
            f"{index(1)}, {index(2)} and {index(31)}. {self.question}"
        )


@dataclass(frozen=True)
class Padding:
    """Any padding will do that lets a warp's load take the fewest wavefronts."""

    index: Callable[[int, int], int]  # from a lane and the floats in a row
    is_wide: bool
    fewest: int
    question: str
    working: str

    def __call__(self, answer: Any) -> Feedback:
        if (padding := whole(answer)) is None or not 0 <= padding <= MOST_PADDING:
            return not_yet(f"Give the padding as a whole number of floats, 0 to {MOST_PADDING}.")
        stride = TILE + padding
        cost = probe(lambda lane: self.index(lane, stride), wide=self.is_wide)
        opening = f"With rows of {stride} floats,"
        if not cost.is_aligned:
            return not_yet(
                f"{opening} row 1 starts at byte {stride * FLOAT_BYTES}, which is not a multiple "
                "of 16. The load is misaligned, and a GPU would stop the kernel."
            )
        takes = f"{opening} the load takes {counted(cost.wavefronts, 'wavefront')}"
        if cost.wavefronts > self.fewest:
            return not_yet(f"{takes}, and it could take {self.fewest}. {self.question}")
        return passed(f"{takes}. {self.working}")


class Percentage(Number):
    """With or without its sign."""

    def __call__(self, answer: Any) -> Feedback:
        return super().__call__(answer.rstrip("% ") if isinstance(answer, str) else answer)


def transpose_one_tile(kernel: Function) -> tuple[np.ndarray, Accesses]:
    x = np.random.default_rng(1).permutation(TILE * TILE).astype(np.float32) + 0.5
    y = np.full_like(x, np.nan)
    return y.reshape(TILE, TILE), launch(kernel, 1, BLOCK, x, y)


def _shared_bytes(accesses: Accesses) -> int:
    ends: dict[str, int] = {}
    for event in (event for event in accesses.events if event.is_shared):
        ends[event.array] = max(ends.get(event.array, 0), int(event.offsets.max()) + event.size)
    return sum(ends.values())


def grade_swizzle(kernel: Function) -> Feedback:
    transposed = Specification(
        ["a 32×32 matrix"],
        lambda function, _: transpose_one_tile(function)[0],
        kernels.SWIZZLED.solved.load(),
        {},
        "row {}, column {} of y",
    )
    if fault := kernel_fault(transposed, kernel):
        return not_yet(fault)
    accesses, opening = transpose_one_tile(kernel)[1], "Right values, over budget:"
    counts, fewest_sectors = accesses.counts, TILE_BYTES // SECTOR_BYTES
    if (sectors := max(counts.load_sectors, counts.store_sectors)) > fewest_sectors:
        return not_yet(
            f"{opening} {sectors:,} sectors of one array, where {fewest_sectors} would do. Keep "
            "the kernel's loops as they were, and change only `place`."
        )
    if (size := _shared_bytes(accesses)) > TILE_BYTES:
        return not_yet(
            f"{opening} the tile spans {size:,} bytes, and the budget is {TILE_BYTES:,}. Can each "
            "row stay in its own 32 floats, in a different order?"
        )
    for doing, wavefronts, which in [
        ("loading the 32 columns", counts.shared_load_wavefronts, "c fixed, as r"),
        ("storing the 32 rows", counts.shared_store_wavefronts, "r fixed, as c"),
    ]:
        if wavefronts > TILE:
            return not_yet(
                f"{opening} {doing} takes {wavefronts:,} wavefronts, and the budget is {TILE}. "
                f"With {which} goes from 0 to 31, which banks does `place(r, c)` visit?"
            )
    return passed("No row and no column has a bank conflict, and the values fit in 32 × 32 floats.")


def _shape(given: Any) -> Shape:
    return as_shape(wholes(given, 3))


def grade_race(given: Any) -> Feedback:
    try:
        shape = _shape(given)
    except ValueError as error:
        return not_yet(f"The check cannot run that, because {error}.")
    if not kernels.trial("merged", shape).run.findings:
        pointer = (
            f"Which of the kernel's loops has gone round only once? Follow the tile from line "
            f"{FILL} to line {DRAIN}, and onwards."
            if shape.matrices == 1
            else "With one value in each matrix, only one thread ever touches the tile."
        )
        return not_yet(f"With {shape}, the kernel has no finding. {pointer}")
    warps = range(BLOCK[1])
    trials = (kernels.trial("merged", shape, order=order) for order in (warps, warps[::-1]))
    wrong = max(np.count_nonzero(trial.y != trial.want) for trial in trials)
    return passed(
        f"With {shape}, there is a race. Nothing orders one turn's read of the tile, at line "
        f"{DRAIN}, before the next turn's write, at line {FILL}. When we let the warps run ahead "
        f"one at a time, {wrong:,} of the {shape.size:,} values came from the wrong matrix."
    )


# For each suspect: what a shape that exposes it has shown, and a pointer if none has.
_LESSONS = {
    "A": (
        "has its barrier under a bounds guard, so some threads never reach it",
        "On which shapes do some threads skip the store, and then go on to another turn?",
    ),
    "B": (
        "uses its second tile for every turn but the first, so those turns still race",
        "Which tile does each turn use? Write down the first few.",
    ),
    "C": (
        "tests `matrix` where it means `turn`, so only the first 8 matrices are protected",
        "When do `matrix` and `turn` differ?",
    ),
}


def grade_shapes(given: Any) -> Feedback:
    if (items := listed(given, MOST_SHAPES, any_order=True)) is None:
        return not_yet(f"Give a list of at most {MOST_SHAPES} shapes.")
    shapes = []
    for place, each in enumerate(items, 1):
        try:
            shapes.append(_shape(each))
        except ValueError as error:
            return not_yet(f"The check cannot run shape {place}, because {error}.")
    if set(shapes) <= {FRIENDLY}:
        return not_attempted(f"All three patches are clean on {FRIENDLY}. Add shapes to the list.")
    caught, survivors = [], []
    for letter, (fault, pointer) in _LESSONS.items():
        exposing = (shape for shape in shapes if kernels.trial(letter, shape).run.findings)
        if shape := next(exposing, None):
            caught.append(f"{tuple(shape)} exposes patch {letter}. It {fault}.")
        else:
            survivors.append(f"Patch {letter} survives. {pointer}")
    tally = f"Your shapes caught {len(caught)} of {len(_LESSONS)}."
    return (not_yet if survivors else passed)("\n".join([tally, *caught, *survivors[:1]]))


@dataclass(frozen=True)
class Claims:
    """The letters of the claims that hold, as a string or a list."""

    supported: str
    questions: Mapping[str, str]  # for each claim, if it is misjudged
    working: str

    def __call__(self, answer: Any) -> Feedback:
        parts = listed(answer, len(self.questions), any_order=True) or [answer]
        text = " ".join(part if isinstance(part, str) else "0" for part in parts)
        chosen = set(re.sub(r"\bAND\b|[\s,;.&+/]", "", text.upper()))
        if not chosen <= set(self.questions):
            return not_yet('That is not a choice of claims. Give their letters, as in `"BC"`.')
        if misjudged := sorted(chosen ^ set(self.supported)):
            return not_yet(
                f"You have judged {len(self.questions) - len(misjudged)} of {len(self.questions)} "
                f"rightly. Look again at claim {misjudged[0]}. {self.questions[misjudged[0]]}"
            )
        return passed(self.working)
