"""Numbers as numba types them, and the garbage that unwritten memory holds."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Literal(np.int64):
    """An integer that the compiler would know. Arithmetic on it gives one that it would not."""


def as_typed(value: Any) -> Any:
    """numba's numbers have 64 bits, and promote a float32 that they meet. Python's own do not."""
    if type(value) is tuple:
        return tuple(map(as_typed, value))
    if type(value) is int and -(2**63) <= value < 2**63:
        return np.int64(value)
    return np.float64(value) if type(value) is float else value


def as_literal(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(as_literal, value))
    return Literal(value) if type(value) is int and abs(value) < 2**63 else as_typed(value)


class Garbage:
    """A value that is not defined. Arithmetic passes that on, and a decision on it is a finding."""

    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to this class

    def __init__(self, value: Any, taint: int, use: Callable[[int, str], None]) -> None:
        self.value, self.taint, self.use = value, taint, use

    def __bool__(self) -> bool:
        self.use(self.taint, "decides a branch")
        return bool(self.value)

    def __index__(self) -> int:
        self.use(self.taint, "goes into an address")
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)


def value_and_taint(value: Any) -> tuple[Any, int]:
    return (value.value, value.taint) if isinstance(value, Garbage) else (value, 0)


def _passing_on(
    operation: Callable[..., Any], is_reflected: bool = False
) -> Callable[..., Garbage]:
    def method(self: Garbage, *others: Any) -> Garbage:
        values = [value_and_taint(each)[0] for each in (self, *others)]
        return Garbage(operation(*values[:: -1 if is_reflected else 1]), self.taint, self.use)

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    setattr(Garbage, f"__{_name}__", _passing_on(getattr(operator, f"__{_name}__")))
    setattr(Garbage, f"__r{_name}__", _passing_on(getattr(operator, f"__{_name}__"), True))
for _name in "lt le gt ge eq ne neg pos abs invert".split():  # noqa: SIM905
    setattr(Garbage, f"__{_name}__", _passing_on(getattr(operator, f"__{_name}__")))
