"""What fusing gains: modelled from launches and bytes, and measured."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion import Graph
from companion.bench import fusion, results
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, GREY, MODELLED, ORANGE, Caption, Picture, render
from companion.course.measure import Results, measured_or_recorded
from companion.course.panels import on_both, recorded_on_both, side_by_side
from companion.graph import Tensor, examples
from companion.hardware.timing import format_time

ONE_ROW = "norm_mul_add, one row"
TITLES = {
    "norm_mul_add": "rms_norm(x) * w + r",
    "unary_mul": "silu(a) * b",
    "matmul_add": "x @ W + b, one token",
    ONE_ROW: "rms_norm(x) * w + r, one row",
}


def _bytes(y: Tensor, fuse: bool) -> int:
    return sum(each.bytes_moved for each in y.graph.compile([y], fuse).dispatches)


@cache
def _gpu_costs() -> tuple[str, float, float]:
    """Its name, the microseconds of a launch that moves next to nothing, and those of a byte."""
    run = results.recorded("fusion")
    (tiny,) = (each for each in run.measurements if each.case == ONE_ROW)
    return run.device_name, tiny.median_us(fusion.UNFUSED) / 3, 1e6 / run.ceilings[0].bytes_per_s


def _draw_model(figure: Figure, adds: int, rows: int, addend: str) -> Caption:
    (name, launch_us, byte_us), g = _gpu_costs(), Graph()
    y = g.input("x", (rows, fusion.WIDTH))
    for place in range(adds):
        y = y + g.input(f"b{place}", y.shape if addend == "as large as x" else fusion.WIDTH)
    launching = np.array([adds, 1]) * launch_us
    moving = np.array([_bytes(y, False), _bytes(y, True)]) * byte_us
    axes, names, total = figure.subplots(), ["unfused", "fused"], launching + moving
    figure.subplots_adjust(left=0.1, right=0.76, top=0.95, bottom=0.32)
    axes.barh(names, launching, color=ORANGE, hatch="//", label="launching")
    bars = axes.barh(names, moving, left=launching, color=BLUE, label="moving bytes")
    axes.bar_label(bars, [*map(format_time, total)], padding=3)
    axes.set(xlim=(0, 1.2 * total[0]), ylim=(1.6, -0.6))
    axes.set_xlabel(f"µs for {adds} adds; each row holds {fusion.WIDTH:,} values")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return Caption(
        f"{MODELLED}, with the costs of an {name}",
        f"Fusing divides the launches by {adds} and the bytes by {moving[0] / moving[1]:.2f}, so "
        f"the speed-up is {total[0] / total[1]:.2f}×.",
    )


def explore_gain() -> Explorer:
    controls = {
        "adds": slider("Adds", range(2, 9)),
        "rows": slider("Rows", [1, 8, 64, 512, 4096, 32_768]),
        "addend": menu("Each addend is", ["as large as x", "one row, broadcast"]),
    }
    presets = {
        "Large arrays": {"adds": 4, "rows": 4096, "addend": "as large as x"},
        "Small addends": {"adds": 4, "rows": 4096, "addend": "one row, broadcast"},
        "One row": {"adds": 4, "rows": 1, "addend": "as large as x"},
    }
    return Explorer(_draw_model, 1.9, controls, presets)


def _draw_gain(figure: Figure, both: list[Results]) -> Caption:
    panels = side_by_side(figure, both)
    figure.subplots_adjust(left=0.29, right=0.98, top=0.83, bottom=0.24, wspace=0.08)
    predicted = []
    for case in TITLES:
        rows = 1 if case == ONE_ROW else fusion.WIDTH
        y = examples.one_pattern(Graph(), case.split(",")[0], rows, fusion.WIDTH)
        predicted.append(_bytes(y, False) / _bytes(y, True))
    readings = []
    for axes, device, cases in panels:
        ratios = [case.ratio(fusion.UNFUSED) for case in cases]
        gains = [ratio.value for ratio in ratios]
        errors = np.array([(r.value - r.low, r.high - r.value) for r in ratios]).T
        axes.barh(
            [*TITLES.values()], gains, xerr=errors, color=BLUE, label="timed, with its 95% interval"
        )
        axes.plot(
            predicted,
            range(len(gains)),
            "D",
            color=ORANGE,
            mec="black",
            label="predicted from bytes",
        )
        look: Any = {"color": "white", "weight": "bold", "bbox": {"color": BLUE, "pad": 0}}
        for place, gain in enumerate(gains):
            axes.text(0.06, place, f"{gain:.2f}×", va="center", **look)
        axes.axvline(1, color=GREY, linewidth=0.8)
        axes.set(
            xlim=(0, max(3.2, axes.get_xlim()[1])), ylim=(3.6, -0.6), xlabel="speed-up from fusing"
        )
        readings.append(f"on the {device}, {', '.join(f'{gain:.2f}×' for gain in gains)}")
    figure.legend(*axes.get_legend_handles_labels(), loc="lower left", ncols=2)
    return Caption("", f"From the top, the speed-ups from fusing are: {'; '.join(readings)}.")


def plot_gain() -> Picture:
    return render(_draw_gain, 3.0, on_both("fusion", fusion.gains))


def _draw_baselines(figure: Figure) -> Caption:
    figure.subplots_adjust(left=0.35, right=0.98, top=0.78, bottom=0.2, wspace=0.08)
    forms = {"": "eager mode", ", allocating": "torch.compile"}
    names = {
        title + end: f"{TITLES[pattern]}, {form}"
        for end, form in forms.items()
        for title, pattern in fusion.HEADLINES.items()
    }
    readings = []
    for axes, device, cases in side_by_side(figure, recorded_on_both("fusion", [*names])):
        gains = [case.ratio(str(case.fastest_peer)).value for case in cases]
        bars = axes.barh([*names.values()], gains, color=BLUE)
        axes.bar_label(bars, [f"{gain:.2f}×" for gain in gains], padding=3)
        axes.axvline(1, color=GREY, linewidth=0.8)
        axes.set(
            xlim=(0, 2.5), xticks=[0, 1, 2], ylim=(3.6, -0.6), xlabel="our speed-up over PyTorch"
        )
        readings.append(f"on the {device}, {', '.join(f'{gain:.2f}×' for gain in gains)}")
    return Caption("", f"From the top, our speed-ups over PyTorch are: {'; '.join(readings)}.")


def plot_baselines() -> Picture:
    return render(_draw_baselines, 2.3)


def _draw_layer(figure: Figure, on_gpu: Results) -> Caption:
    (case,) = on_gpu.measurements
    times = [case.median_us(name) for name in (fusion.UNFUSED, "tuned")]
    axes = figure.add_axes((0.1, 0.2, 0.85, 0.72))
    bars = axes.barh(["unfused", "fused"], times, color=[GREY, BLUE])
    axes.bar_label(bars, [*map(format_time, times)], padding=3)
    axes.set(xlim=(0, 1.15 * max(times)), ylim=(1.6, -0.6), xticks=[])
    return Caption(on_gpu.source, f"Fusing speeds the layer up by {case.ratio(fusion.UNFUSED)}.")


def plot_layer() -> Picture:
    return render(_draw_layer, 1.1, measured_or_recorded("fusion", fusion.layer, "gpu"))
