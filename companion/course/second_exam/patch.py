"""What a patch to a C++ or Triton kernel is made of, and the fields that its inputs share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from companion.course.cells import Cell
from companion.course.review_exam.patch import (
    Case,
    Claim,
    Field,
    InvalidCase,
    Rig,
    is_number,
    is_whole,
    quoted,
)
from companion.course.wholes import listed, whole
from companion.emulator import Run

MOST_LISTED, LARGEST_VALUE = 4096, 1000
LONGEST_READ = 100_000  # of a list that is too long; past this it is refused unread
MOST_BYTES = 2**32  # of an array that a kernel touches only here and there
ONLY_TOUCHED_PAGES = "It may have up to 4 GiB, of which only the pages that are used take memory."


class Launch(NamedTuple):
    run: Run
    output: np.ndarray


def _as_meant(name: str, field: Field, given: Any) -> Any:
    """`2e9` is a whole number, and a number alone is a list of one."""
    if field.accepts(given):
        return given
    if not field.accepts([1]):  # it takes a number, and not a list
        return whole(given) if field.accepts(whole(given)) else given
    items = [given] if isinstance(given, Real) else listed(given, LONGEST_READ)
    if not items:
        return given
    meant = [x if field.accepts([x]) else whole(x) for x in items]
    # A quotation of a long list would leave out the item that is at fault.
    for at, item in enumerate(meant):
        if not field.accepts([item]):
            found = quoted(items[at])
            raise InvalidCase(f"`{name}[{at}]` is {found}; `{name}` must be {field.allowed}.")
    if not field.accepts(meant):
        raise InvalidCase(f"`{name}` has {len(meant):,} items; it must be {field.allowed}.")
    return meant


class Contract(Rig[Launch]):
    """Its `run` takes a kernel, and then the fields."""

    def read(self, given: Any) -> Case:
        if isinstance(given, dict):
            known = (name for name in self.fields if name in given)
            given = given | {x: _as_meant(x, self.fields[x], given[x]) for x in known}
        return super().read(given)


@dataclass(frozen=True, repr=False, eq=False)
class Patch:
    """Only what its author would send. Its verdict is in `key.py`."""

    name: str
    title: str
    description: str
    rig: Contract
    old: Cell
    changes: Sequence[tuple[str, str]]
    tests: Sequence[Case]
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
