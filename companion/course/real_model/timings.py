"""What each change is worth to a whole token, and how the model compares with `transformers`."""

from typing import Any

from matplotlib.figure import Figure

from companion.bench import model, results
from companion.bench.timing import format_time
from companion.course.figures import BLUE, GREEN, GREY, Caption, Picture, plain_log_ticks, render
from companion.course.measure import Results, measured_or_recorded

SWITCHES = [*model.OFF, *model.ON_GPU_ONLY]


def _draw_switches(figure: Figure, on_cpu: Results, on_gpu: Results) -> Caption:
    panels: Any = figure.subplots(1, 2, sharex=True, sharey=True)
    figure.subplots_adjust(left=0.28, right=0.98, top=0.87, bottom=0.15, wspace=0.08)
    readings = []
    for axes, device, (source, cases) in zip(panels, ("CPU", "GPU"), (on_cpu, on_gpu), strict=True):
        (case,), shown = cases, []
        for place, name in enumerate(SWITCHES):
            if name not in case.times_us:
                axes.text(1.1, place, "run only on a GPU", va="center", color=GREY, style="italic")
                continue
            ratio = case.ratio(name)
            colour, fill = (GREY, "white") if ratio.within_noise else (BLUE, BLUE)
            axes.plot([ratio.low, ratio.high], [place] * 2, color=colour)
            axes.plot(ratio.value, place, "o", color=colour, mfc=fill)
            reading = "no difference" if ratio.within_noise else f"{ratio.value:.2f}×"
            axes.text(1.08 * ratio.high, place, reading, va="center")
            shown += [f"{name}, {reading}"] * (not ratio.within_noise)
        axes.axvline(1, color=GREY, linewidth=0.8)
        axes.set(xscale="log", xlim=(0.75, 11), ylim=(len(SWITCHES) - 0.4, -0.6))
        axes.set_yticks(range(len(SWITCHES)), SWITCHES)
        plain_log_ticks(axes.xaxis, [1, 2, 4, 8])
        axes.set_xlabel("times slower, with its 95% interval")
        axes.set_title(f"{device}\n{source.replace('NVIDIA ', '')}", loc="left", fontsize=9)
        readings.append(
            f"On the {device}, a token takes {format_time(case.median_us('tuned'))} with every "
            f"change on. Outside the noise: {'; '.join(shown) or 'nothing'}."
        )
    return Caption("", " ".join(readings))


def plot_switches(*, small: bool = False) -> Picture:
    suite = model.small_switches if small else model.switches
    found = (measured_or_recorded("model", suite, device) for device in ("cpu", "gpu"))
    return render(_draw_switches, 3.4, *found)


def _draw_rivals(figure: Figure) -> Caption:
    panels: Any = figure.subplots(1, 2, sharey=True)
    figure.subplots_adjust(left=0.24, right=0.98, top=0.76, bottom=0.24, wspace=0.08)
    readings = []
    for axes, device, label in zip(panels, ("cpu", "gpu"), ("One CPU thread", "GPU"), strict=True):
        run = results.recorded("model", device)
        case = next(each for each in run.measurements if each.case == model.ONE_TOKEN)
        names = [x.removeprefix("PyTorch, ").replace("tuned", "ours") for x in case.times_us]
        rates = [1e6 / case.median_us(name) for name in case.times_us]
        bars = axes.barh(names, rates, color=[BLUE, GREEN, GREEN])
        axes.bar_label(bars, [f"{rate:.0f}" for rate in rates], padding=3)
        axes.set(xlim=(0, 1.2 * max(rates)), ylim=(2.6, -0.6), xlabel="tokens a second")
        axes.set_title(
            f"{label}\nrecorded on {run.device_name.replace('NVIDIA ', '')}", loc="left", fontsize=9
        )
        readings.append(f"{label}: {case.ratio(str(case.fastest_peer))}.")
    return Caption("", f"Our speed over that of transformers. {' '.join(readings)}")


def plot_rivals() -> Picture:
    return render(_draw_rivals, 1.9)
