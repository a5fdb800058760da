"""The picture of a room's runs. Importing this loads matplotlib."""

import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from companion.bench.room import Reading, Row, shorten, size_warning
from companion.hardware.timing import format_time

SIGNATURE = "kernel-review compare"  # in the PNG's metadata, which is how we know our own plots
_STYLE: Any = {
    "text.parse_math": False,  # a name may have $ in it
    "font.size": 11,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MARKERS: dict[str, dict[str, Any]] = {
    "one thread": {"marker": "o", "color": "#0072B2", "zorder": 3},
    "more threads": {"marker": "s", "color": "#D55E00", "markerfacecolor": "none"},
    "GPU": {"marker": "D", "color": "#009E73"},
}
_PANELS: dict[str, Callable[[Reading], float | None]] = {
    "Memory read, GB/s": lambda reading: reading.ceilings.bytes_per_s / 1e9,
    "Arithmetic, GFLOP/s": lambda reading: reading.ceilings.flops_per_s / 1e9,
    "Time of tuned\n(left is faster)": lambda reading: reading.time_us,
    "Baseline ÷ tuned, with 95% interval\n(above 1, tuned wins)": (
        lambda reading: ratio.value if (ratio := reading.ratio) else None
    ),
}


def _kind(reading: Reading) -> str:
    return {None: "GPU", 1: "one thread"}.get(reading.ceilings.threads, "more threads")


def _log_scale(axes: Any, values: Sequence[float]) -> None:
    """At least a factor of four, so that noise does not look like a difference."""
    low, high = min(values, default=1) / 2, max(values, default=1) * 2
    axes.set(xscale="log", xlim=(low, high))
    steps = (1, 2, 5) if high / low < 15 else (1, 3) if high / low < 100 else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.tick_params(axis="x", labelsize=9)
    axes.grid(color="#E4E4E4")


def draw(rows: Sequence[Row], case: str) -> Figure:
    figure = Figure(figsize=(14, 2.2 + 0.22 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    readings = [
        (y, each) for y, row in enumerate(rows) for each in (row.base, row.threaded) if each
    ]
    for axes, (title, value_of) in zip(panels, _PANELS.items(), strict=True):
        points = [(x, y, _kind(each)) for y, each in readings if (x := value_of(each))]
        for x, y, kind in points:
            axes.plot(x, y, **_MARKERS[kind])
        axes.set_title(title)
        _log_scale(axes, [x for x, _, _ in points] + ([1] if axes is panels[-1] else []))
    first, _, times, ratios = panels
    times.xaxis.set_major_formatter(lambda time_us, _: format_time(time_us))
    ratios.axvline(1, color="#555555", linewidth=1)
    for y, each in readings:
        if ratio := each.ratio:
            ratios.hlines(y, ratio.low, ratio.high, color=_MARKERS[_kind(each)]["color"])
    labels = [f"{row.file} · {row.machine}  #{place}" for place, row in enumerate(rows, 1)]
    first.set_yticks(range(len(rows)), labels)
    first.set_ylim(len(rows) - 0.5, -0.5)
    kinds = [kind for kind in _MARKERS if any(_kind(each) == kind for _, each in readings)]
    handles = [Line2D([], [], linestyle="", **_MARKERS[kind]) for kind in kinds]
    figure.legend(handles, kinds, loc="outside lower center", ncols=3, frameon=False)
    heading = f"{shorten(case, 80) or 'Ceilings'} (measured on each machine; log scales)"
    figure.suptitle(f"{heading}\n{size_warning(rows)}".strip())
    return figure


def _is_our_plot(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"tEXtSoftware\0{SIGNATURE}".encode() in file.read(256)


def save(rows: Sequence[Row], case: str, path: Path) -> None:
    if path.exists() and not _is_our_plot(path):
        raise ValueError(
            f"{path} is not a plot of ours. It was left alone; choose another name with --plot."
        )
    if path.suffix.lower() != ".png":
        raise ValueError(f"the plot is a PNG, so {path.name} must end in .png")
    png = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the table has the name
        draw(rows, case).savefig(png, format="png", dpi=120, metadata={"Software": SIGNATURE})
    try:
        path.write_bytes(png.getvalue())
    except OSError as error:
        raise OSError(f"cannot write the plot to {path}: {error.strerror}") from None
