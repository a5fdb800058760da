"""A model of where the time goes: the host issues launches, and the GPU runs them."""

from functools import cache
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from companion.bench import results
from companion.bench.super_kernel import OPS, SEPARATE
from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, GREY, MODELLED, ORANGE, Caption
from companion.hardware.timing import format_time

BARRIER_US = 1.5  # a round figure, from the recorded super kernel's time for each tiny op
Spans = list[tuple[float, float]]  # each is a start and a length, in µs


class Timeline(NamedTuple):
    launches: Spans
    ops: Spans
    barriers: Spans

    @property
    def total_us(self) -> float:
        return sum(self.ops[-1])


@cache
def _recorded_launch_us() -> int:
    return round(results.recorded("super-kernel").measurements[0].median_us(SEPARATE) / OPS)


def separate(count: int, op_us: float, launch_us: float) -> Timeline:
    """The host does not wait, so it issues the next launch while the GPU runs this one."""
    starts = [launch_us + i * max(launch_us, op_us) for i in range(count)]
    launches = [(i * launch_us, launch_us) for i in range(count)]
    return Timeline(launches, [(start, op_us) for start in starts], [])


def as_one(count: int, op_us: float, launch_us: float) -> Timeline:
    starts = [launch_us + i * (op_us + BARRIER_US) for i in range(count)]
    barriers = [(start + op_us, BARRIER_US) for start in starts[:-1]]
    return Timeline([(0, launch_us)], [(start, op_us) for start in starts], barriers)


def _bars(axes: Any, spans: Spans, top: float, longest_us: float, **look: Any) -> None:
    """A white edge separates neighbours. It would cover a thin bar, which gets its own colour."""
    edge = "white" if spans[0][1] > longest_us / 150 else look["facecolor"]
    axes.broken_barh(spans, (top, 0.8), edgecolor=edge, linewidth=0.7, **look)


def _draw(figure: Figure, count: int, op_us: int, launch_us: int) -> Caption:
    apart, joined = (way(count, op_us, launch_us) for way in (separate, as_one))
    longest_us = max(apart.total_us, joined.total_us)
    axes = figure.add_axes((0.25, 0.3, 0.72, 0.66))
    for top, timeline in (0.0, apart), (2.5, joined):
        _bars(axes, timeline.launches, top - 0.4, longest_us, facecolor=ORANGE, hatch="//")
        _bars(axes, timeline.ops, top + 0.6, longest_us, facecolor=BLUE)
        axes.broken_barh(timeline.barriers, (top + 0.85, 0.3), color=GREY)
        axes.text(timeline.total_us, top + 1, f" {format_time(timeline.total_us)}", va="center")
    names = [f"{way}: {who}" for way in ("separate", "super kernel") for who in ("host", "GPU")]
    axes.set_yticks([0, 1, 2.5, 3.5], names)
    axes.set(xlim=(0, 1.15 * longest_us), ylim=(4.1, -0.6), xlabel="µs")
    handles = [
        Patch(facecolor=ORANGE, hatch="//", edgecolor="white", label="launching"),
        Patch(color=BLUE, label="running an op"),
        Patch(color=GREY, label=f"a barrier, of {BARRIER_US} µs"),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=3)
    return Caption(
        MODELLED,
        f"Launched separately, the GPU is busy {count * op_us / apart.total_us:.0%} of the time. "
        f"The super kernel is {apart.total_us / joined.total_us:.2f}× as fast.",
    )


def explore_launches() -> Explorer:
    ours = _recorded_launch_us()
    controls = {
        "count": slider("Ops", [2, 4, 8, 16, 32]),
        "op_us": slider("Each op, µs", [1, 2, 5, 10, 20, 50, 100]),
        "launch_us": slider("Each launch, µs", sorted({1, 2, ours, 10, 20, 50})),
    }
    presets = {
        "Tiny ops, from Python": {"count": 8, "op_us": 2, "launch_us": ours},
        "Large ops": {"count": 8, "op_us": 50, "launch_us": ours},
        "Cheap launches": {"count": 8, "op_us": 2, "launch_us": 2},
    }
    return Explorer(_draw, 2.5, controls, presets)
