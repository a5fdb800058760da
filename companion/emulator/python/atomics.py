"""What `cuda.atomic` is, inside a simulated kernel."""

from functools import partialmethod
from typing import Any

import numpy as np

from companion.emulator.checking import atomics
from companion.emulator.python.arrays import Array
from companion.emulator.python.threads import Threads


def _ptx_type(dtype: np.dtype) -> str:
    return f"{dtype.kind.replace('i', 's')}{8 * dtype.itemsize}"


class Atomics:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def _update(self, name: str, array: Array, index: Any, value: Any, swap: Any = 0) -> Any:
        kind = "b" if name in ("exch", "cas") else _ptx_type(array.dtype)
        if (operation := atomics.operation_for(name, kind)) is None:
            raise TypeError(f"cuda.atomic.{name} cannot update an array of {array.dtype}")
        if not isinstance(address := array.locate(index), int):
            return array.dtype.type(0)
        return self._threads.update(address, array.dtype, operation, value, swap)

    def _extreme(self, name: str, array: Array, index: Any, value: Any) -> Any:
        """For floats it is a loop on compare-and-swap, as it is when compiled."""
        if array.dtype.kind != "f":
            return self._update(name, array, index, value)
        old = self.cas(array, index, 0, 0)
        while value < old if name == "min" else value > old:
            seen = self.cas(array, index, old, value)
            if seen == old:
                break
            old = seen
        return old

    add = partialmethod(_update, "add")
    and_ = partialmethod(_update, "and")
    or_ = partialmethod(_update, "or")
    xor = partialmethod(_update, "xor")
    exch = partialmethod(_update, "exch")
    inc = partialmethod(_update, "inc")
    dec = partialmethod(_update, "dec")
    cas = partialmethod(_update, "cas")
    min = partialmethod(_extreme, "min")
    max = partialmethod(_extreme, "max")

    def sub(self, array: Array, index: Any, value: Any) -> Any:
        return self.add(array, index, -value)

    def compare_and_swap(self, array: Array, old: Any, new: Any) -> Any:
        return self.cas(array, 0, old, new)
