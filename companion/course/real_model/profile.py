"""Where a token's time goes, and what speeding up one part can gain."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure

from companion.bench import model
from companion.bench.results import Measurement
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, GREY, MODELLED, ORANGE, Caption, Picture, render
from companion.course.measure import Results
from companion.course.panels import on_both, recorded_on_both, side_by_side
from companion.course.real_model import counts
from companion.hardware.timing import format_time


@cache
def _parts() -> dict[str, tuple[int, int]]:
    """The launches and bytes of each part, with the most bytes first."""
    program = counts.program()
    found = {
        part: (len(places), counts.total_bytes([program.dispatches[i] for i in places]))
        for part, places in model.kinds_of_launch(program).items()
    }
    return dict(sorted(found.items(), key=lambda item: -item[1][1]))


def _draw_profile(figure: Figure, both: list[Results]) -> Caption:
    panels = side_by_side(figure, both)
    figure.subplots_adjust(left=0.22, right=0.98, top=0.87, bottom=0.2, wspace=0.08)
    launches, moved = (100 * x / x.sum() for x in np.array([*_parts().values()]).T)
    readings, places = [], np.arange(len(moved))
    for axes, device, cases in panels:
        times = np.array([cases[0].median_us(part) for part in _parts()])
        shares = 100 * times / times.sum()
        axes.barh([*_parts()], shares, color=BLUE, alpha=0.75, label="share of the time")
        axes.plot(moved, places, "D", color=ORANGE, mec="black", label="share of the bytes")
        axes.plot(launches, places, "s", color="white", mec="black", label="share of the launches")
        for place, time_us in enumerate(times):
            axes.text(89, place, format_time(time_us), ha="right", va="center")
        axes.set(xlim=(-2, 90), ylim=(len(times) - 0.4, -0.6), xticks=[0, 20, 40, 60], xlabel="%")
        products = sum(x for part, x in zip(_parts(), shares, strict=True) if "product" in part)
        whole = format_time(cases[0].median_us("tuned"))
        readings.append(
            f"On the {device}, a whole token takes {whole}. Its ops, timed part by part, come to "
            f"{format_time(times.sum())}, and the products are {products:.0f}% of that."
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="lower left", ncols=3)
    return Caption("", " ".join(readings))


def plot_profile() -> Picture:
    return render(_draw_profile, 3.6, on_both("model", model.profile))


@cache
def _recorded_profile(device: str) -> tuple[str, Measurement]:
    source, (case,) = recorded_on_both("model", [model.PROFILED])[device == "GPU"]
    return source, case


def _draw_share(figure: Figure, device: str, part: str, gain: float) -> Caption:
    source, case = _recorded_profile(device)
    whole, old = case.median_us("tuned") / 1e3, case.median_us(part) / 1e3
    axes, names = figure.subplots(), ["today", "patched"]
    figure.subplots_adjust(left=0.11, right=0.74, top=0.95, bottom=0.32)
    axes.barh(names, whole - old, color=GREY, label="everything else")
    bars = axes.barh(
        names, [old, old / gain], left=whole - old, color=ORANGE, hatch="//", label=part
    )
    patched = whole - old + old / gain
    axes.bar_label(bars, [format_time(1e3 * whole), format_time(1e3 * patched)], padding=3)
    axes.set(xlim=(0, 1.2 * whole), ylim=(1.6, -0.6), xlabel="ms for one token")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return Caption(
        f"{MODELLED}, from a profile {source}",
        f"That part takes {old / whole:.1%} of a token. Making it {gain:g}× faster makes the token "
        f"{whole / patched:.2f}× faster. Even if it took no time, the speed-up would be "
        f"{whole / (whole - old):.2f}×.",
    )


def explore_share() -> Explorer:
    controls = {
        "device": menu("Device", ["CPU", "GPU"]),
        "part": menu("The patch is to", [*_parts()]),
        "gain": slider("Its speed-up", [1.1, 1.2, 1.5, 2, 3, 10, 100]),
    }
    presets = {
        "Norms, 3× faster": {"device": "CPU", "part": "norms", "gain": 3},
        "Products, 1.2× faster": {"device": "CPU", "part": "feed-forward products", "gain": 1.2},
        "Norms on a GPU": {"device": "GPU", "part": "norms", "gain": 3},
    }
    return Explorer(_draw_share, 1.9, controls, presets)
