"""`review`: two versions of some code, on the same cases, as evidence for a pull request."""

import re
import statistics
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from companion.hardware.timing import Ratio, format_time, race_on_cpu
from companion.emulator import runs
from companion.emulator.checking.findings import Counts, Finding
from companion.emulator.copies import Copies
from companion.emulator.report import HEADS
from companion.hardware.floats import BFLOAT16

Function = Callable[..., Any]
ROUNDS = 16
# Of a float's size, and of the largest in its array: sums in another order differ by about this.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def as_text(text: object) -> str:
    """For Markdown. Only `code` stays markup, and inside that nothing else can be."""
    parts = re.split(r"(`[^`|<>]+`)", " ".join(str(text).split()))
    return "".join(
        x
        if i % 2
        else re.sub(
            r"[^\w\s,.;'\"%=+/?-]|_|(?<=www)\.",
            lambda y: f"&#{ord(y[0])};" if y[0].isascii() and y[0] not in "()" else y[0],
            x,
        )
        for i, x in enumerate(parts)
    )


def _values(name: str, value: Any) -> dict[str, Any]:
    """Each array or other value in it, under a name. A run is what a launch gives, not a result."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {x: y for key, item in items for x, y in _values(f"{name}[{key!r}]", item).items()}
    return {} if value is None or isinstance(value, runs.Run) else {name: value}


def _difference(name: str, got: Any, want: Any, tolerance: float | None) -> str | None:
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        return f"{name} has shape {got.shape}, not {want.shape}"
    is_same = np.asarray(got == want)
    if floats := [x.dtype for x in (got, want) if x.dtype.kind in "fc" or x.dtype == BFLOAT16]:
        share = (
            max(TOLERANCES.get(x.name, 1e-4) for x in floats) if tolerance is None else tolerance
        )
        got, want = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, want))
        typical = np.median(abs(want[np.isfinite(want)])) if np.isfinite(want).any() else 0
        is_same = np.isclose(got, want, rtol=share, atol=share * typical, equal_nan=True)
    for at in map(tuple, np.argwhere(~is_same)[:1].tolist()):
        place = f"{name}{list(at) if at else ''}"
        return f"{place} is {got[at]}, not {want[at]} ({(~is_same).sum():,} of {is_same.size:,} differ)"
    return None


@dataclass
class Side:
    """One version, on one case."""

    values: dict[str, Any] = field(default_factory=dict)  # its result and its arguments, afterwards
    launches: list[runs.Run] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def of(cls, function: Function, arguments: tuple) -> "Side":
        own = Copies(arguments).arguments
        with runs.recording() as launches:
            try:
                result = function(*own)
            except Exception as error:
                return cls({}, launches, f"raised {type(error).__name__}: {error!s:.300}")
        arrays = {x: y for x, y in _values("argument", own).items() if isinstance(y, np.ndarray)}
        return cls(_values("the result", result) | arrays, launches)

    @property
    def findings(self) -> list[Finding]:
        return [
            *{(x.kind, x.lines): x for run in self.launches[::-1] for x in run.findings}.values()
        ]

    @property
    def counts(self) -> Counts:
        return sum((run.counts for run in self.launches), Counts())

    def difference_from(self, other: "Side", tolerance: float | None) -> str | None:
        if self.error or other.error:
            return self.error or f"the other {other.error}"
        for name in sorted(self.values.keys() ^ other.values.keys()):
            return f"only one of them has {name}"
        found = (_difference(x, self.values[x], other.values[x], tolerance) for x in self.values)
        return next(filter(None, found), None)


@dataclass(frozen=True)
class Outcome:
    """One case. A difference is None where the two agree."""

    before: Side
    after: Side
    differences: dict[str, str | None]  # the last is the one that decides
    times_us: dict[str, list[float]]

    @property
    def ok(self) -> bool:
        return not self.after.findings and not [*self.differences.values()][-1]

    def markdown(self) -> list[str]:
        lines = [
            f"- {pair}: {f'**differ**: {as_text(x)}' if x else 'agree'}."
            for pair, x in self.differences.items()
        ]
        for name, side in ("before", self.before), ("after", self.after):
            lines += [
                f"- {name}: **{x.kind.replace('_', ' ')}**. {as_text(x.story)}"
                for x in side.findings
            ]
            lines += [f"- {name}: no findings in {len(side.launches)} launch(es)."] * bool(
                side.launches and not side.findings
            )
        if self.times_us:
            gain = Ratio.of(*self.times_us.values())
            reading = (
                "no difference that this run can show"
                if gain.within_noise
                else "faster"
                if gain.value > 1
                else "slower"
            )
            old, new = (format_time(statistics.median(x)) for x in self.times_us.values())
            lines.append(
                f"- Measured on this CPU: {old} before, {new} after. Speed {gain}: {reading}."
            )
        rows = zip(HEADS, astuple(self.before.counts), astuple(self.after.counts), strict=True)
        table = [
            f"| {head} | {old:,} | {new:,} | {f'{new / old - 1:+.0%}' if old else ''} |"
            for head, old, new in rows
            if old or new
        ]
        return lines + [
            "",
            "| Emulated count | before | after | change |",
            "|:-|-:|-:|-:|",
            *table,
        ] * bool(table)


@dataclass(frozen=True, repr=False)
class Review:
    cases: dict[str, Outcome]

    @property
    def ok(self) -> bool:
        return all(case.ok for case in self.cases.values())

    def markdown(self) -> str:
        failing = sum(not case.ok for case in self.cases.values())
        verdict = f"fails {failing} of" if failing else "passes all"
        lines = [f"**The patch {verdict} {len(self.cases)} case(s).**"]
        for name, case in self.cases.items():
            lines += [
                "",
                f"**{'✓' if case.ok else '✗'} {as_text(name.replace('`', chr(39)))}**",
                "",
                *case.markdown(),
            ]
        if any(x.before.launches or x.after.launches for x in self.cases.values()):
            lines += [
                "",
                "Findings and counts come from running the kernels' PTX on a CPU. They are not GPU timings.",
            ]
        return "\n".join(lines)

    __repr__ = _repr_markdown_ = markdown


def _try(
    before: Function,
    after: Function,
    reference: Function | None,
    arguments: tuple,
    tolerance: float | None,
) -> Outcome:
    old, new = Side.of(before, arguments), Side.of(after, arguments)
    differences = {"after and before": new.difference_from(old, tolerance)}
    if reference:
        right = Side.of(reference, arguments)
        differences["before and the reference"] = old.difference_from(right, tolerance)
        differences["after and the reference"] = new.difference_from(right, tolerance)
    times: dict[str, list[float]] = {}
    if not old.launches and not new.launches and not any(differences.values()):
        sides = {"before": before, "after": after}
        times = race_on_cpu(
            {name: partial(x, *Copies(arguments).arguments) for name, x in sides.items()}, ROUNDS
        )
    old.values = new.values = {}  # a report need not keep every case's arrays alive
    return Outcome(old, new, differences, times)


def review(
    before: Function, after: Function, cases: Mapping[str, tuple], *,
    reference: Function | None = None, tolerance: float | None = None,
) -> Review:  # fmt: skip
    """Call each function on fresh copies of each case's arguments, and compare all that it did."""
    for name, function in ("before", before), ("after", after), ("reference", reference or before):
        if not callable(function):
            raise TypeError(
                f"{name} is {function!r:.80}; it must be a function, such as `lambda x: kernel[1, 32](x)`"
            )
    if not isinstance(cases, Mapping) or not cases:
        raise TypeError(
            'cases must be a dict of at least one name and its arguments, as in {"ragged": (x, 33)}'
        )
    for name, arguments in cases.items():
        if not isinstance(arguments, tuple | list):
            raise TypeError(
                f"the case {name!r} is a {type(arguments).__name__}; it must be a tuple of arguments, as in (x,)"
            )
    return Review(
        {
            str(name): _try(before, after, reference, tuple(x), tolerance)
            for name, x in cases.items()
        }
    )
