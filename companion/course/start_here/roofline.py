"""The roofline: how fast a kernel can go, given its FLOPs for each byte."""

import statistics
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion import gemm
from companion.bench.results import Ceilings
from companion.course import measure
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, GREY, ORANGE, Caption, Picture, plain_log_ticks, render
from companion.hardware.timing import format_time

SIDE = 4096  # of the weight matrix: 64 MiB, more than most caches hold
BATCHES = [2**power for power in range(11)]
MACHINES = {"one CPU core": "cpu", "a GPU": "gpu"}
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}
_ceilings = cache(measure.ceilings)


def layer_counts(batch: int) -> tuple[int, int]:
    """FLOPs and bytes of a batch×SIDE input times SIDE×SIDE weights, in float32."""
    return 2 * batch * SIDE * SIDE, 4 * (SIDE * SIDE + 2 * batch * SIDE)


def _draw_roof(figure: Figure, ceilings: Ceilings) -> Any:
    axes = figure.subplots()
    figure.subplots_adjust(left=0.12, right=0.97, top=0.95, bottom=0.19)
    peak, bandwidth = ceilings.flops_per_s / 1e9, ceilings.bytes_per_s / 1e9
    balance = peak / bandwidth
    axes.loglog([0.05, balance], [0.05 * bandwidth, peak], "--", color=ORANGE, linewidth=2,
                label=f"memory's limit: {bandwidth:,.0f} GB/s")  # fmt: skip
    axes.loglog([balance, 600], [peak, peak], color=GREY, linewidth=2,
                label=f"arithmetic's limit: {peak:,.0f} GFLOP/s")  # fmt: skip
    axes.set(xlabel="intensity (FLOPs per byte)", ylabel="GFLOP/s", xlim=(0.05, 600))
    plain_log_ticks(axes.xaxis, [0.1, 1, 10, 100])
    plain_log_ticks(axes.yaxis, [10.0**power for power in range(-1, 7)])
    axes.set_ylim(0.025 * bandwidth, 3 * peak)
    return axes


def _draw_layer(figure: Figure, machine: str, batch: int) -> Caption:
    source, ceilings = _ceilings(MACHINES[machine])
    axes = _draw_roof(figure, ceilings)
    flops, moved = layer_counts(batch)
    floor_us = ceilings.floor_us(flops, moved)
    axes.plot(flops / moved, flops / floor_us / 1e3, "o", color=BLUE, markersize=9,
              label=f"the best that a batch of {batch} can do")  # fmt: skip
    axes.legend(loc="lower right")
    balance = ceilings.flops_per_s / ceilings.bytes_per_s
    bound = "memory-bound" if flops / moved < balance else "compute-bound"
    return Caption(
        source,
        f"A batch of {batch} does {flops / moved:.3g} FLOPs per byte and this machine's balance is "
        f"{balance:.3g}, so it is {bound}, with a floor of {format_time(floor_us)}.",
    )


def explore_roofline() -> Explorer:
    for _, device in measure.with_progress({f"Measuring {x}": d for x, d in MACHINES.items()}):
        _ceilings(device)
    controls = {"machine": menu("Machine", list(MACHINES)), "batch": slider("Batch", BATCHES)}
    presets = {
        "One chat user": {"machine": "one CPU core", "batch": 1},
        "One chat user, on a GPU": {"machine": "a GPU", "batch": 1},
        "Training, on a GPU": {"machine": "a GPU", "batch": 1024},
    }
    return Explorer(_draw_layer, 3.3, controls, presets)


def _draw_kernels(figure: Figure, points: dict[str, tuple[float, float]]) -> Caption:
    source, ceilings = _ceilings("cpu")
    axes = _draw_roof(figure, ceilings)
    axes.plot(*zip(*points.values(), strict=True), "o", color=BLUE, label="a real kernel")
    for name, point in points.items():
        # A kernel can be above the roof when its data stays in cache, so the line may cross a name.
        axes.annotate(name, point, xytext=(6, -12), textcoords="offset points", bbox=_BACKING)
    axes.legend(loc="lower right")
    listing = "; ".join(f"{name}, {rate:.3g}" for name, (_, rate) in points.items())
    return Caption(source, f"Real kernels on the roofline, in GFLOP/s: {listing}.")


def plot_kernels() -> Picture:
    """Time a few real kernels, and put them under this CPU's roof."""
    rng = np.random.default_rng(0)
    weights, other = rng.random((2, SIDE, SIDE), np.float32)
    calls: dict[str, Any] = {"y += x": partial(np.add, other, weights, out=other)}
    counts = {"y += x": (weights.size, 3 * weights.nbytes)}
    for batch in 1, 16, 128:
        x, out = rng.random((2, batch, SIDE), np.float32)
        calls[f"batch {batch}"] = partial(gemm, x, weights, out)
        counts[f"batch {batch}"] = layer_counts(batch)
    times_us = measure.benchmark(calls).times_us
    points = {
        name: (flops / moved, flops / statistics.median(times_us[name]) / 1e3)
        for name, (flops, moved) in counts.items()
    }
    return render(_draw_kernels, 3.3, points)
