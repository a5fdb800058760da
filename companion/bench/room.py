"""Many machines' runs side by side: a row for each, on one case."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from companion.bench.report import as_text, printable, table
from companion.bench.results import Ceilings, Measurement, Run
from companion.hardware.timing import Ratio, format_time

NAME_LENGTH = 28
_TRIMMINGS = re.compile(r"\((R|TM)\)|( CPU)? @ .*| (w/|with) Radeon.*| Stepping .*")


@dataclass(frozen=True)
class Reading:
    """One machine at one count of threads. It has no measurement if it did not run the case."""

    ceilings: Ceilings
    measurement: Measurement | None

    @property
    def time_us(self) -> float | None:
        return self.measurement.median_us("tuned") if self.measurement else None

    @property
    def baseline(self) -> str | None:
        return self.measurement.baseline if self.measurement else None

    @property
    def ratio(self) -> Ratio | None:
        return self.measurement.ratio(self.baseline) if self.measurement and self.baseline else None


@dataclass(frozen=True)
class Row:
    file: str
    machine: str
    base: Reading  # on one thread, which every CPU has; or on the GPU
    threaded: Reading | None  # on the most threads, if that is more


def shorten(name: str, length: int = NAME_LENGTH) -> str:
    """One printable line, which keeps both ends of the name."""
    name, half = printable(name), length // 2
    return name if len(name) <= length else f"{name[: half - 1]}…{name[-half:]}"


def _title(measurement: Measurement) -> str:
    return f"{measurement.topic}: {measurement.case}"


def _tally(names_by_file: Iterable[Iterable[str]]) -> Counter[str]:
    """How many files have each name. Ties keep the order of the files."""
    return Counter(name for names in names_by_file for name in dict.fromkeys(names))


def choose_case(runs: Iterable[Run], text: str = "") -> str:
    """Of the cases whose "topic: name" holds `text`, the one that most runs have."""
    counts = _tally(map(_title, run.measurements) for run in runs)
    titles = [title for title, _ in counts.most_common()]
    found = [title for title in titles if text.casefold() in title.casefold()]
    if text and not found:
        choices = "".join(f"\n  {shorten(title, 80)}" for title in titles)
        raise ValueError(f"no case has {text!r} in its name. These files have:{choices}")
    whole = (title for title in found if title.casefold().endswith(f": {text.casefold()}"))
    exact = (title for title in found if title.casefold() == text.casefold())
    return next(iter([*exact, *whole, *found]), "")


def _file_name(path: Path, paths: Iterable[Path]) -> str:
    """With as many of its folders as it takes to tell it from the others."""
    others, depth = [other.parts for other in paths if other != path], 1
    while any(parts[-depth:] == path.parts[-depth:] for parts in others):
        depth += 1
    return Path(*path.parts[-depth:]).as_posix().removesuffix(".json")


def _row(file: str, run: Run, case: str) -> Row:
    measured = {each.threads: each for each in run.measurements if _title(each) == case}
    base, *more = (
        Reading(ceilings, measured.get(ceilings.threads))
        for ceilings in sorted(run.ceilings, key=lambda ceilings: ceilings.threads or 0)
    )
    machine = _TRIMMINGS.sub("", run.device_name)
    return Row(shorten(file), shorten(machine), base, more[-1] if more else None)


def pool(runs: Mapping[Path, Run], case: str) -> list[Row]:
    """The fastest first. Those that did not run the case come last, by their bandwidth."""
    rows = [_row(_file_name(path, runs), run, case) for path, run in runs.items()]
    return sorted(rows, key=lambda x: (x.base.time_us or math.inf, -x.base.ceilings.bytes_per_s))


def size_warning(rows: Sequence[Row]) -> str:
    """A GPU often runs a larger problem under the same name."""
    sizes = {(each.flops, each.bytes_moved) for row in rows if (each := row.base.measurement)}
    return "This case's size differs between files, so compare their ratios, not times." * (
        len(sizes) > 1
    )


def _cells(row: Row) -> list[str]:
    readings = [row.base, row.threaded] if row.threaded else [row.base]
    return [
        row.file,
        row.machine,
        " / ".join(str(each.ceilings.threads or "GPU") for each in readings),
        " / ".join(f"{each.ceilings.bytes_per_s / 1e9:,.0f}" for each in readings),
        " / ".join(f"{each.ceilings.flops_per_s / 1e9:,.0f}" for each in readings),
        " / ".join(format_time(each.time_us) if each.time_us else "–" for each in readings),
        shorten(row.base.baseline or ""),
        str(row.base.ratio or ""),
    ]


def _spread(rows: Sequence[Row]) -> list[str]:
    """Only like is compared with like: CPUs on one thread, and ratios to one baseline."""
    alike = [row.base for row in rows if row.base.ceilings.threads == 1]
    times = [each.time_us for each in alike if each.time_us]
    if len(times) < 2:
        return []
    lines = [
        f"On one thread, tuned takes {format_time(min(times))} to {format_time(max(times))}: "
        f"a spread of {max(times) / min(times):.2f}× over {len(times)} files."
    ]
    for baseline in dict.fromkeys(each.baseline for each in alike):
        ratios = [
            ratio.value for each in alike if each.baseline == baseline and (ratio := each.ratio)
        ]
        if baseline and len(ratios) > 1:
            lines.append(
                f"Its ratio to {shorten(baseline)} is {min(ratios):.2f}× to {max(ratios):.2f}×: "
                f"a spread of {max(ratios) / min(ratios):.2f}× over {len(ratios)} files."
            )
    return lines


def room_report(rows: Sequence[Row], case: str, runs: Iterable[Run]) -> str:
    header = ["#", "File", "Machine", "Threads", "GB/s", "GFLOP/s", "tuned", "Baseline"]
    body = [[str(place), *_cells(row)] for place, row in enumerate(rows, 1)]
    topics = _tally((each.topic for each in run.measurements) for run in runs)
    listed = ", ".join(f"{shorten(topic)} {count}" for topic, count in topics.most_common())
    notes = [
        *_spread(rows),
        size_warning(rows),
        "A ratio above 1 means that tuned is faster; on a CPU it is for the first count of threads."
        " In brackets: its 95% interval.",
        f"Files for each topic: {listed or 'none'}. To see another topic or case, use --case.",
    ]
    grid = table([[*header, "Baseline ÷ tuned"], *body])
    return "\n".join(
        [
            f"### {as_text(shorten(case, 80)) or 'Ceilings'}",
            "",
            grid,
            "",
            *map(as_text, filter(None, notes)),
        ]
    )
