"""A disk cache of compiled code, in place of numba's, which can serve wrong code in two ways.

Numba watches only the file that defines a function, so it misses an edit to a callee. Here an
entry is named after all the source that went into it, and what calls a user's code is not kept.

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
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from companion.hardware.pruning import keep_and_prune
from companion.hardware.sources import KERNELS_DIGEST, digest, fingerprint

FOLDER = Path(numba.config.CACHE_DIR or user_cache_dir("kernel-review", appauthor=False)) / digest(
    KERNELS_DIGEST,
    platform.python_version(),
    [version(name) for name in ("numba", "llvmlite", "numpy")],
    numba.config.BOUNDSCHECK,
    numba.config.OPT,
)
_tidy_once = cache(keep_and_prune)


def name_variant(function: Callable[..., Any]) -> None:
    """Put a closure's constants in its name, which is both its cache key and its linker symbol.

    Two closures cached by different processes could otherwise share a symbol, and one would run
    in the other's place. So a compiled closure may capture only functions, and values with a
    stable repr.
    """
    if function.__closure__:
        captured = [cell.cell_contents for cell in function.__closure__]
        names = [(x.__module__, x.__qualname__) if callable(x) else x for x in captured]
        function.__qualname__ += f"_{digest(*names)}"


class DiskCache(NullCache):
    """The compiled variants of one CPU function. Numba calls the two `*_overload` methods."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.identity: tuple[str, ...] = (function.__module__, function.__qualname__)

    def freeze(self, compiled: Any) -> Any:
        return compiled._reduce()

    def thaw(self, frozen: Any, context: Any) -> Any:
        context.refresh()
        return CompileResult._rebuild(context, *frozen)

    def path(self, signature: Any, codegen: Any) -> Path | None:
        if (source := fingerprint(self.function)) is None:
            return None
        variant = digest(self.identity, source, signature, codegen.magic_tuple())
        return FOLDER / f"{self.function.__name__}-{variant}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (path := self.path(signature, context.codegen())) is None:
            return None
        _tidy_once(FOLDER)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if checksum != hashlib.sha256(payload).digest():  # cut short by a crash: compile again
            return None
        return self.thaw(pickle.loads(payload), context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if (path := self.path(signature, compiled.codegen)) is None:
            return
        payload = dumps(self.freeze(compiled))
        draft = FOLDER / f"draft-{uuid.uuid4().hex}"
        with contextlib.suppress(OSError):  # a read-only home costs compile time, nothing else
            FOLDER.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
