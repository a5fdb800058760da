"""A run as Markdown tables, which read as well in a terminal as in the docs."""

import re
import unicodedata
from collections.abc import Sequence

from companion.bench.results import Ceilings, Measurement, Run, is_peer
from companion.hardware.timing import Ratio, format_time

# After a letter, an underscore can start nothing. A bare address would become a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|:(?=//)|(?<=www)\.", re.I)


def printable(text: str) -> str:
    """With line breaks, terminal codes and the like spelled out, so that they do nothing."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text(text: str) -> str:
    """For Markdown, with a backslash before whatever could start a tag, a link or other markup."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _width(text: str) -> int:
    """In a terminal's columns: an accent takes none, and a Chinese character two."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in ("W", "F")) for char in spacing)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. A column with nothing in it is left out."""
    cells = [[as_text(cell) for cell in row] for row in rows]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(map(_width, column)) for column in columns]
    header, *body = zip(*columns, strict=True)
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(_pad, line, widths)) + " |" for line in lines)


def _ratio(ratio: Ratio) -> str:
    return f"{ratio}, no difference" if ratio.within_noise else str(ratio)


def verdict(measurement: Measurement) -> str:
    if not (measurement.target and measurement.baseline):
        return ""
    is_met = measurement.ratio(measurement.baseline).value >= measurement.target
    return f"{measurement.target:g} {'met' if is_met else 'MISSED'}"


def _summary(measurement: Measurement, ceilings: Ceilings) -> list[str]:
    ours_us, peer = measurement.median_us("tuned"), measurement.baseline
    share = ceilings.floor_us(measurement.flops, measurement.bytes_moved) / ours_us
    ratio = measurement.ratio(peer) if peer else None
    return [
        measurement.case,
        format_time(ours_us),
        f"{share:.0%}" if share else "",
        peer or "",
        _ratio(ratio) if ratio else "",
        verdict(measurement),
        format_time(measurement.host_us) if measurement.host_us else "",
    ]


def _variants(measurement: Measurement) -> list[list[str]]:
    names = [
        name
        for name in measurement.times_us
        if name not in ("tuned", measurement.against) and (measurement.against or not is_peer(name))
    ]
    return [
        [
            "" if place else measurement.case,
            name,
            format_time(measurement.median_us(name)),
            _ratio(measurement.ratio(name)),
        ]
        for place, name in enumerate(names)
    ]


def _section(run: Run, topic: str, ceilings: Ceilings) -> str:
    threads = ceilings.threads
    chosen = [each for each in run.measurements if (each.topic, each.threads) == (topic, threads)]
    header = ["Case", "tuned", "Of ceiling", "Baseline", "Baseline ÷ tuned", "Target", "Host cost"]
    variants = [row for each in chosen for row in _variants(each)]
    where = run.device_name + {None: "", 1: ", 1 thread"}.get(threads, f", {threads} threads")
    parts = [
        f"### {as_text(topic)}: {as_text(where)}",
        f"Ceilings: {ceilings.bytes_per_s / 1e9:,.0f} GB/s read, "
        f"{ceilings.flops_per_s / 1e9:,.0f} GFLOP/s.",
        table([header, *(_summary(each, ceilings) for each in chosen)]),
    ]
    if variants:
        parts.append(table([["Case", "Variant", "Time", "Variant ÷ tuned"], *variants]))
    return "\n\n".join(parts)


def report(run: Run) -> str:
    topics = dict.fromkeys(measurement.topic for measurement in run.measurements)
    sections = [_section(run, topic, ceilings) for topic in topics for ceilings in run.ceilings]
    versions = ", ".join(f"{name} {number}" for name, number in run.versions.items())
    return "\n\n".join([*sections, f"Measured on {run.date} with {as_text(versions)}."])
