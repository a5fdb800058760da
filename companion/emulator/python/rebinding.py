"""Copies of a kernel and its helpers that see other globals, so that the user's are left alone."""

import builtins
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from companion.hardware.cuda import cuda


def python_function(value: Any) -> FunctionType | None:
    """The function under a decorator of numba's, or a plain one that is not a library's."""
    function = getattr(value, "py_func", value) if callable(value) else None
    if not isinstance(function, FunctionType):
        return None
    return None if (function.__module__ or "").partition(".")[0] in ("numba", "numpy") else function


def _global_names(code: CodeType) -> set[str]:
    inner = (_global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


class Rebinder:
    """Subclasses say what stands in for each thing that a function refers to."""

    def __init__(self) -> None:
        self._copies: dict[FunctionType, Any] = {}
        self.cuda: Any = cuda
        self.builtins: dict[str, Any] = {}

    def constant(self, value: Any) -> Any:
        return value

    def code(self, code: CodeType) -> CodeType:
        return code

    def helper(self, original: Any, copy: FunctionType) -> Callable[..., Any]:
        return copy

    def stand_in(self, value: Any) -> Any:
        if value is cuda:
            return self.cuda
        if (function := python_function(value)) is None:
            return self.constant(value)
        if function not in self._copies:
            self.rebound(function, lambda copy: self.helper(value, copy))
        return self._copies[function]

    def rebound(
        self, function: FunctionType, wrap: Callable[[FunctionType], Any] = lambda x: x
    ) -> Any:
        """It is noted before its globals are filled in, since they may lead back to it."""
        names = {"__name__": function.__module__, "__builtins__": builtins, **self.builtins}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        defaults = tuple(map(self.constant, function.__defaults__ or ())) or None
        copy = FunctionType(self.code(function.__code__), names, function.__name__, defaults, cells)
        copy.__qualname__ = function.__qualname__
        self._copies[function] = wrap(copy)
        for name in _global_names(function.__code__) & function.__globals__.keys():
            names[name] = self.stand_in(function.__globals__[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.stand_in(original.cell_contents)
        return self._copies[function]
