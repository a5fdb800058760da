"""A model of a launch's time on the GPU, and how well it predicts the recordings."""

import math
from functools import cache

import numpy as np
from matplotlib.figure import Figure

from companion import Plan, plan_reduction
from companion.bench.block_shapes import LENGTHS, plan_for
from companion.course.figures import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Caption,
    Picture,
    plain_log_ticks,
    render,
)
from companion.course.launch_shapes import recorded
from companion.hardware.limits import H100_SMS

FITTED, UNSEEN = LENGTHS[::2], LENGTHS[1::2]
NARROW = 8  # threads, whose loads fill one 32-byte sector


def predict_ns(
    plan: Plan, rows: int, length: int, block_ns: float, warp_ns: float, byte_ns: float
) -> float:
    blocks = math.prod(plan.grid)
    warps = blocks * math.ceil(math.prod(plan.block) / 32)
    bytes_moved = 4 * (rows * length + rows)
    return max(blocks * block_ns, warps * warp_ns, bytes_moved * byte_ns)


Launch = tuple[Plan, int, float]  # with its length of row, and its recorded time in nanoseconds


def launches(lengths: list[int]) -> list[Launch]:
    found = []
    for length in lengths:
        old = plan_reduction((recorded.rows_of(length), length), 1, strategy="before")
        found.append((old, length, 1e3 * recorded.case(length).median_us("before")))
        times = recorded.times_us(length).items()
        found += [(plan_for(length, block), length, 1e3 * time) for block, time in times]
    return found


def _predict(chosen: list[Launch], costs: tuple[float, ...]) -> np.ndarray:
    return np.array([predict_ns(p, recorded.rows_of(n), n, *costs) for p, n, _ in chosen])


@cache
def fitted_costs() -> tuple[float, ...]:
    """Each cost in turn takes the value that makes the median error least, until all settle."""
    chosen = launches(FITTED)
    times = np.array([time for *_, time in chosen])
    counts = np.array([_predict(chosen, tuple(unit)) for unit in np.eye(3)])
    alone = times / counts  # the cost that would explain each launch by itself
    costs = alone.min(axis=1)
    for which in [0, 1, 2] * 4:
        trials = np.tile(costs, (len(times), 1))
        trials[:, which] = alone[which]
        predicted = (trials[:, :, None] * counts).max(axis=1)
        costs = trials[np.median(np.abs(predicted / times - 1), axis=1).argmin()]
    return tuple(costs.tolist())


def errors(lengths: list[int]) -> np.ndarray:
    """Each prediction's distance from the recorded time, as a share of that time."""
    chosen = launches(lengths)
    return np.abs(_predict(chosen, fitted_costs()) / [time for *_, time in chosen] - 1)


def _draw(figure: Figure) -> Caption:
    chosen, (block_ns, warp_ns, byte_ns) = launches(UNSEEN), fitted_costs()
    predicted = _predict(chosen, fitted_costs()) / 1e3
    times = np.array([time for *_, time in chosen]) / 1e3
    is_narrow = np.array([plan.block[0] < NARROW and length >= 64 for plan, length, _ in chosen])
    is_few = np.array([math.prod(plan.grid) < H100_SMS for plan, _, _ in chosen])
    axes = figure.subplots()
    figure.subplots_adjust(left=0.11, right=0.57, top=0.96, bottom=0.15)
    axes.loglog([30, 1e4], [30, 1e4], color=GREY, linewidth=0.8, label="a perfect prediction")
    for which, style, colour, name in (
        (~is_narrow & ~is_few, ".", BLUE, "most launches"),
        (is_narrow, "+", ORANGE, f"under {NARROW} threads on a\nrow of 64 or more"),
        (is_few, "s", RED, "too few blocks to\nfill the GPU"),
    ):
        axes.plot(predicted[which], times[which], style, color=colour, alpha=0.55, ms=4, label=name)
    axes.set(xlabel="modelled time, µs", ylabel="recorded time, µs")
    for axis in axes.xaxis, axes.yaxis:
        plain_log_ticks(axis, [50, 200, 1000, 5000])
    axes.legend(loc="upper left", bbox_to_anchor=(1.04, 1))
    summary = (
        f"Fitted: {block_ns:.2f} ns a block, {warp_ns:.2f} ns\na warp and {1 / byte_ns:,.0f} GB/s. "
        f"On these\n{len(chosen)} launches, none of them\nused in the fit, the median\nerror is "
        f"{np.median(errors(UNSEEN)):.0%}. The worst\n"
        f"takes {max(times / predicted):.0f}× its prediction."
    )
    figure.text(0.6, 0.13, summary, linespacing=1.4)
    return Caption(f"modelled, against times {recorded.label()}", summary.replace("\n", " "))


def plot_model() -> Picture:
    return render(_draw, 3.5)
