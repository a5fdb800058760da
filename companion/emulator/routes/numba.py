"""A `@cuda.jit` function: compiled where numba-cuda is installed, and otherwise run as Python."""

import dis
import inspect
import re
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any
from unittest import mock

import numba
import numpy as np
from llvmlite import ir

from companion.emulator.arguments import Parameter, check_array
from companion.emulator.checking import stories
from companion.emulator.errors import CompileError
from companion.emulator.kernel import Kernel, choose
from companion.emulator.options import Options, grid_and_block
from companion.emulator.ptx.parser import Module
from companion.emulator.python import simulator
from companion.emulator.python.rebinding import Rebinder, python_function
from companion.emulator.routes.variants import Variants
from companion.emulator.runs import Run
from companion.hardware import cuda, numba_ptx
from companion.hardware.refusals import is_numbas, why_refused

_TRAPPED = re.compile(r"the kernel stopped itself: (.+) ran `trap` (at .+)")


class _Afresh(Rebinder):
    """A helper is compiled only once, so one with index checks must not be the user's own."""

    def helper(self, original: Any, copy: FunctionType) -> Callable[..., Any]:
        if hasattr(original, "py_func"):
            return cuda.cuda.jit(copy, device=True, lineinfo=True)
        return original


def _trapping_raises() -> Any:
    """Left alone, a failed `assert` or a `raise` would end its thread in silence."""
    lowering = numba_ptx.internals("lowering").Lower
    lower_raise = lowering.lower_static_raise

    def with_trap(lower: Any, statement: Any) -> None:
        if not is_numbas(statement.loc.filename):
            lower.builder.asm(ir.FunctionType(ir.VoidType(), []), "trap;", "", [], side_effect=True)
        lower_raise(lower, statement)

    return mock.patch.object(lowering, "lower_static_raise", with_trap)


def _asserts_mended() -> Any:
    """Under Python 3.14, numba-cuda 0.30 knows `assert` only by an instance in this table."""
    constants = getattr(dis, "_common_constants", [])
    mended = [each() if each is AssertionError else each for each in constants]
    return mock.patch.object(dis, "_common_constants", mended, create=True)


def _flattened(name: str, value: Any) -> list[tuple[str, Any]]:
    """As numba passes it. An array is two unused pointers, its sizes, its data and its axes."""
    if isinstance(value, np.ndarray):
        check_array(name, value)
        parts = None, None, value.size, value.itemsize, value, *value.shape, *value.strides
        return [(name, part) for part in parts]
    if isinstance(value, tuple):
        return [part for i, item in enumerate(value) for part in _flattened(f"{name}[{i}]", item)]
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError(
            f"{name} is a {type(value).__name__}; it must be a NumPy array, a number or a tuple"
        )
    return [(name, value)]


def _numba_type(value: Any) -> Any:
    """Writing to a read-only array is refused when it happens, as for a kernel in any language."""
    found = numba.typeof(value)
    return found.copy(readonly=False) if isinstance(found, numba.types.Array) else found


def _shared_names(function: FunctionType, module: Module) -> dict[str, str]:
    """numba numbers shared arrays as it meets them, so they can be matched with a kernel's text."""
    try:
        names = re.findall(r"(\w+) = [\w.]*shared\.array\(", inspect.getsource(function))
    except OSError:
        names = []
    found = set(re.findall(r"[\w$]*_cudapy_smem_\d+[\w$]*", module.text))
    symbols = sorted(found, key=lambda symbol: (len(symbol), symbol))
    if len(names) != len(symbols):
        return dict.fromkeys(symbols, "a shared array")
    return dict(zip(symbols, names, strict=True))


class NumbaKernel(Variants):
    """`kernel[grid, block](...)`. An index outside its axis is a finding, even one of −1."""

    def __init__(self, source: Any, *, as_python: bool = False) -> None:
        if (function := python_function(source)) is None:
            raise TypeError(f"{source!r:.80} is not a kernel")
        super().__init__(function.__name__)
        self._function, self._as_python = function, as_python or not cuda.CAN_COMPILE
        self._fastmath = bool(getattr(source, "targetoptions", {}).get("fastmath"))

    def __getitem__(self, launch: Any) -> Callable[..., Run]:
        grid, block = grid_and_block(launch)
        return partial(self._call, grid, block)

    def _call(self, grid: Any, block: Any, /, *values: Any, **keywords: Any) -> Run:
        options, given = Options.of(keywords), simulator.named_arguments(self._function, values)
        parts = [part for name, value in given.items() for part in _flattened(name, value)]
        options.geometry(grid, block)  # so that a bad launch is refused before a long compile
        if self._as_python:
            return simulator.simulate(self._function, grid, block, values, options)
        types = tuple(map(_numba_type, values))
        if types not in self.variants:
            self.variants[types] = self._compile(types)
        self.latest = kernel = self.variants[types]
        self.dynamic_shared_bytes = options.shared_bytes
        parameters = list(map(Parameter, [name for name, _ in parts], kernel.function.parameters))
        try:
            return kernel.run(grid, block, parameters, [value for _, value in parts], options)
        except RuntimeError as error:
            if not (trap := _TRAPPED.fullmatch(str(error))):
                raise
            raise AssertionError(f"an `assert` or a `raise` stopped {trap[1]} {trap[2]}") from None

    def _compile(self, types: tuple) -> Kernel:
        try:
            function = _Afresh().rebound(self._function)
            with _trapping_raises(), _asserts_mended():
                module = Module(numba_ptx.with_index_checks(function, types, self._fastmath))
        except Exception as error:  # numba's errors have no common base
            reason = why_refused(error, is_kernel=True)
            raise CompileError(f"numba cannot compile {self.name}: {reason}") from None
        names = _shared_names(self._function, module)
        kernel = Kernel(module, choose(module, None), dialect=stories.NUMBA, variable_names=names)
        kernel.name = self.name
        return kernel
