"""What the compilers gave for the lessons' kernels, in `data/ptx`, under a digest of each job.

It is used wherever it fits, so a lesson shows the same PTX on every laptop, and needs no compiler.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

from companion.hardware.sources import digest
from companion.resources import DATA

FOLDER = DATA / "ptx"


class Compiled(NamedTuple):
    ptx: str
    symbol: str | None = None  # of the kernel, where its name leaves a doubt
    shared_bytes: int = 0  # that a launch must give it
    registers: int | None = None

    @classmethod
    def read(cls, path: Path) -> "Compiled":
        """A last line of comment holds all but the PTX."""
        ptx, _, facts = path.read_text("utf-8").rpartition("// ")
        return cls(ptx, **json.loads(facts))

    def write(self, path: Path) -> None:
        facts = {name: value for name, value in self._asdict().items() if name != "ptx"}
        path.write_text(f"{self.ptx.rstrip()}\n// {json.dumps(facts)}\n", "utf-8", newline="\n")


_ASKED: ContextVar[dict[str, Compiled] | None] = ContextVar("asked", default=None)


@cache
def files() -> dict[str, Path]:
    return {path.stem: path for path in FOLDER.glob("*/*.ptx")}


def tidied(source: str) -> str:
    """Spaces at the end of a line, which editors add and remove, change no kernel."""
    return "\n".join(line.rstrip() for line in source.rstrip().split("\n"))


def shipped_or(make: Callable[[], Compiled], source: str, *settings: object) -> Compiled:
    """`settings` is all else that decides what `make` gives."""
    key = digest(tidied(source), *settings)
    compiled = Compiled.read(files()[key]) if key in files() else make()
    if (asked := _ASKED.get()) is not None:
        asked[key] = compiled
    return compiled


def is_collecting() -> bool:
    return _ASKED.get() is not None


@contextlib.contextmanager
def collecting() -> Iterator[dict[str, Compiled]]:
    """All that is asked for inside it, by its key."""
    asked: dict[str, Compiled] = {}
    token = _ASKED.set(asked)
    try:
        yield asked
    finally:
        _ASKED.reset(token)
