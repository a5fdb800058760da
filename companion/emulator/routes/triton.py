"""A `@triton.jit` function. It is compiled for each kind of call, specialised as Triton would."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.arguments import Parameter, check_array
from companion.emulator.checking import stories
from companion.emulator.checking.memory import allocations
from companion.emulator.errors import CompileError
from companion.emulator.kernel import Kernel, choose
from companion.emulator.options import Options
from companion.emulator.ptx.parser import Module
from companion.emulator.routes.nvidia import ARCHITECTURE
from companion.emulator.routes.variants import Variants
from companion.emulator.runs import Run
from companion.hardware.limits import WARP

_ELEMENTS = {
    "bool": "u1", "bfloat16": "bf16", **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"{long}{bits}": f"{short}{bits}" for long, short in (("int", "i"), ("uint", "u")) for bits in (8, 16, 32, 64)},
}  # fmt: skip
_COMPILER_KEYWORDS = "num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "num_ctas"
CONSTANT = "constexpr"


class Argument(NamedTuple):
    """All that Triton's compiler is told of one argument."""

    type: str
    value: Any = None  # of a constant
    is_multiple_of_16: bool = False


def specialised(name: str, value: Any, declared: Any) -> Argument:
    """An integer has 32 bits if it fits in them, and 1 is a constant."""
    is_general = declared.do_not_specialize
    shows_alignment = not is_general and not declared.do_not_specialize_on_alignment
    value = value.item() if isinstance(value, np.generic) else value
    if declared.is_constexpr or value is None or callable(value):
        return Argument(CONSTANT, value)
    if isinstance(value, np.ndarray):
        check_array(name, value)
        if value.dtype.name not in _ELEMENTS:
            raise TypeError(f"{name} is an array of {value.dtype}, which Triton lacks")
        offset = value.ctypes.data - allocations([value])[0].start
        return Argument(
            f"*{_ELEMENTS[value.dtype.name]}", None, shows_alignment and offset % 16 == 0
        )
    if isinstance(value, bool | float):
        return Argument(declared.annotation_type or ("u1" if isinstance(value, bool) else "fp32"))
    if not isinstance(value, int) or not -(2**63) <= value < 2**64:
        raise TypeError(
            f"{name} is a {type(value).__name__}; it must be a NumPy array, or a number of at most 64 bits"
        )
    if value == 1 and not is_general and not declared.annotation_type:
        return Argument(CONSTANT, 1)
    kind = declared.annotation_type or (
        "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"
    )
    return Argument(kind, None, shows_alignment and kind[0] in "iu" and value % 16 == 0)


def _compile(
    function: Any, arguments: dict[str, Argument], keywords: dict[str, Any]
) -> tuple[str, int]:
    """The PTX, and its bytes of shared memory."""
    import triton
    from triton.backends.compiler import GPUTarget

    types = {name: each.type for name, each in arguments.items()}
    constants = {name: each.value for name, each in arguments.items() if each.type == CONSTANT}
    hints = {
        (i,): [["tt.divisibility", 16]]
        for i, x in enumerate(arguments.values())
        if x.is_multiple_of_16
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            source = triton.compiler.ASTSource(function, types, constants, hints)
            compiled = triton.compile(source, GPUTarget("cuda", ARCHITECTURE, WARP), keywords)
    except triton.TritonError as error:
        causes = [error, *filter(None, [error.__cause__])]
        raise CompileError("\n".join(f"{each!s:.1500}" for each in causes)) from None
    return compiled.asm["ptx"], compiled.metadata.shared


class TritonKernel(Variants):
    """`kernel[grid](...)`, as in Triton. An autotuned one takes its first configuration."""

    def __init__(self, function: Any) -> None:
        self._wrappers = []  # autotuners and heuristics, the outermost first
        while not hasattr(function, "params") and hasattr(function, "fn"):
            self._wrappers.append(function)
            function = function.fn
        if not hasattr(function, "params"):
            raise TypeError(
                f"{function!r:.80} is not a compiled @triton.jit function. Is TRITON_INTERPRET set?"
            )
        super().__init__(function.fn.__name__)
        self._function = function
        self._shared_bytes: dict[str, int] = {}  # of each variant

    def __getitem__(self, grid: Any) -> Callable[..., Run]:
        return partial(self._call, grid)

    def _call(self, grid: Any, /, *values: Any, **keywords: Any) -> Run:
        names = [each.name for each in self._function.params]
        for wrapper in self._wrappers:
            keywords = (
                wrapper.configs[0].all_kwargs() | keywords
                if hasattr(wrapper, "configs")
                else keywords
            )
            for name, rule in getattr(wrapper, "values", {}).items():
                keywords[name] = rule(dict(zip(names, values, strict=False)) | keywords)

        def taken(wanted: Any) -> dict[str, Any]:
            return {x: keywords.pop(x) for x in wanted if x in keywords and x not in names}

        options, settings = (
            Options(**taken(x.name for x in fields(Options))),
            taken(_COMPILER_KEYWORDS),
        )
        bound = inspect.signature(self._function.fn).bind(*values, **keywords)
        bound.apply_defaults()
        given = bound.arguments
        arguments = {x.name: specialised(x.name, given[x.name], x) for x in self._function.params}
        grid = grid(given) if callable(grid) else grid
        key = repr((arguments, settings))
        if key not in self.variants:
            ptx, self._shared_bytes[key] = _compile(self._function, arguments, settings)
            module = Module(ptx)
            self.variants[key] = Kernel(module, choose(module, None), dialect=stories.TRITON)
        self.latest = kernel = self.variants[key]
        passed = [name for name in names if arguments[name].type != CONSTANT]
        hidden = len(kernel.function.parameters) - len(passed)  # scratch pointers, which come last
        parameters = [*map(Parameter, [*passed, *["scratch"] * hidden], kernel.function.parameters)]
        self.dynamic_shared_bytes = self._shared_bytes[key]
        options = replace(options, shared_bytes=self.dynamic_shared_bytes)
        threads = WARP * settings.get("num_warps", 4)
        return kernel.run(
            grid, threads, parameters, [*map(given.get, passed), *[None] * hidden], options
        )
