"""What each change is worth to a whole token, and how the model compares with `transformers`."""

from matplotlib.figure import Figure

from companion.bench import model, results
from companion.course.figures import (
    BLUE,
    GREEN,
    GREY,
    Caption,
    Picture,
    plain_log_ticks,
    render,
    rounded,
)
from companion.course.measure import Results
from companion.course.panels import by_the_wall_clock, on_both, recorded_on_both, side_by_side
from companion.course.reading import Markdown
from companion.hardware.timing import format_time

ROUNDS = 17  # enough that a few interruptions do not hide a small effect
SWITCHES = {name: name for name in model.OFF} | {
    "no fusion, separate launches": "no fusion, and\nseparate launches",
    "super kernel": "a super kernel, not\nthe CUDA graph",
}


def _draw_switches(figure: Figure, both: list[Results], title: str) -> Caption:
    panels = side_by_side(figure, both)
    figure.subplots_adjust(left=0.2, right=0.98, top=0.88, bottom=0.14, wspace=0.08)
    figure.suptitle(title, x=0.01, y=0.97, ha="left", fontsize=9.5, weight="bold")
    readings = []
    for axes, device, cases in panels:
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
            label = SWITCHES[name].replace("\n", " ")
            shown += [f"{label}, {reading}"] * (not ratio.within_noise)
        axes.axvline(1, color=GREY, linewidth=0.8)
        axes.set(xscale="log", xlim=(0.75, 6), ylim=(len(SWITCHES) - 0.4, -0.6))
        axes.set_yticks(range(len(SWITCHES)), SWITCHES.values())
        plain_log_ticks(axes.xaxis, [1, 2, 4])
        axes.set_xlabel("times slower, with its 95% interval")
        readings.append(
            f"On the {device}, a token takes {format_time(case.median_us('tuned'))} with every "
            f"change on. The differences that exceed the noise are: {'; '.join(shown) or 'none'}."
        )
    return Caption("", " ".join(readings))


def plot_switches(*, small: bool = False) -> Picture:
    suite = model.small_switches if small else model.switches
    title = "The tiny model" if small else "At full size"
    return render(_draw_switches, 3.7, on_both("model", suite, ROUNDS), title)


def _draw_baselines(figure: Figure) -> Caption:
    both = recorded_on_both("model", [model.ONE_TOKEN])
    figure.subplots_adjust(left=0.24, right=0.98, top=0.76, bottom=0.24, wspace=0.08)
    readings = []
    for axes, device, (case,) in side_by_side(figure, both, sharex=False):
        names = [x.removeprefix("PyTorch, ").replace("tuned", "ours") for x in case.times_us]
        rates = [1e6 / case.median_us(name) for name in case.times_us]
        bars = axes.barh(names, rates, color=[BLUE, GREEN, GREEN])
        axes.bar_label(bars, [*map(rounded, rates)], padding=3)
        axes.set(xlim=(0, 1.2 * max(rates)), ylim=(2.6, -0.6), xlabel="tokens a second")
        readings.append(f"{case.ratio(str(case.fastest_peer))} on the {device}")
    core = results.recorded("model", "cpu").ceilings[0]
    floor_us = core.floor_us(0, both[0].measurements[0].bytes_moved)
    axes, most = figure.axes[0], 1e6 / floor_us
    axes.axvline(most, color=GREY, linestyle="--")
    axes.text(0.98 * most, 2.3, f"floor at {core.bytes_per_s / 1e9:.0f} GB/s", ha="right")
    axes.set_xlim(0, max(1.05 * most, axes.get_xlim()[1]))
    return Caption(
        "",
        f"Our speed-up over the faster form of transformers is {' and '.join(readings)}. That CPU "
        f"core's floor is {format_time(floor_us)}, or {most:.0f} tokens a second.",
    )


def plot_baselines() -> Picture:
    return render(_draw_baselines, 1.9)


def against_compiled() -> Markdown:
    return by_the_wall_clock("135M, 32 tokens after 512", "1.2B, 32 tokens after 512")
