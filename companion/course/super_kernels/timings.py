"""What super kernels and sinking gain, measured."""

import numpy as np
from matplotlib.figure import Figure

from companion.bench import super_kernel
from companion.bench.super_kernel import REPLAYED, SEPARATE, SIZES, UNSUNK
from companion.course.figures import (
    BLUE,
    GREEN,
    GREY,
    PURPLE,
    Caption,
    Picture,
    plain_log_ticks,
    render,
)
from companion.course.measure import Results, measured_or_recorded
from companion.course.panels import on_both, side_by_side
from companion.hardware.timing import format_time

WAYS = {
    SEPARATE: (SEPARATE, GREY, "s"),
    "tuned": ("one super kernel", BLUE, "o"),
    REPLAYED: (REPLAYED, PURPLE, "^"),
    "PyTorch": ("PyTorch, eager mode", GREEN, "x"),
}


def _draw_chain(figure: Figure, both: list[Results]) -> Caption:
    panels = side_by_side(figure, both)
    figure.subplots_adjust(left=0.11, right=0.95, top=0.86, bottom=0.26, wspace=0.22)
    readings = []
    for axes, device, cases in panels:
        for name, (label, colour, marker) in WAYS.items():
            if name in cases[0].times_us:
                times = [case.median_us(name) for case in cases]
                axes.loglog(SIZES, times, color=colour, marker=marker, label=label)
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        axes.set_xticks([], minor=True)
        axes.set_xlabel("values in each array")
        gains = ", ".join(f"{case.ratio(SEPARATE).value:.2f}×" for case in cases)
        readings.append(f"on the {device}, {gains}")
    plain_log_ticks(axes.yaxis, [30, 100, 300, 1000, 3000, 10_000])
    figure.axes[0].set_ylabel("µs for 32 ops (lower is better)")
    figure.legend(*axes.get_legend_handles_labels(), loc="lower left", ncols=4)
    return Caption(
        "",
        "From the smallest arrays to the largest, the super kernel's speed-ups over 32 launches "
        f"are: {'; '.join(readings)}.",
    )


def plot_chain() -> Picture:
    return render(_draw_chain, 3.4, on_both("super-kernel", super_kernel.chains))


def _draw_read_back(figure: Figure, on_gpu: Results) -> Caption:
    axes, cases = figure.add_axes((0.24, 0.14, 0.72, 0.8)), on_gpu.measurements
    for shift, name, colour, hatch in (-0.2, UNSUNK, GREY, "//"), (0.2, "tuned", BLUE, ""):
        times, label = [case.median_us(name) for case in cases], name.replace("tuned", "sunk")
        bars = axes.barh(np.arange(2) + shift, times, 0.38, label=label, color=colour, hatch=hatch)
        axes.bar_label(bars, [*map(format_time, times)], padding=3)
    axes.set_yticks([0, 1], ["attention alone", "the five ops, in a scope"])
    axes.set(xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(1.6, -0.6), xticks=[])
    axes.legend(loc="upper right")
    alone, scoped = (format_time(x.median_us(UNSUNK) - x.median_us("tuned")) for x in cases)
    return Caption(
        on_gpu.source,
        f"Sinking the tiling saves {alone} for attention alone, and {scoped} for the whole scope.",
    )


def plot_read_back() -> Picture:
    on_gpu = measured_or_recorded("super-kernel", super_kernel.read_backs, "gpu")
    return render(_draw_read_back, 1.8, on_gpu)
