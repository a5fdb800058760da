"""Where a call's GPU work is noted while a plan is being made of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Journal:
    """This one notes nothing. `Launches` and `replay.Plan` do."""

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


class Launches(Journal):
    """For work that makes no results of its own. It is whole if that was nothing but launches."""

    def __init__(self) -> None:
        self.found: list[Any] = []
        self.is_whole = True

    def launched(self, launch: Any) -> None:
        self.found.append(launch)

    def spoil(self) -> None:
        self.is_whole = False

    def allocated(self, address: int, size: int) -> None:
        self.spoil()

    def zeroed(self, address: int, size: int) -> None:
        self.spoil()

    def read_flag(self, address: int, value: int) -> None:
        self.spoil()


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
