"""Where a call's GPU work is noted while a plan is being made of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Journal:
    """This one notes nothing. `replay.Plan` is the one that does."""

    def opened(self, device: int, stream: int) -> Callable[[], None]:
        """A queue has been opened. Gives what to call when it is closed."""
        return lambda: None

    def made(self, array: Any, like: Any) -> None:
        """A new array for the caller."""

    def allocated(self, address: int, size: int) -> None:
        """Scratch memory, which lasts until its queue is closed."""

    def launched(self, launch: Any) -> None: ...

    def zeroed(self, address: int, size: int) -> None: ...

    def read_flag(self, address: int, value: int) -> None:
        """All that follows may depend on that value."""

    def spoil(self) -> None:
        """The call has done something that a plan cannot repeat."""


NO_JOURNAL = Journal()
_CURRENT = ContextVar("journal", default=NO_JOURNAL)
current = _CURRENT.get


@contextmanager
def keeping(journal: Journal) -> Iterator[None]:
    token = _CURRENT.set(journal)
    try:
        yield
    finally:
        _CURRENT.reset(token)
