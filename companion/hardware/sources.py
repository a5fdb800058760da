"""The source that goes into a compiled function, which decides whether its cached code is valid."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from companion.resources import PACKAGE

LIBRARIES = {"numba", "llvmlite", "numpy"}  # whose versions stand for their source
CONSTANTS = int, float, str, np.generic, np.dtype, type


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _stamp(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


# Taken at import, so that they describe the code that runs even if a file is edited later.
_FILES = {
    file: (_stamp(file), hashlib.sha256(file.read_bytes()).hexdigest())
    for file in sorted(PACKAGE.rglob("*.py"))
    if PACKAGE / "course" not in file.parents
}
# Types and operators reach a kernel by no name, so these folders count for every kernel.
KERNELS_DIGEST = digest(
    *(
        content
        for file, (_, content) in _FILES.items()
        if file.relative_to(PACKAGE).parts[0] in ("hardware", "kernels")
    )
)
_first_seen: WeakKeyDictionary[FunctionType, list] = WeakKeyDictionary()


@cache
def _file(name: str) -> Path:
    return Path(name).resolve()


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _parts(value: Any, names: list[str], inside: tuple = ()) -> Iterator[Any]:
    """The functions and constants that code with those names can get from `value`."""
    if isinstance(value, ModuleType):
        if not _is_library(value.__name__) and value not in inside:
            found = [vars(value)[name] for name in names if name in vars(value)]
            yield from _parts(found, names, (*inside, value))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _parts(each, names, inside)
    else:
        value = getattr(value, "py_func", getattr(value, "_defn", value))  # compiled, or intrinsic
        if isinstance(value, (FunctionType, *CONSTANTS)):
            yield value


def _uses(function: FunctionType) -> list[Any]:
    names, scope = [*dict.fromkeys(_names(function.__code__))], function.__globals__
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    named = [scope[name] for name in names if name in scope]
    return [*_parts([named, captured, function.__defaults__], names)]


def _name(value: Any) -> str:
    if isinstance(value, FunctionType):
        return f"{value.__module__}.{value.__code__.co_qualname}"
    return repr(value)


def fingerprint(function: Any) -> str | None:
    """Of all the functions and constants that it reaches now. None if its code cannot be kept.

    That is when it reaches a function of a user or a lesson, which may be redefined at any time;
    or one that has changed since this process first saw it, and may be compiled in its old form.
    """
    uses_of: dict[FunctionType, list] = {}
    files: dict[Path, None] = {}
    waiting = [function]
    while waiting:
        if (each := waiting.pop()) in uses_of:
            continue
        if (file := _file(each.__code__.co_filename)) not in _FILES:
            return None
        uses = _uses(each)
        files[file], uses_of[each] = None, [*map(_name, uses)]
        if _first_seen.setdefault(each, uses_of[each]) != uses_of[each]:
            return None
        waiting += [
            x for x in uses if isinstance(x, FunctionType) and not _is_library(x.__module__)
        ]
    if any(_stamp(file) != _FILES[file][0] for file in files):
        return None
    return digest(*uses_of.values(), *(_FILES[file][1] for file in files))
