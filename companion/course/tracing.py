"""Recording what a learner's code does, so that its cost is graded by counts."""

import contextlib
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from companion.course.specification import Fault


def peak_bytes(call: Callable[[], object]) -> int:
    """The most memory that the call holds at once, in arrays and in Python's objects."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def lines_run(call: Callable[[], object], most: int) -> int:
    """How many lines of Python the call runs. It is stopped as soon as that is over `most`."""
    count, earlier = 0, sys.gettrace()

    def on_event(frame: Any, event: str, _: Any) -> Any:
        nonlocal count
        count += event == "line"
        if count > most:
            raise TimeoutError
        return on_event

    sys.settrace(on_event)
    try:
        with contextlib.suppress(TimeoutError):
            call()
    finally:
        sys.settrace(earlier)
    return count


class Counted:
    """Stands in for an array, and counts the values that are read through its square brackets."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        self.name, self.values = name, values
        self.shape, self.size, self.dtype = values.shape, values.size, values.dtype
        self.loads = 0

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        found = self.values[index]
        self.loads += found.size
        return found.copy()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Fault(f"used all of `{self.name}` at once, not a part of it in square brackets")

    __array__ = __add__ = __sub__ = __mul__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = _refuse


class TracedStores(np.ndarray):
    """A flat array that lists the offset of each store, made through it or any view of it."""

    stores: list[int]
    start: int  # the address and length of the array that was first traced
    length: int

    @classmethod
    def of(cls, values: np.ndarray) -> "TracedStores":
        traced = values.copy().view(cls)
        traced.stores, traced.start, traced.length = [], traced.ctypes.data, len(values)
        return traced

    def __array_finalize__(self, parent: Any) -> None:
        vars(self).update(getattr(parent, "__dict__", {}))

    def _offsets(self) -> np.ndarray:
        steps = np.tensordot(self.strides, np.indices(self.shape), axes=1).astype(int)
        return np.asarray((self.ctypes.data - self.start + steps) // self.itemsize)

    def _record(self, index: Any) -> None:
        offsets = np.ravel(self._offsets()[index]).tolist()
        self.stores.extend(at for at in offsets if 0 <= at < self.length)  # a copy lies outside

    def __setitem__(self, index: Any, value: Any) -> None:
        # `c[i:j] += x` ends by assigning the updated view to itself, which stores nothing new.
        is_same_view = isinstance(value, TracedStores) and np.array_equal(
            value._offsets(), self._offsets()[index]
        )
        super().__setitem__(index, value)
        if not is_same_view:
            self._record(index)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        """`row += x` stores too."""

        def plain(value: Any) -> Any:
            return np.asarray(value) if isinstance(value, TracedStores) else value

        outputs = options.get("out", ())
        if outputs:
            options["out"] = tuple(map(plain, outputs))
        result = getattr(ufunc, method)(*map(plain, inputs), **options)
        for output in outputs:
            if isinstance(output, TracedStores):
                output._record(...)
        return outputs[0] if outputs else result
