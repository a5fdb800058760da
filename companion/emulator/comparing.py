"""Running one version of some code on one case, and comparing all that it did with another's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from companion.emulator import runs
from companion.emulator.checking.findings import Counts, Finding
from companion.emulator.copies import Copies
from companion.hardware.floats import BFLOAT16

# Of a float's size, and of the median in its array: sums in another order differ by about this.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def _values(name: str, value: Any) -> dict[str, Any]:
    """Each array or other value in it, under a name. A run is what a launch gives, not a result."""
    if value is None or isinstance(value, runs.Run):
        return {}
    if not isinstance(value, Mapping | list | tuple):
        return {name: value}
    found: dict[str, Any] = {}
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        found |= _values(f"{name}[{key!r}]", item)
    return found


def _are_close(got: np.ndarray, want: np.ndarray, tolerance: float | None) -> np.ndarray:
    floats = [x.dtype for x in (got, want) if x.dtype.kind in "fc" or x.dtype == BFLOAT16]
    if not floats:
        return np.asarray(got == want)
    if tolerance is None:
        tolerance = max(TOLERANCES.get(dtype.name, 1e-4) for dtype in floats)
    got, want = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, want))
    sizes = abs(want[np.isfinite(want)])
    typical = float(np.median(sizes)) if sizes.size else 0
    return np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True)


def _difference(name: str, got: Any, want: Any, tolerance: float | None) -> str | None:
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        return f"{name} has shape {got.shape}, not {want.shape}"
    differs = ~_are_close(got, want, tolerance)
    if not differs.any():
        return None
    at = np.unravel_index(differs.argmax(), differs.shape)
    place = f"{name}[{', '.join(map(str, at))}]" if at else name
    return f"{place} is {got[at]}, not {want[at]} ({differs.sum():,} of {differs.size:,} differ)"


@dataclass
class Side:
    """One version, on one case."""

    values: dict[str, Any] = field(default_factory=dict)  # its result and its arguments, afterwards
    launches: list[runs.Run] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: tuple) -> "Side":
        own = Copies(arguments).arguments
        with runs.recording() as launches:
            try:
                result = function(*own)
            except Exception as error:
                return cls({}, launches, f"raised {type(error).__name__}: {error!s:.300}")
        values = _values("argument", own)
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return cls(_values("the result", result) | arrays, launches)

    @property
    def findings(self) -> list[Finding]:
        """Each once, though several launches may have it."""
        found: dict[tuple, Finding] = {}
        for run in self.launches:
            for finding in run.findings:
                found.setdefault((finding.kind, finding.lines), finding)
        return list(found.values())

    @property
    def counts(self) -> Counts:
        return sum((run.counts for run in self.launches), Counts())

    def difference_from(self, other: "Side", tolerance: float | None) -> str | None:
        """The first, or None if they agree."""
        if self.error or other.error:
            return self.error or f"the other {other.error}"
        if unmatched := self.values.keys() ^ other.values.keys():
            return f"only one of them has {min(unmatched)}"
        for name, value in self.values.items():
            if difference := _difference(name, value, other.values[name], tolerance):
                return difference
        return None
