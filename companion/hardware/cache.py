"""A disk cache of compiled code, in place of numba's, which can serve wrong code in two ways.

Numba watches only the file that defines a function, so it misses an edit to a callee. Here the
folder is named after a digest of every source file that a kernel can call into.

Numba numbers a function's variants in a shared index, so two processes that compile at once can
give two variants one number. Here there is no index: a variant's file is named after what it
holds and appears by an atomic rename, so processes need no lock.
"""

import contextlib
import hashlib
import pickle
import platform
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from companion.resources import PACKAGE


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _source_digest() -> str:
    files = sorted(path for path in PACKAGE.rglob("*.py") if PACKAGE / "course" not in path.parents)
    return _digest(*(path.read_bytes() for path in files))


# Taken at import, so that it describes the code that runs even if a file is edited later.
FOLDER = Path(numba.config.CACHE_DIR or user_cache_dir("kernel-review", appauthor=False)) / _digest(
    _source_digest(),
    platform.python_version(),
    [version(name) for name in ("numba", "llvmlite", "numpy")],
    numba.config.BOUNDSCHECK,
    numba.config.OPT,
)


def name_variant(function: Callable[..., Any]) -> None:
    """Put a closure's constants in its name, which is both its cache key and its linker symbol.

    Two closures cached by different processes could otherwise share a symbol, and one would run
    in the other's place. So a compiled closure may capture only functions, and values with a
    stable repr.
    """
    if function.__closure__:
        captured = [cell.cell_contents for cell in function.__closure__]
        names = [(x.__module__, x.__qualname__) if callable(x) else x for x in captured]
        function.__qualname__ += f"_{_digest(*names)}"
        if any(_is_foreign(x) for x in captured):
            vars(function)["is_foreign"] = True


def _is_foreign(function: Any) -> bool:
    """Whether it runs a user's code, whose edits the folder's digest cannot see."""
    return hasattr(getattr(function, "py_func", function), "is_foreign")


class DiskCache(NullCache):
    """The compiled variants of one CPU function. Numba calls the two `*_overload` methods."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self.is_foreign = function.__name__, _is_foreign(function)
        self.identity: tuple[str, ...] = (function.__module__, function.__qualname__)

    def freeze(self, compiled: Any) -> Any:
        return compiled._reduce()

    def thaw(self, frozen: Any, context: Any) -> Any:
        context.refresh()
        return CompileResult._rebuild(context, *frozen)

    def path(self, signature: Any, codegen: Any) -> Path:
        return FOLDER / f"{self.name}-{_digest(self.identity, signature, codegen.magic_tuple())}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.is_foreign:
            return None
        try:
            stored = self.path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if checksum != hashlib.sha256(payload).digest():  # cut short by a crash: compile again
            return None
        return self.thaw(pickle.loads(payload), context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self.is_foreign:
            return
        payload = dumps(self.freeze(compiled))
        draft = FOLDER / f"draft-{uuid.uuid4().hex}"
        with contextlib.suppress(OSError):  # a read-only home costs compile time, nothing else
            FOLDER.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(self.path(signature, compiled.codegen))
