"""Launching a numba kernel as Python."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from companion.emulator import limits
from companion.emulator.arguments import check_count
from companion.emulator.checking import stories
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.memory import GLOBAL, SHARED, Memory
from companion.emulator.options import Options
from companion.emulator.python.arrays import Array
from companion.emulator.python.builtins import Cuda, Dim3
from companion.emulator.python.flow import Codes
from companion.emulator.python.rebinding import Rebinder
from companion.emulator.python.threads import LINE_COST, Threads
from companion.emulator.python.values import as_literal, as_typed
from companion.emulator.runs import Run, Sources

MOST_THREADS, THREADS_AT_ONCE = 1 << 20, 4096


def _plain(value: Any) -> Any:
    """Inside a tuple, NumPy's numbers would be printed with their types."""
    if isinstance(value, tuple | Dim3):
        return tuple(x.item() if isinstance(x, np.generic) else _plain(x) for x in value)
    return value


def _print(*values: Any, **keywords: Any) -> None:
    print(*map(_plain, values), **keywords)


class _AsCompiled(Rebinder):
    """It gives a function's numbers the types that numba would."""

    def __init__(self, cuda: Cuda, codes: Codes) -> None:
        super().__init__()
        self.cuda, self._codes = cuda, codes
        self.builtins = {
            "len": lambda sequence: np.int64(len(sequence)),
            "range": lambda *bounds: map(np.int64, range(*bounds)),
            "print": _print,
        }

    def constant(self, value: Any) -> Any:
        return self.code(value) if isinstance(value, CodeType) else as_literal(value)

    def code(self, code: CodeType) -> CodeType:
        code = code.replace(co_consts=tuple(map(self.constant, code.co_consts)))
        self._codes.add(code)
        return code


def named_arguments(function: Callable[..., Any], values: Sequence[Any]) -> dict[str, Any]:
    names = list(inspect.signature(function).parameters)
    check_count(names, values)
    return dict(zip(names, values, strict=True))


def simulate(
    function: FunctionType, grid: Any, block: Any, values: Sequence[Any], options: Options
) -> Run:
    """An exception in the kernel is raised here, with a note of its thread."""
    geometry, given = options.geometry(grid, block), named_arguments(function, values)
    if (count := len(geometry.blocks) * geometry.threads) > MOST_THREADS:
        raise ValueError(
            f"that is {count:,} threads; with no compiler, simulate at most {MOST_THREADS:,}"
        )
    arrays = [(name, value) for name, value in given.items() if isinstance(value, np.ndarray)]
    powers_of_two = [array.itemsize & -array.itemsize for _, array in arrays]
    memory = Memory({GLOBAL: min(powers_of_two, default=1), SHARED: 1})
    checker = Checker(memory, geometry, stories.NUMBA, options.trace)
    budget = options.budget or limits.BUDGET + limits.BUDGET_A_WARP * LINE_COST * count
    threads = Threads(checker, budget)
    for (name, array), region in zip(arrays, memory.add_arrays(arrays), strict=True):
        given[name] = Array(threads, name, region.pointer, array.shape, array.strides, array.dtype)
    cuda = Cuda(threads, options.shared_bytes)
    copy = _AsCompiled(cuda, threads.codes).rebound(function)
    kernel = partial(copy, *map(as_typed, given.values()))
    for batch in geometry.batches(THREADS_AT_ONCE):
        checker.begin(batch)
        cuda.begin(batch)
        with np.errstate(all="ignore"):
            if not threads.run(kernel, copy.__code__):
                break
    return Run.of(function.__name__, checker, Sources())
