"""An array, as a simulated thread sees it. Each element it touches goes through the checker."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from companion.emulator.python.threads import Threads
from companion.hardware.refusals import NEEDS_ONE_AXIS


def _with_tuples_only(comparison: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(shape: Any, other: Any) -> bool:
        if not isinstance(other, tuple):
            raise TypeError(NEEDS_ONE_AXIS)
        return comparison(shape, other)

    return method


class Shape(tuple):
    """NumPy's numbers would compare themselves with each side of a plain tuple."""

    __lt__, __le__ = _with_tuples_only(tuple.__lt__), _with_tuples_only(tuple.__le__)
    __gt__, __ge__ = _with_tuples_only(tuple.__gt__), _with_tuples_only(tuple.__ge__)
    __array_ufunc__ = None


@dataclass(frozen=True, eq=False, repr=False)
class Array:
    threads: Threads
    name: str
    pointer: int
    sides: tuple[int, ...]
    steps: tuple[int, ...]  # in bytes
    dtype: np.dtype

    @property
    def shape(self) -> tuple[np.int64, ...]:
        return Shape(map(np.int64, self.sides))

    @property
    def strides(self) -> tuple[np.int64, ...]:
        return tuple(map(np.int64, self.steps))

    @property
    def size(self) -> np.int64:
        return np.int64(math.prod(self.sides))

    @property
    def ndim(self) -> int:
        return len(self.sides)

    def __len__(self) -> int:
        return self.sides[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<`{self.name}`, {self.dtype} of shape {self.sides}: print one element at a time>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"an array has no `.{name}`, or the Python simulator lacks it")

    def sum(self, *options: Any, **keywords: Any) -> Any:
        """`np.sum` calls it, with keywords that are None."""
        if any(option is not None for option in (*options, *keywords.values())):
            raise TypeError(f"a thread can add up all of `{self.name}`, but with no options")
        zero = np.zeros(0, self.dtype).sum()
        return sum((self[index] for index in np.ndindex(self.sides)), zero)

    def mean(self, *options: Any, **keywords: Any) -> Any:
        return self.sum(*options, **keywords) / self.size

    def locate(self, index: Any) -> "Array | int | None":
        """A view, or an element's address; None if the index is outside the array."""
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > self.ndim:
            raise IndexError(
                f"`{self.name}` has {self.ndim} axis(es), and is given {len(parts)} indices"
            )
        pointer, is_inside = self.pointer, True
        sides: list[int] = []
        steps: list[int] = []
        for axis, (part, side, step) in enumerate(zip(parts, self.sides, self.steps, strict=False)):
            if isinstance(part, slice):
                picked = range(side)[part]
                pointer += picked.start * step
                sides.append(len(picked))
                steps.append(picked.step * step)
            else:
                i = self._checked(part, axis)
                pointer += i % max(side, 1) * step
                is_inside &= -side <= i < side
        sides += self.sides[len(parts) :]
        steps += self.steps[len(parts) :]
        if sides:
            return replace(self, pointer=pointer, sides=tuple(sides), steps=tuple(steps))
        return pointer if is_inside else None

    def _checked(self, index: Any, axis: int) -> int:
        if isinstance(index, float | np.floating):
            raise TypeError(
                f"`{self.name}` is indexed with {index}, which is a float. If it comes from `/`, "
                "use `//`, which keeps integers whole"
            )
        if not 0 <= (whole := operator.index(index)) < self.sides[axis]:
            self.threads.report_index(self.pointer, axis, whole, self.sides[axis])
        return whole

    def __getitem__(self, index: Any) -> Any:
        place = self.locate(index)
        if place is None:
            return self.dtype.type(0)
        return place if isinstance(place, Array) else self.threads.load(place, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        place, is_several = self.locate(index), isinstance(value, tuple | Array)
        if isinstance(place, Array):
            items = value if is_several else [value] * len(place)
            if len(items) != len(place):
                raise ValueError(
                    f"a slice of {len(place)} in `{self.name}` is given {len(items)} value(s)"
                )
            for i, item in enumerate(items):
                place[i] = item
        elif is_several:
            raise TypeError(f"an element of `{self.name}` can hold only one number")
        elif place is not None:
            self.threads.store(place, self.dtype, value)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"a thread cannot compute with all of `{self.name}`; it takes one value, as in "
            f"`{self.name}[i]`"
        )

    __array__ = __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __lt__ = __gt__ = _refuse
    __array_ufunc__ = __le__ = __ge__ = __float__ = _refuse
