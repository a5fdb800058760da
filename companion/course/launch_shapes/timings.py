"""The pictures of what the change gains: by length of row, and on upstream's own shapes."""

import csv
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.bench import reduce as cases
from companion.bench.block_shapes import LENGTHS
from companion.course.figures import (
    GREY,
    ORANGE,
    PURPLE,
    STRATEGY_STYLES,
    Caption,
    Picture,
    plain_log_ticks,
    render,
)
from companion.course.guard import guarded, is_stub
from companion.course.launch_shapes import recorded
from companion.course.launch_shapes.recorded import Block
from companion.course.launch_shapes.rules import Rule, blocks_of
from companion.course.measure import Results, measured_or_recorded
from companion.resources import DATA


def _time_by_length(figure: Figure, lengths: Any, series: dict[str, tuple], values: str) -> None:
    """Each series is its times, its colour and its marker."""
    axes = figure.subplots()
    figure.subplots_adjust(left=0.1, right=0.73, top=0.96, bottom=0.22)
    for name, (times, colour, marker) in series.items():
        axes.semilogy(times, color=colour, marker=marker, markersize=4.5, label=name)
    names = [f"{length >> 10}K" if length >= 1024 else str(length) for length in lengths]
    axes.set_xticks(
        range(len(lengths)),
        [name.replace("1024K", "1M") for name in names],
        rotation=60 * (len(names) > 9),
    )
    plain_log_ticks(axes.yaxis, [50, 100, 200, 500, 1000, 2000, 5000, 10_000])
    axes.set(xlabel="values in a row", ylabel=f"µs for {values} values (lower is better)")
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))


def _draw_rules(figure: Figure, yours: dict[int, Block] | None) -> Caption:
    old, new = (
        [recorded.case(n).median_us(name) for n in LENGTHS] for name in ("before", "merged")
    )
    series: dict[str, tuple] = {
        "before": (old, *STRATEGY_STYLES["before"]),
        "merged": (new, *STRATEGY_STYLES["merged"]),
        "the best block": ([min(recorded.times_us(n).values()) for n in LENGTHS], "black", "."),
    }
    if yours:
        times = [recorded.times_us(length).get(block, np.nan) for length, block in yours.items()]
        series["your rule"] = times, PURPLE, "*"
    _time_by_length(figure, LENGTHS, series, "32M")
    gains = np.divide(old, new)
    worst, best = LENGTHS[gains.argmin()], LENGTHS[gains.argmax()]
    return Caption(
        recorded.label(),
        f"The merged code's speed-up over the old ranges from {gains.min():.2f}×, on rows of "
        f"{worst:,}, to {gains.max():.0f}×, on rows of {best:,}.",
    )


def plot_rules(rule: Rule | None = None) -> Picture:
    """`rule` is drawn too, once all of its launches are valid."""
    blocks = guarded(blocks_of, rule).value if callable(rule) and not is_stub(rule) else None
    return render(_draw_rules, 3.3, blocks if isinstance(blocks, dict) else None)


def _draw_published(figure: Figure, results: Results) -> Caption:
    with (DATA / "published" / "launch-shapes.csv").open(encoding="utf-8") as file:
        published = list(csv.DictReader(file))
    panels = figure.subplots(1, len(published), sharex=True, sharey=True)
    figure.subplots_adjust(left=0.18, right=0.98, top=0.72, bottom=0.1, wspace=0.08)
    figure.suptitle("Speed-up of merged over before, and the two times in µs", x=0.02, ha="left")
    readings = []
    for axes, row, case in zip(panels, published, results.measurements, strict=True):
        times = [(float(row["before_us"]), float(row["after_us"]))]
        times.append((case.median_us("before"), case.median_us("merged")))
        gains = [old / new for old, new in times]
        bars = axes.barh(["reported upstream", "our replay"], gains, color=[GREY, ORANGE])
        texts = [f"{old / new:.2f}×\n{old:,.0f} → {new:,.0f}" for old, new in times]
        axes.bar_label(bars, texts, padding=3)
        axes.set(xlim=(0, 30), ylim=(1.6, -0.6), xticks=[])
        axes.set_title(f"{row['shape']}\nrows of {int(row['length']):,}", loc="left", fontsize=10)
        readings.append(f"{row['shape']}, {gains[1]:.2f}× against {gains[0]:.2f}×")
    return Caption(
        f"ours {results.source}",
        f"For each shape, here is our speed-up against upstream's: {'; '.join(readings)}.",
    )


def plot_published() -> Picture:
    return render(_draw_published, 2.2, measured_or_recorded("reduce", cases.published, "gpu"))


def _draw_steps(figure: Figure, results: Results) -> Caption:
    def times(name: str) -> list[float]:
        return [case.median_us(name) for case in results.measurements]

    series = {name: (times(name), *STRATEGY_STYLES[name]) for name in ("before", "merged")}
    series["1. more values each"] = times(cases.TUNED_PLAN), PURPLE, "*"
    series["2. wide loads: tuned"] = times("tuned"), *STRATEGY_STYLES["tuned"]
    if results.measurements[0].fastest_peer:
        fastest = [case.median_us(str(case.fastest_peer)) for case in results.measurements]
        series["PyTorch or CuPy,\nwhichever is faster"] = fastest, *STRATEGY_STYLES["library"]
    _time_by_length(figure, cases.LENGTHS, series, "64M")
    gains = np.divide(times("merged"), times("tuned"))
    return Caption(
        results.source, f"Tuned is {min(gains):.1f} to {max(gains):.1f}× as fast as merged."
    )


def plot_steps() -> Picture:
    return render(_draw_steps, 3.3, measured_or_recorded("reduce", cases.rows, "gpu"))
