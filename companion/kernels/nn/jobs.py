"""A call's arguments as a job: a row of 64-bit integers, so that many can stand in one table.

Both the packing and the unpacking are made from the kernel's `parameters`. No kernel sees a job.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.hardware.portable import portable
from companion.kernels.nn.calls import MOST_AXES, MOST_VALUES, Call, Kernel, Layout

# What a job starts with. CODE is the number of its function in a GPU's super kernel.
CODE, LENGTH, ROWS, WIDTH, OUTER_SIDES = range(5)
OUTER_AXES = MOST_AXES - 1
HEADER = OUTER_SIDES + OUTER_AXES
OPERAND_WORDS = 3 + OUTER_AXES  # its address, kind and step, and its strides
LONGEST_JOB = HEADER + OPERAND_WORDS * (1 + MOST_VALUES) + 16

IS_FLOAT32, IS_FLOAT16, IS_BFLOAT16, IS_OTHER = range(4)
_KINDS = {np.dtype(np.float32): IS_FLOAT32, FLOAT16: IS_FLOAT16, BFLOAT16: IS_BFLOAT16}
FLOAT16_BITS, BFLOAT16_BITS = np.int16, np.uint16  # the types as which kernels see those


class Operand(NamedTuple):
    """`row_start` finds one of its rows. All a call's operands have the result's rows and width."""

    address: int
    kind: int
    step: int  # in bytes, along a row
    rows: int
    width: int
    job: Any
    place: int


class Values(NamedTuple):
    """The rest of the operands, for a formula. `nth` gives one. It must be the last parameter."""

    length: int
    job: Any
    place: int


class Scalars:
    """A formula's three float32."""


class Address:
    """Of code or of scratch memory, which `OnCpu` supplies."""


@portable
def _operand_at(job: Any, place: int) -> Operand:
    return Operand(
        job[place], job[place + 1], job[place + 2], job[ROWS], job[WIDTH], job, place + 3
    )


@portable
def _values_at(job: Any, place: int) -> Values:
    return Values((job[LENGTH] - place) // OPERAND_WORDS, job, place)


@portable
def _integer_at(job: Any, place: int) -> int:
    return job[place]


@portable
def _float_at(job: Any, place: int) -> Any:
    return np.int32(job[place]).view(np.float32)


@portable
def _scalars_at(job: Any, place: int) -> tuple:
    return _float_at(job, place), _float_at(job, place + 1), _float_at(job, place + 2)


_READERS: dict[Any, tuple[Any, int]] = {  # each with its count of words
    Operand: (_operand_at, OPERAND_WORDS),
    Values: (_values_at, 0),
    int: (_integer_at, 1),
    Address: (_integer_at, 1),
    float: (_float_at, 1),
    Scalars: (_scalars_at, 3),
}


@portable
def nth(values: Values, k: int) -> Operand:
    return _operand_at(values.job, values.place + k * OPERAND_WORDS)


@portable
def row_start(x: Operand, row: int, axes: int = OUTER_AXES) -> int:
    """`axes` is how many outer axes there may be. Division is slow; the outermost takes none."""
    address = x.address
    for axis in range(axes - 1):
        side, stride = x.job[OUTER_SIDES + axis], x.job[x.place + axis]
        if row < side:
            return address + row * stride
        outer = int(np.int64(np.uint64(row) // np.uint64(side)))
        address, row = address + (row - outer * side) * stride, outer
    return address + row * x.job[x.place + axes - 1]


def _kinds(kernel: Kernel) -> dict[str, Any]:
    return {"result": Operand, **kernel.parameters}


@cache
def places_of(kernel: Kernel) -> Mapping[str, int]:
    places, place = {}, HEADER
    for name, kind in _kinds(kernel).items():
        places[name], place = place, place + _READERS[kind][1]
    return places


def address_places(kernel: Kernel, length: int) -> list[int]:
    """Of every address in a job of that length."""
    places: list[int] = []
    for kind, place in zip(_kinds(kernel).values(), places_of(kernel).values(), strict=True):
        if kind in (Operand, Address, Values):
            places += range(place, length if kind is Values else place + 1, OPERAND_WORDS)
    return places


class Packed(NamedTuple):
    words: list[int]
    address_places: list[int]  # of the result and each operand, which hold offsets in its buffer


def pack(call: Call, layout: Layout) -> Packed:
    words, places = [0, 0, layout.rows, *layout.sides], []
    views = iter(zip((call.result, *call.operands), layout.strides, strict=True))
    for name, kind in _kinds(call.kernel).items():
        if kind in (Operand, Values):
            for view, (step, *outer) in views if kind is Values else [next(views)]:
                places.append(len(words))
                step = step if layout.width > 1 else view.dtype.itemsize
                words += view.offset, _KINDS.get(view.dtype, IS_OTHER), step, *outer
        elif kind in (float, Scalars):
            with np.errstate(over="ignore"):
                words += np.array(call.settings[name], np.float32, ndmin=1).view(np.int32).tolist()
        else:
            words.append(0 if kind is Address else int(call.settings[name] or 0))
    words[LENGTH] = len(words)
    return Packed(words, places)


@cache
def _reading(fields: tuple[tuple[Any, int], ...]) -> Callable[[Any], tuple]:
    """Each reader's value, at its place. Compiled code cannot grow a tuple in a loop."""
    (read, place), *others = fields
    if not others:
        return portable(lambda job: (read(job, place),))
    read_others = _reading(tuple(others))
    return portable(lambda job: (read(job, place),) + read_others(job))  # noqa: RUF005


def unpacker(kernel: Kernel, function: Any) -> Callable[[Any], tuple]:
    """From a job to the arguments that `function` names, apart from `first` and `last`."""
    names = inspect.signature(getattr(function, "py_func", function)).parameters
    kinds, places = _kinds(kernel), places_of(kernel)
    wanted = [name for name in names if name not in ("first", "last")]
    return _reading(tuple((_READERS[kinds[name]][0], places[name]) for name in wanted))
