"""What a run finds and counts."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

RACE, OUT_OF_BOUNDS, MISALIGNED = "race", "out_of_bounds", "misaligned"
UNINITIALIZED, DIVERGENT_BARRIER, ENDLESS = "uninitialized", "divergent_barrier", "endless"


class Line(NamedTuple):
    file: str
    number: int


Where = tuple[Line, ...]  # the user's line that is running, and then the lines that called it


def name_lines(*places: Where) -> list[str]:
    """Each as "line 9 (called from line 30)". Files are named only if there are several."""
    names_files = len({line.file for where in places for line in where}) > 1

    def name(line: Line) -> str:
        return f"line {line.number}" + f" of {PurePath(line.file).name}" * names_files

    return [
        name(where[0]) + f" (called from {name(where[-1])})" * (len(where) > 1) for where in places
    ]


@dataclass(frozen=True, repr=False)
class Finding:
    kind: str
    lines: tuple[Line, ...]
    story: str  # of the first time that it happened
    count: int = 1

    def __repr__(self) -> str:
        return f"{self.kind}: {self.story}" + f" ({self.count:,} times)" * (self.count > 1)


class Findings:
    """Each is kept once for its lines."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, frozenset[Line], bool], Finding] = {}

    def add(
        self,
        kind: str,
        places: list[Where],
        count: int,
        tell: Callable[..., str],
        is_garbage: bool = False,
    ) -> None:
        """`tell` takes the name of each place, and gives the story."""
        lines = tuple(dict.fromkeys(where[0] for where in places))
        if earlier := self._found.get(key := (kind, frozenset(lines), is_garbage)):
            self._found[key] = replace(earlier, count=earlier.count + int(count))
        else:
            story = tell(*name_lines(*places))
            self._found[key] = Finding(kind, lines, story[0].upper() + story[1:], int(count))

    def listed(self) -> list[Finding]:
        """Garbage that comes from a race or a bad mask is only a symptom, and is left out. Whether
        a racing load finds any depends on the order in which we happened to run.
        """
        causes = (
            x
            for (kind, _, is_garbage), x in self._found.items()
            if kind in (RACE, DIVERGENT_BARRIER) and not is_garbage
        )
        blamed = {line for each in causes for line in each.lines}
        return [
            x
            for (*_, is_garbage), x in self._found.items()
            if not (is_garbage and x.lines[0] in blamed)
        ]


@dataclass(slots=True)
class Counts:
    instructions: int = 0  # of PTX, for each warp
    load_sectors: int = 0
    store_sectors: int = 0
    shared_load_wavefronts: int = 0
    shared_store_wavefronts: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))
