"""Arrays that record what a learner's code does to them, so that cost is graded by counts."""

import threading
from typing import Any

import numpy as np


class Counted:
    """Stands in for an array, and counts the values that go through its square brackets."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.shape, self.size, self.dtype = values.shape, values.size, values.dtype
        self.loads: list[int] = []  # appending is safe from the simulator's threads; += is not
        self.writers: list[threading.Thread] = []  # one entry for each value stored

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        found = self.values[index]
        self.loads.append(found.size)
        return found.copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        self.values[index] = value
        self.writers += [threading.current_thread()] * self.values[index].size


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
