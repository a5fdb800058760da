"""A `@cuda.jit` function: compiled where numba-cuda is installed, and otherwise run as Python."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numba
import numpy as np

from companion.emulator.arguments import Parameter, check_array
from companion.emulator.checking import stories
from companion.emulator.errors import CompileError
from companion.emulator.kernel import Kernel, choose
from companion.emulator.options import Options, configuration
from companion.emulator.ptx.parser import Module
from companion.emulator.python import simulator
from companion.emulator.python.rebinding import Rebinder, python_function
from companion.emulator.routes.variants import Variants
from companion.emulator.runs import Run
from companion.hardware import cuda, numba_ptx
from companion.hardware.refusals import why_refused


class _Afresh(Rebinder):
    """A helper is compiled only once, so one with index checks must not be the user's own."""

    def helper(self, original: Any, copy: FunctionType) -> Callable[..., Any]:
        return (
            cuda.cuda.jit(copy, device=True, lineinfo=True)
            if hasattr(original, "py_func")
            else original
        )


def _flattened(name: str, value: Any) -> list[tuple[str, Any]]:
    """As numba passes it. An array is two unused pointers, its sizes, its data and its axes."""
    if isinstance(value, np.ndarray):
        check_array(name, value)
        return [
            (name, x)
            for x in (None, None, value.size, value.itemsize, value, *value.shape, *value.strides)
        ]
    if isinstance(value, tuple):
        return [part for i, item in enumerate(value) for part in _flattened(f"{name}[{i}]", item)]
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError(
            f"{name} is a {type(value).__name__}; it must be a NumPy array, a number or a tuple"
        )
    return [(name, value)]


def _shared_names(function: FunctionType, module: Module) -> dict[str, str]:
    """numba numbers shared arrays as it meets them, so a kernel's own can be matched with its text."""
    try:
        names = re.findall(r"(\w+) = [\w.]*shared\.array\(", inspect.getsource(function))
    except OSError:
        names = []
    symbols = sorted(
        {*re.findall(r"[\w$]*_cudapy_smem_\d+[\w$]*", module.text)}, key=lambda x: (len(x), x)
    )
    return dict(
        zip(
            symbols,
            names if len(names) == len(symbols) else ["a shared array"] * len(symbols),
            strict=True,
        )
    )


class NumbaKernel(Variants):
    """`kernel[grid, block](...)`. An index outside its axis is a finding, even one of −1."""

    def __init__(self, source: Any, *, as_python: bool = False) -> None:
        if (function := python_function(source)) is None:
            raise TypeError(f"{source!r:.80} is not a kernel")
        super().__init__(function.__name__)
        self._function, self._as_python = function, as_python or not cuda.CAN_COMPILE
        self._fastmath = bool(getattr(source, "targetoptions", {}).get("fastmath"))

    def __getitem__(self, launch: Any) -> Callable[..., Run]:
        return partial(self._call, *configuration(launch))

    def _call(self, grid: Any, block: Any, /, *values: Any, **keywords: Any) -> Run:
        options, given = Options(**keywords), simulator.named_arguments(self._function, values)
        parts = [part for name, value in given.items() for part in _flattened(name, value)]
        options.geometry(grid, block)
        if self._as_python:
            return simulator.simulate(self._function, grid, block, values, options)
        self.latest, self.dynamic_shared_bytes = (
            (kernel := self._variant(values)),
            options.shared_bytes,
        )
        parameters = [*map(Parameter, (name for name, _ in parts), kernel.function.parameters)]
        return kernel.run(grid, block, parameters, [value for _, value in parts], options)

    def _variant(self, values: Sequence[Any]) -> Kernel:
        # Writing to a read-only array is refused when it happens, as for a kernel in any language.
        types = tuple(
            x.copy(readonly=False) if isinstance(x, numba.types.Array) else x
            for x in map(numba.typeof, values)
        )
        if types not in self.variants:
            try:
                ptx = numba_ptx.with_index_checks(
                    _Afresh().rebound(self._function), types, self._fastmath
                )
            except Exception as error:  # numba's errors have no common base
                raise CompileError(
                    f"numba cannot compile {self.name}: {why_refused(error)}"
                ) from None
            module = Module(ptx)
            kernel = Kernel(
                module,
                choose(module, None),
                simulator.sources_of(self._function),
                stories.NUMBA,
                _shared_names(self._function, module),
            )
            kernel.name, self.variants[types] = self.name, kernel
        return self.variants[types]
