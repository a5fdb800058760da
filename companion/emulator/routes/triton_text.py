"""A Triton kernel given as text. If its PTX is shipped, it runs where Triton is not installed."""

import ast
import importlib.util
import linecache
import re
from functools import partial
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from companion.emulator.compilers.shipped import Compiled, is_collecting, shipped_or
from companion.emulator.errors import CompileError
from companion.emulator.routes import statements
from companion.emulator.routes.triton import (
    SOURCE_FILE,
    Argument,
    Definition,
    TritonKernel,
    compile_function,
    generalised,
)

NO_TRITON = (
    "Triton is not installed, so only a lesson's own kernels run, unedited and with the lesson's "
    "types and constants. On Linux, add `--extra triton` after `uv run`; it takes 1 GB"
)


class _Declared(NamedTuple):
    """What we read of Triton's own record of a parameter."""

    name: str
    is_constexpr: bool
    annotation_type: str = ""
    do_not_specialize: bool = False
    do_not_specialize_on_alignment: bool = False


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _defined(text: str, name: str) -> Any:
    """Run the text, with Triton imported. Triton then reads the function back through linecache."""
    if not has_triton():
        raise CompileError(NO_TRITON)
    linecache.cache[SOURCE_FILE] = 0, None, f"{text}\n".splitlines(keepends=True), SOURCE_FILE
    names = {"__name__": "__main__"}
    exec("import triton, triton.language as tl", names)
    exec(compile(text, SOURCE_FILE, "exec"), names)
    return names[name]


def _afresh(
    text: str, name: str, arguments: dict[str, Argument], settings: dict[str, Any]
) -> Compiled:
    compiled = compile_function(_defined(text, name), arguments, settings)
    # Debugging sections and `.file` lines hold this machine's folders.
    ptx = re.sub(r"\s*\.section\s+\.debug_(?!str)\w+\s*{[^}]*}", "", compiled.ptx)
    ptx = re.sub(r'(\.file\s+\d+\s+")[^"]*/(site-packages/triton/)', r"\1\2", ptx)
    return compiled._replace(ptx=re.sub(rf'"[^"]*/{SOURCE_FILE}"', f'"{SOURCE_FILE}"', ptx))


def _read(text: str, function: ast.FunctionDef) -> Definition:
    """Its parameters are read from the text, so that Triton is needed only to compile."""
    names = [each.arg for each in function.args.args]
    constants = {each.arg for each in function.args.args if each.annotation}

    def job(arguments: dict[str, Argument], settings: dict[str, Any]) -> Compiled:
        make = partial(_afresh, text, function.name, arguments, settings)
        return shipped_or(make, text, function.name, arguments, settings)

    def compile(arguments: dict[str, Argument], settings: dict[str, Any]) -> Compiled:
        """A learner may choose any size, so the general kernel ships beside each special one."""
        stand_in = partial(job, generalised(arguments, declared), settings)
        if is_collecting():
            stand_in()
        if has_triton():
            return job(arguments, settings)
        return shipped_or(stand_in, text, function.name, arguments, settings)

    declared = [_Declared(name, name in constants) for name in names]
    signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
    return Definition(function.name, declared, signature, compile)


def _is_plain(definition: ast.FunctionDef) -> bool:
    """With no autotuner, default or annotation that only Triton could read."""
    annotations = {ast.unparse(x.annotation) for x in definition.args.args if x.annotation}
    return (
        [*map(ast.unparse, definition.decorator_list)] == ["triton.jit"]
        and annotations <= {"tl.constexpr"}
        and not definition.args.defaults
    )


def from_text(text: str, name: str | None) -> TritonKernel:
    """Without a name it is the last function, since helpers come before their callers."""
    body = statements.parse(text, SOURCE_FILE)
    found = {x.name: x for x in body if isinstance(x, ast.FunctionDef) and x.decorator_list}
    if (name := name or next(reversed(found), "")) not in found:
        raise CompileError(f"{name!r:.200} matches no kernel. Name one of: {', '.join(found)}")
    if _is_plain(found[name]):
        return TritonKernel(_read(text, found[name]), text)
    return TritonKernel(Definition.of(_defined(text, name)), text)
