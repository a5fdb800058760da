"""What a patch to a C++ or Triton kernel is made of, and the fields that its inputs share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from companion.course.cells import Cell
from companion.course.review_exam.patch import (
    Claim,
    Field,
    Fields,
    Rig,
    is_number,
    is_whole,
)
from companion.course.wholes import listed
from companion.emulator import Run

MOST_LISTED, LARGEST_VALUE = 4096, 1000
MOST_BYTES = 2**32  # of an array that a kernel touches only here and there
ONLY_TOUCHED_PAGES = "It may have up to 4 GiB, of which only the pages that are used take memory."


class Launch(NamedTuple):
    run: Run
    output: np.ndarray


Contract = Rig[Launch]  # whose `run` takes a kernel, and then the fields


@dataclass(frozen=True, repr=False, eq=False)
class Patch:
    """Only what its author would send. Its verdict is in `key.py`."""

    name: str
    title: str
    description: str
    rig: Contract
    old: Cell
    changes: Sequence[tuple[str, str]]
    tests: Sequence[Fields]
    claim: Claim

    @property
    def new(self) -> Cell:
        return self.old.edited(*self.changes)


def kernel_in(file: str) -> Cell:
    return Cell.read(Path(__file__).with_name("patches") / file)


def multiple_of(step: int, meaning: str, most: int) -> Field:
    allowed = f"a multiple of {step}, from {step} to {most:,}"
    return Field(meaning, allowed, lambda x: is_whole(x, step, most) and x % step == 0)


def is_list_of(given: Any, accepts: Callable[[Any], bool], most: int = MOST_LISTED) -> bool:
    items = listed(given, most)
    return bool(items) and all(map(accepts, items or ()))


def is_moderate(value: Any) -> bool:
    return is_number(value, LARGEST_VALUE)


def values_of(
    what: str,
    each: str = f"numbers from −{LARGEST_VALUE:,} to {LARGEST_VALUE:,}",
    accepts: Callable[[Any], bool] = is_moderate,
) -> Field:
    """Every patch has this field, so that its presence says nothing about a patch."""
    return Field(
        f"Repeated to fill {what}. With `None`, the values are random",
        f"a list of 1 to {MOST_LISTED:,} {each}",
        lambda given: given is None or is_list_of(given, accepts),
        None,
    )


def whole_values_of(what: str, least: int, most: int) -> Field:
    each = f"whole numbers from {least} to {most}".replace("-", "−")
    return values_of(what, each, lambda value: is_whole(value, least, most))


def filled(values: Any, *shape: int, dtype: DTypeLike = np.float32, seed: int = 0) -> np.ndarray:
    """The learner's values, over and over, or else normal ones that are the same on every run."""
    if values is None:
        return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
    return np.resize(np.array([*map(float, values)]), shape).astype(dtype)


def filled_with_wholes(values: Any, least: int, most: int, *shape: int) -> np.ndarray:
    if values is None:
        return np.random.default_rng(0).integers(least, most, shape, endpoint=True)
    return filled(values, *shape, dtype=np.int64)


def unwritten(*shape: int) -> np.ndarray:
    """An output in which any value that a kernel leaves alone is wrong."""
    return np.full(shape, np.nan, np.float32)
