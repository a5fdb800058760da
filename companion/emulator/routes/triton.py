"""A `@triton.jit` function. It is compiled for each kind of call, specialised as Triton would."""

import contextlib
import inspect
import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.arguments import Parameter, check_array
from companion.emulator.checking import stories
from companion.emulator.checking.memory import allocations
from companion.emulator.compilers.nvidia import ARCHITECTURE
from companion.emulator.compilers.shipped import Compiled
from companion.emulator.errors import CompileError
from companion.emulator.kernel import Kernel, choose
from companion.emulator.options import Options
from companion.emulator.ptx.parser import Module
from companion.emulator.routes.variants import Variants
from companion.emulator.runs import Run, Sources
from companion.hardware.limits import WARP

_ELEMENTS = {
    "bool": "u1", "bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float64": "fp64",
    "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64",
    "uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64",
}  # fmt: skip
_COMPILER_KEYWORDS = "num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "num_ctas"
_INLINE_BLOCK = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_LOCATION = re.compile(r"\s*\.loc\s.*")
CONSTANT = "constexpr"
SOURCE_FILE = "kernel.py"  # what a text is called in messages


class Argument(NamedTuple):
    """All that Triton's compiler is told of one argument."""

    type: str
    value: Any = None  # of a constant
    is_multiple_of_16: bool = False


def _pointer(name: str, array: np.ndarray, shows_alignment: bool) -> Argument:
    check_array(name, array)
    if array.dtype.name not in _ELEMENTS:
        raise TypeError(f"{name} is an array of {array.dtype}, which Triton lacks")
    offset = array.ctypes.data - allocations([array])[0].start
    return Argument(f"*{_ELEMENTS[array.dtype.name]}", None, shows_alignment and offset % 16 == 0)


def _integer_type(value: int) -> str:
    if -(2**31) <= value < 2**31:
        return "i32"
    return "i64" if value < 2**63 else "u64"


def specialised(name: str, value: Any, declared: Any) -> Argument:
    """An integer has 32 bits if it fits in them, and 1 is a constant."""
    is_general = declared.do_not_specialize
    shows_alignment = not is_general and not declared.do_not_specialize_on_alignment
    value = value.item() if isinstance(value, np.generic) else value
    if declared.is_constexpr or value is None or callable(value):
        return Argument(CONSTANT, value)
    if isinstance(value, np.ndarray):
        return _pointer(name, value, shows_alignment)
    if isinstance(value, bool):
        return Argument(declared.annotation_type or "u1")
    if isinstance(value, float):
        return Argument(declared.annotation_type or "fp32")
    if not isinstance(value, int) or not -(2**63) <= value < 2**64:
        raise TypeError(
            f"{name} is a {type(value).__name__}; it must be a NumPy array, or a number of at most "
            "64 bits"
        )
    if value == 1 and not is_general and not declared.annotation_type:
        return Argument(CONSTANT, 1)
    kind = declared.annotation_type or _integer_type(value)
    return Argument(kind, None, shows_alignment and kind[0] in "iu" and value % 16 == 0)


def generalised(arguments: dict[str, Argument], declared: Sequence[Any]) -> dict[str, Argument]:
    """As if Triton knew only their types. The results are the same, but loads are narrower."""

    def general(argument: Argument, is_constexpr: bool) -> Argument:
        is_one = argument.type == CONSTANT and argument.value == 1 and not is_constexpr
        return Argument("i32") if is_one else argument._replace(is_multiple_of_16=False)

    return {x.name: general(arguments[x.name], x.is_constexpr) for x in declared}


def _at_its_line(error: Exception, function: Callable[..., Any]) -> str:
    """Triton counts lines from the `def`, and wraps an error once for each call that it left."""
    cause: Any = error
    while cause.__cause__:
        cause = cause.__cause__
    message = f"{getattr(cause, 'error_message', None) or cause!s:.1500}"
    if not (number := getattr(getattr(error, "node", None), "lineno", 0)):
        return message
    lines, first = inspect.getsourcelines(function)
    place = next(i for i, line in enumerate(lines) if line.lstrip().startswith("def ")) + number - 1
    return f"line {first + place}: {message}\n  {lines[place].strip():.300}"


def compile_function(
    function: Any, arguments: dict[str, Argument], keywords: dict[str, Any]
) -> Compiled:
    import triton
    from triton.backends.compiler import GPUTarget

    types = {name: each.type for name, each in arguments.items()}
    constants = {name: each.value for name, each in arguments.items() if each.type == CONSTANT}
    hints = {
        (i,): [["tt.divisibility", 16]]
        for i, x in enumerate(arguments.values())
        if x.is_multiple_of_16
    }
    source = triton.compiler.ASTSource(function, types, constants, hints)
    printed = io.StringIO()  # when its assembler refuses a kernel, Triton prints all of the PTX
    try:
        # Triton's cache would serve the lines of another file that has the same function.
        key = f"{source.hash()} {function.fn.__code__.co_filename}"
        source.hash = lambda: key
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(printed):
            compiled = triton.compile(source, GPUTarget("cuda", ARCHITECTURE, WARP), keywords)
    except Exception as error:  # it refuses options, and fails in its passes, with plain ones
        raise CompileError(_at_its_line(error, function.fn)) from None
    print(printed.getvalue(), end="")  # from `tl.static_print`
    # LLVM gives each line of an inline block the next line of the source, which is not its own.
    ptx = _INLINE_BLOCK.sub(lambda block: _LOCATION.sub("", block[0]), compiled.asm["ptx"])
    return Compiled(ptx, shared_bytes=compiled.metadata.shared)


