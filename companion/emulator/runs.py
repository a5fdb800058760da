"""What a launch gives back."""

import contextlib
import linecache
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from companion.emulator import limits
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Counts, Finding, Line
from companion.emulator.checking.trace import Event
from companion.emulator.report import Report

_RECORDING: ContextVar[list["Run"] | None] = ContextVar("recording", default=None)


def _read(file: str) -> str:
    path = Path(file)
    with contextlib.suppress(OSError, ValueError):  # PTX may have come from another machine
        if path.is_file() and path.stat().st_size <= limits.MOST_SOURCE_BYTES:
            return path.read_text("utf-8-sig", "replace")
    is_cell = file in linecache.cache  # of a notebook, which is in no file
    return "".join(linecache.getlines(file)) if is_cell else ""


@dataclass
class Sources:
    """The text of each file that a kernel's lines name, as it was when it was first needed."""

    texts: dict[str, str] = field(default_factory=dict)

    def lines(self, file: str) -> list[str]:
        if file not in self.texts:
            self.texts[file] = _read(file)
        return self.texts[file].removesuffix("\n").split("\n") if self.texts[file] else []


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    name: str  # of the kernel
    findings: list[Finding]
    by_line: dict[Line, Counts]
    printed: str
    trace: list[Event] | None
    sources: Sources

    @classmethod
    def of(cls, name: str, checker: Checker, sources: Sources) -> "Run":
        findings, by_line = checker.findings.listed(), dict(checker.counts)
        run = cls(name, findings, by_line, checker.printed, checker.trace, sources)
        if (runs := _RECORDING.get()) is not None:
            runs.append(run)
        return run

    @property
    def counts(self) -> Counts:
        return sum(self.by_line.values(), Counts())

    def _report(self) -> Report:
        return Report(self.name, self.findings, self.by_line, self.printed, self.sources.lines)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


@contextlib.contextmanager
def recording() -> Iterator[list[Run]]:
    """Collects the runs that are made inside it."""
    runs: list[Run] = []
    token = _RECORDING.set(runs)
    try:
        yield runs
    finally:
        _RECORDING.reset(token)
