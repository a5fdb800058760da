"""A progress bar for long work in a terminal."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")
_WIDTH = 20


def with_progress(steps: Mapping[str, T]) -> Iterator[tuple[str, T]]:
    """The items of `steps`, with a bar that names the current one. A log gets a line for each."""
    live = sys.stderr.isatty()
    for done, (name, step) in enumerate(steps.items()):
        bar = ("#" * (_WIDTH * done // len(steps))).ljust(_WIDTH, ".")
        line = f"[{bar}] {done + 1}/{len(steps)} {name}"
        if live:  # a line that wraps could not be wiped
            line = line[: shutil.get_terminal_size().columns - 1]
        print(line, end="\r" if live else "\n", file=sys.stderr, flush=True)
        yield name, step
        if live:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)