def _first_configuration(tuner: Any, by_position: dict[str, Any], keywords: dict[str, Any]) -> Any:
    """Of those that its author allows for these arguments."""
    configurations = tuner.configs
    if tuner.early_config_prune:
        configurations = tuner.early_config_prune(configurations, by_position, **keywords)
    if not configurations:
        raise ValueError("the autotuner has no configuration for these arguments")
    return configurations[0]


def _by_heuristic(name: str, rule: Callable[[dict], Any], arguments: dict[str, Any]) -> Any:
    try:
        return rule(arguments)
    except (AttributeError, KeyError) as error:  # it may take an array for one of PyTorch's
        raise TypeError(
            f"the heuristic for {name} raised {type(error).__name__}: {error}. Check the other "
            f"arguments, or pass {name} by keyword"
        ) from None


class Definition(NamedTuple):
    """All that a launch needs of a function."""

    name: str
    parameters: Sequence[Any]  # as Triton declares them
    signature: inspect.Signature
    compile: Callable[[dict[str, Argument], dict[str, Any]], Compiled]
    wrappers: Sequence[Any] = ()  # autotuners and heuristics, the outermost first

    @classmethod
    def of(cls, function: Any) -> "Definition":
        wrappers = []
        while not hasattr(function, "params") and hasattr(function, "fn"):
            wrappers.append(function)
            function = function.fn
        if not hasattr(function, "params"):
            raise TypeError(
                f"{function!r:.80} is not a compiled @triton.jit function. Is TRITON_INTERPRET set?"
            )
        signature, compile = inspect.signature(function.fn), partial(compile_function, function)
        return cls(function.fn.__name__, function.params, signature, compile, wrappers)


class TritonKernel(Variants):
    """`kernel[grid](...)`, as in Triton. An autotuned one takes its first valid configuration.

    With `general=True`, it is not specialised for ones or multiples of 16, so one compilation
    serves every size that fits the same types.
    """

    def __init__(
        self, definition: Definition, source: str = "", left_out: Sequence[str] = ()
    ) -> None:
        super().__init__(definition.name)
        self.left_out = left_out  # of its project's Python, each with the reason
        self.source = source  # if it was given as text
        self._definition, self._names = definition, [x.name for x in definition.parameters]
        self._shared_bytes: dict[str, int] = {}  # of each variant

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self._names)})>{self._notes()}"

    def _notes(self) -> str:
        return "".join(f"\nLeft out: {each}." for each in self.left_out)

    def __getitem__(self, grid: Any) -> Callable[..., Run]:
        return partial(self._call, grid)

    def _configured(self, values: tuple, keywords: dict[str, Any]) -> dict[str, Any]:
        """With the keywords that autotuners and heuristics add. The caller's own come first."""
        by_position, given = dict(zip(self._names, values, strict=False)), set(keywords)
        for wrapper in self._definition.wrappers:
            if hasattr(wrapper, "configs"):
                keywords = (
                    _first_configuration(wrapper, by_position, keywords).all_kwargs() | keywords
                )
            for name, rule in getattr(wrapper, "values", {}).items():
                if name not in given and name not in by_position:
                    keywords[name] = _by_heuristic(name, rule, by_position | keywords)
        return keywords

    def _taken(self, keywords: dict[str, Any], wanted: Iterable[str]) -> dict[str, Any]:
        """Take out those keywords, unless the kernel has a parameter of that name."""
        return {x: keywords.pop(x) for x in wanted if x in keywords and x not in self._names}

    def _choose_variant(self, arguments: dict[str, Argument], settings: dict[str, Any]) -> Kernel:
        key = repr((arguments, settings))
        if key not in self.variants:
            try:
                compiled = self._definition.compile(arguments, settings)
            except CompileError as error:
                raise CompileError(f"{error}{self._notes()}") from None
            module, self._shared_bytes[key] = Module(compiled.ptx), compiled.shared_bytes
            self.variants[key] = Kernel(
                module,
                choose(module, None),
                Sources({SOURCE_FILE: self.source}),
                stories.TRITON,
                known_registers=compiled.registers,
            )
        self.latest, self.dynamic_shared_bytes = self.variants[key], self._shared_bytes[key]
        return self.latest

    def _bound(self, values: tuple, keywords: dict[str, Any]) -> dict[str, Any]:
        bound = self._definition.signature.bind_partial(*values, **keywords)
        bound.apply_defaults()
        if missing := [name for name in self._names if name not in bound.arguments]:
            advice = ". Pass by keyword what a decorator would have set" * bool(self.left_out)
            raise TypeError(f"the launch is missing {', '.join(missing)}{advice}{self._notes()}")
        return bound.arguments

    def _call(self, grid: Any, /, *values: Any, **keywords: Any) -> Run:
        keywords = self._configured(values, keywords)
        options = Options(**self._taken(keywords, [field.name for field in fields(Options)]))
        settings = self._taken(keywords, _COMPILER_KEYWORDS)
        is_general = self._taken(keywords, ["general"]).get("general")
        given = self._bound(values, keywords)
        declared = self._definition.parameters
        arguments = {x.name: specialised(x.name, given[x.name], x) for x in declared}
        if is_general:
            arguments = generalised(arguments, declared)
        kernel = self._choose_variant(arguments, settings)
        passed = [(name, given[name]) for name in self._names if arguments[name].type != CONSTANT]
        passed += [("scratch", None)] * (len(kernel.function.parameters) - len(passed))
        parameters = list(map(Parameter, [name for name, _ in passed], kernel.function.parameters))
        return kernel.run(
            grid(given) if callable(grid) else grid,
            WARP * settings.get("num_warps", 4),
            parameters,
            [value for _, value in passed],
            replace(options, shared_bytes=self.dynamic_shared_bytes),
        )
