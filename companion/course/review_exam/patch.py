"""What a patch under review is made of, and the rig that runs it on an input."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from companion.course import wholes

Fields = dict[str, Any]  # of an input, by name
REQUIRED = object()
LONGEST_READ = 100_000  # of a list that is too long; past this it is refused unread
Outcome = TypeVar("Outcome")


class Case(Fields):
    """An input, as a learner writes it."""

    def __init__(self, *others: Any, **fields: Any) -> None:
        try:
            super().__init__(*others, **fields)
        except (TypeError, ValueError):
            hint = "Name each field, as in `Case(rows=16)`. The patch lists its fields."
            raise TypeError(hint) from None


class InvalidCase(ValueError):
    """Its text is for the learner."""


def quoted(value: Any) -> str:
    try:
        return f"`{reprlib.repr(value)}`"
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a huge number"


@dataclass(frozen=True)
class Field:
    meaning: str
    allowed: str
    accepts: Callable[[Any], bool]
    default: Any = REQUIRED

    def read(self, name: str, given: Any) -> Any:
        value = given if given is REQUIRED or self.accepts(given) else self._as_meant(name, given)
        if value is REQUIRED or not self.accepts(value):
            found = "missing" if given is REQUIRED else quoted(given)
            raise InvalidCase(f"`{name}` is {found}; it must be {self.allowed}.")
        # A small NumPy integer would wrap round in the arithmetic on sizes.
        return int(value) if isinstance(value, np.integer) else value

    def _as_meant(self, name: str, given: Any) -> Any:
        """`2e9` is a whole number, and a number alone is a list of one."""
        if not self.accepts([1]):  # it takes no list
            return given if (number := wholes.whole(given)) is None else number
        items = [given] if isinstance(given, Real) else wholes.listed(given, LONGEST_READ)
        if not items:
            return given
        meant = [x if self.accepts([x]) else wholes.whole(x) for x in items]
        # A quotation of a long list would leave out the item that is at fault, and its length.
        for at, item in enumerate(meant):
            if not self.accepts([item]):
                found = quoted(items[at])
                raise InvalidCase(f"`{name}[{at}]` is {found}; `{name}` must be {self.allowed}.")
        if len(meant) > reprlib.aRepr.maxlist and not self.accepts(meant):
            raise InvalidCase(f"`{name}` has {len(meant):,} items; it must be {self.allowed}.")
        return meant


def is_whole(value: Any, least: int, most: int) -> bool:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return is_integer and least <= value <= most


def is_number(value: Any, most: float) -> bool:
    is_real = isinstance(value, int | float | np.integer | np.floating)
    return is_real and bool(-most <= value <= most)


def whole(meaning: str, least: int, most: int) -> Field:
    allowed = f"a whole number from {least} to {most:,}"
    return Field(meaning, allowed, lambda value: is_whole(value, least, most))


def flag(meaning: str, default: bool) -> Field:
    return Field(meaning, "True or False", lambda x: isinstance(x, bool | np.bool_), default)


def one_of(meaning: str, options: Sequence[str], default: Any = REQUIRED) -> Field:
    allowed = "one of " + ", ".join(f'"{option}"' for option in options)
    return Field(meaning, allowed, lambda x: isinstance(x, str) and x in options, default)


class Run(NamedTuple):
    values: np.ndarray
    counts: Mapping[str, int]  # less is better, for each
    detail: str = ""  # what was launched


class Expected(NamedTuple):
    values: np.ndarray  # by NumPy in float64, with none of the code under review
    tolerance: np.ndarray | float


@dataclass(frozen=True)
class Rig(Generic[Outcome]):
    """How one topic's code is called, checked and counted."""

    topic: str
    about: str
    fields: Mapping[str, Field]
    run: Callable[..., Outcome]  # this and the next two take the fields by keyword
    expect: Callable[..., Expected]
    objection: Callable[..., str | None] = lambda **case: None  # to fields that are valid alone

    def read(self, given: Any) -> Fields:
        """The case with its defaults filled in, if it is valid."""
        names = ", ".join(f"`{name}`" for name in self.fields)
        if not isinstance(given, dict):
            raise InvalidCase(f"{quoted(given)} is not a `Case(...)`. The fields are {names}.")
        for name in given.keys() - self.fields.keys():
            raise InvalidCase(f"This patch has no field {quoted(name)}. It has {names}.")
        case = {
            name: field.read(name, given.get(name, field.default))
            for name, field in self.fields.items()
        }
        if objection := self.objection(**case):
            raise InvalidCase(objection)
        return case


@dataclass(frozen=True)
class Claim:
    """What the author concludes from a benchmark, in a form that an input can refute."""

    when: str
    covers: Callable[[Fields], bool]
    count: str
    factor: float  # infinite, if the count is to vanish
    before: Fields  # the benchmark's input to the old code
    after: Fields | None = None  # and to the new, if that is another

    def holds(self, old: int, new: int) -> bool:
        return new <= old / self.factor

    @property
    def effect(self) -> str:
        return "fall to zero" if math.isinf(self.factor) else f"fall by {self.factor:g}× or more"

    def __str__(self) -> str:
        return f"Whenever {self.when}, the {self.count} {self.effect}."


@dataclass(frozen=True, repr=False, eq=False)
class Patch:
    """Only what its author would send. Its verdict is in `key.py`."""

    name: str
    title: str
    rig: Rig[Run]
    old: Callable[..., Any]
    new: Callable[..., Any]
    applied: Callable[[], AbstractContextManager[Any]]  # puts `new` where `old` is called
    description: str
    background: str  # what a maintainer would know
    context: Sequence[Any]  # functions, or lines of text
    tests: Sequence[Fields]
    claim: Claim
