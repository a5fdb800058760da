"""Figures with the CPU on the left and the GPU on the right, each under its own label."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from companion.bench import results
from companion.bench.results import Measurement
from companion.bench.rig import Suite
from companion.course.measure import SUITE_ROUNDS, Results, measured_or_recorded
from companion.course.reading import Markdown, table
from companion.hardware.timing import format_time

DEVICES = "cpu", "gpu"


def on_both(
    topic: str, suite_for: Callable[[str], Suite], rounds: int = SUITE_ROUNDS
) -> list[Results]:
    return [measured_or_recorded(topic, suite_for, device, rounds) for device in DEVICES]


def recorded_on_both(topic: str, names: Sequence[str]) -> list[Results]:
    """For cases that need a library which the learner may not have. The CPU's are of one thread."""
    found = []
    for run in (results.recorded(topic, device) for device in DEVICES):
        cases = {each.case: each for each in run.measurements if each.threads in (1, None)}
        label = f"recorded on {run.device_name}" + ", one core" * (run.device == "cpu")
        found.append(Results(label, [cases[name] for name in names]))
    return found


def side_by_side(
    figure: Figure, both: Sequence[Results], *, sharex: bool = True
) -> list[tuple[Any, str, list[Measurement]]]:
    """For each device: its titled axes, its name and its cases."""
    axes: Any = figure.subplots(1, 2, sharex=sharex, sharey=True)
    panels = []
    for panel, device, (source, cases) in zip(axes, ("CPU", "GPU"), both, strict=True):
        panel.set_title(f"{device}\n{source.replace('NVIDIA ', '')}", loc="left", fontsize=9)
        panels.append((panel, device, cases))
    return panels


def by_the_wall_clock(*names: str) -> Markdown:
    """Those recorded GPU cases, which have the same contenders, as a user's loop sees them."""
    run = results.recorded("wall-clock")
    cases = [each for each in run.measurements if each.case in names]
    contenders = list(cases[0].times_us)
    rows = [[x.case, *(format_time(x.median_us(who)) for who in contenders)] for x in cases]
    heads = ["ours" if who == "tuned" else who for who in contenders]
    return table(["By the wall clock", *heads], rows, f"recorded on {run.device_name}")
