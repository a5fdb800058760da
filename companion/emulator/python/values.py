"""Numbers as numba types them, and the garbage that unwritten memory holds."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

Operator = Callable[..., Any]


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


def _passing_on(operation: Operator) -> Operator:
    def method(self: "Garbage", *others: Any) -> "Garbage":
        values = [value_and_taint(other)[0] for other in others]
        return Garbage(operation(self.value, *values), self.taint, self.use)

    return method


def _both_ways(operation: Operator) -> tuple[Operator, Operator]:
    return _passing_on(operation), _passing_on(lambda own, other: operation(other, own))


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

    def __repr__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _passing_on(operator.eq), _passing_on(operator.ne)
    __neg__, __pos__ = _passing_on(operator.neg), _passing_on(operator.pos)
    __abs__, __invert__ = _passing_on(operator.abs), _passing_on(operator.invert)


def value_and_taint(value: Any) -> tuple[Any, int]:
    return (value.value, value.taint) if isinstance(value, Garbage) else (value, 0)
