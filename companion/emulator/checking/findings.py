"""What a run finds and counts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import PurePath
from typing import NamedTuple

RACE, OUT_OF_BOUNDS, MISALIGNED = "race", "out_of_bounds", "misaligned"
UNINITIALIZED, DIVERGENT_BARRIER, ENDLESS = "uninitialized", "divergent_barrier", "endless"


class Line(NamedTuple):
    file: str
    number: int


Where = tuple[Line, ...]  # the user's line that is running, and then the lines that called it
Tell = Callable[..., str]  # takes the name of each of a finding's places, and gives its story


def name_lines(*places: Where) -> list[str]:
    """Each as "line 9 (called from line 30)". Files are named only if there are several."""
    has_several_files = len({line.file for where in places for line in where}) > 1

    def name_line(line: Line) -> str:
        if has_several_files:
            return f"line {line.number} of {PurePath(line.file).name}"
        return f"line {line.number}"

    def name_place(where: Where) -> str:
        if len(where) > 1:
            return f"{name_line(where[0])} (called from {name_line(where[-1])})"
        return name_line(where[0])

    return [name_place(where) for where in places]


@dataclass(frozen=True, repr=False)
class Finding:
    kind: str
    lines: tuple[Line, ...]
    story: str  # of the first time that it happened
    count: int = 1

    def __repr__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        return f"{self.kind}: {self.story}{times}"


class _Key(NamedTuple):
    kind: str
    lines: frozenset[Line]
    is_garbage: bool  # then its first line is where the garbage came from


class Findings:
    """Each is kept once for its lines."""

    def __init__(self) -> None:
        self._first: dict[_Key, tuple[tuple[Line, ...], str]] = {}  # its lines and its story
        self._counts: Counter[_Key] = Counter()

    def add(
        self, kind: str, places: list[Where], count: int, tell: Tell, is_garbage: bool = False
    ) -> None:
        lines = tuple(dict.fromkeys(where[0] for where in places))
        key = _Key(kind, frozenset(lines), is_garbage)
        if key not in self._first:
            story = tell(*name_lines(*places))
            self._first[key] = lines, story[0].upper() + story[1:]
        self._counts[key] += int(count)

    def listed(self) -> list[Finding]:
        """Garbage that comes from a race or a bad mask is only a symptom, and is left out.

        Whether a racing load finds any depends on the order in which we happened to run.
        """
        blamed: set[Line] = set()
        for key in self._first:
            if key.kind in (RACE, DIVERGENT_BARRIER) and not key.is_garbage:
                blamed |= key.lines
        return [
            Finding(key.kind, lines, story, self._counts[key])
            for key, (lines, story) in self._first.items()
            if not (key.is_garbage and lines[0] in blamed)
        ]


@dataclass(slots=True)
class Counts:
    instructions: int = 0  # of PTX, for each warp
    load_sectors: int = 0
    store_sectors: int = 0
    shared_load_wavefronts: int = 0
    shared_store_wavefronts: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Counts(*(mine + theirs for mine, theirs in pairs))
