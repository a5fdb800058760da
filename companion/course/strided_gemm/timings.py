"""Lesson 01's measurements, and their pictures."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from companion.bench.gemm import DEPTHS, depth_sweep, tuning_steps
from companion.bench.results import is_peer
from companion.course.figures import (
    BLUE,
    GREEN,
    GREY,
    STRATEGY_STYLES,
    Caption,
    Picture,
    plain_log_ticks,
    render,
    rounded,
)
from companion.course.measure import Results, measured_or_recorded, one_thread
from companion.course.tracing import peak_bytes

BASELINE = "before, dense"


def temporaries(call: Callable[[], object], like: np.ndarray) -> int:
    """How many arrays the size of `like` the call holds at its peak, to the nearest one."""
    with one_thread():
        call()  # compiling allocates too
        return round(peak_bytes(call) / like.nbytes)


def _draw_versions(figure: Figure, results: Results) -> Caption:
    axes, cases = figure.subplots(), results.measurements
    figure.subplots_adjust(left=0.08, right=0.72, top=0.9, bottom=0.18)
    axes.axhline(1, color=GREY, linestyle="--", label="before, on a dense C")
    peer = cases[-1].fastest_peer
    highest = 1.0
    for name in ["scratch_copy", "merged", "tuned", *filter(None, [peer])]:
        ratios = [case.ratio(name, BASELINE) for case in cases]
        colour, marker = STRATEGY_STYLES["library" if name == peer else name]
        errors = np.array([(r.value - r.low, r.high - r.value) for r in ratios]).T
        values = [ratio.value for ratio in ratios]
        axes.errorbar(DEPTHS, values, errors, color=colour, marker=marker, capsize=3, label=name)
        highest = max(highest, *values)
    side = cases[0].case.split()[-1].split("×")[0]
    axes.set(xscale="log", xlabel="K", ylabel="time ÷ dense time (lower is better)")
    axes.set_ylim(0, 1.15 * highest)  # one interrupted round must not flatten every curve
    axes.set_title(f"Writing a strided {side}×{side} C, with beta = 0", loc="left")
    plain_log_ticks(axes.xaxis, DEPTHS)
    axes.legend(
        loc="upper left", bbox_to_anchor=(1.01, 1), title="bars: 95% interval", alignment="left"
    )
    first, last = (case.ratio("merged", BASELINE).value for case in (cases[0], cases[-1]))
    return Caption(
        results.source,
        f"Time against K for each version. With a strided C, merged takes {first:.2f}× the dense "
        f"time at K = {DEPTHS[0]}, and {last:.2f}× at K = {DEPTHS[-1]}.",
    )


def plot_versions(device: str) -> Picture:
    """Every version of the patch on a strided C, against the old code on a dense one."""
    return render(_draw_versions, 3.5, measured_or_recorded("gemm", depth_sweep, device))


def _draw_steps(figure: Figure, results: Results) -> Caption:
    (case,) = results.measurements
    steps = [name for name in case.times_us if name != "tuned" and not is_peer(name)]
    names = [*steps, "tuned", *filter(None, [case.fastest_peer])]
    rates = [case.flops / case.median_us(name) / 1e3 for name in names]
    colours = [GREY] * len(steps) + [BLUE, GREEN]
    axes = figure.subplots()
    figure.subplots_adjust(left=0.17, right=0.92, top=0.87, bottom=0.24)
    bars = axes.barh(names, rates, color=colours[: len(names)])
    axes.bar_label(bars, [*map(rounded, rates)], padding=3)
    axes.invert_yaxis()
    axes.set_xlabel("GFLOP/s (higher is better)")
    axes.set_title(f"One product of M = N = K = {case.case.split()[-1].rstrip('³')}", loc="left")
    listing = "; ".join(f"{name}, {rounded(rate)}" for name, rate in zip(names, rates, strict=True))
    return Caption(results.source, f"GFLOP/s at each step of tuning: {listing}.")


def plot_steps(device: str) -> Picture:
    """The speed after each step on the way to the tuned kernel."""
    return render(_draw_steps, 2.5, measured_or_recorded("gemm", tuning_steps, device))
