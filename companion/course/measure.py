"""Timing things from a notebook."""

import html
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numba
from IPython import get_ipython
from IPython.display import HTML, display
from threadpoolctl import threadpool_limits

from companion.bench import results
from companion.bench.cpu import CpuRig
from companion.bench.results import Ceilings, Measurement
from companion.bench.rig import Rig, Suite, measure
from companion.course.figures import MEASURED
from companion.hardware.cuda import why_no_gpu
from companion.hardware.timing import Call, Ratio, Times, format_time, time_on_cpu

T = TypeVar("T")
BENCHMARK_ROUNDS, SUITE_ROUNDS = 16, 7


def with_progress(steps: Mapping[str, T]) -> Iterator[tuple[str, T]]:
    """The items of `steps`, under a progress bar that goes away at the end."""
    if get_ipython() is None:
        yield from steps.items()
        return
    bar = display(HTML(""), display_id=True)
    try:
        for done, (name, step) in enumerate(steps.items()):
            bar.update(
                HTML(f'<progress value="{done}" max="{len(steps)}"></progress> {html.escape(name)}')
            )
            yield name, step
    finally:
        bar.update(HTML(""))


@contextmanager
def one_thread() -> Iterator[None]:
    """One thread is the least noisy way to compare kernels, and the same on every laptop."""
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        numba.set_num_threads(threads)


@dataclass(frozen=True, repr=False)
class Timings:
    """A table of each function's time, and its ratio to the baseline, which is the first."""

    times_us: Times

    def _rows(self) -> list[tuple[str, str, str]]:
        first, baseline = next(iter(self.times_us.items()))
        rows = [("", "median", f"against “{first}” (95% interval)")]
        for name, times in self.times_us.items():
            gain, loss = Ratio.of(baseline, times), Ratio.of(times, baseline)
            reading = f"{gain} faster" if gain.value > 1 else f"{loss} slower"
            if gain.within_noise:
                reading = f"{gain} as fast: no difference that this run can show"
            rows.append(
                (str(name), format_time(statistics.median(times)), reading * (name != first))
            )
        return rows

    def __repr__(self) -> str:
        return "\n".join("  ".join(row).strip() for row in self._rows())

    def _repr_html_(self) -> str:
        def cells(tag: str, row: tuple[str, ...]) -> str:
            return "".join(f'<{tag} style="text-align:left">{html.escape(x)}</{tag}>' for x in row)

        header, *body = self._rows()
        return (
            '<table class="tex2jax_ignore mathjax_ignore" style="margin-left:0">'
            f"<thead><tr>{cells('th', header)}</tr></thead><tbody>"
            + "".join(f"<tr>{cells('td', row)}</tr>" for row in body)
            + f"</tbody></table><i>{MEASURED}, on one CPU core</i>"
        )


def benchmark(calls: Mapping[str, Call]) -> Timings:
    """Time functions of no arguments against the first, in turns, on one thread, after warm-up."""
    if not isinstance(calls, Mapping) or not calls:
        raise TypeError('give a dict of names and functions, as in {"sum": lambda: x.sum()}')
    for name, call in calls.items():
        if not callable(call):
            raise TypeError(f"{name!r} is a result, not a function; put `lambda:` before the call")
    times: Times = {name: [] for name in calls}
    steps = {
        f"Timing round {done + 1} of {BENCHMARK_ROUNDS}": 2
        for done in range(0, BENCHMARK_ROUNDS, 2)
    }
    with one_thread():
        for _, rounds in with_progress(steps):
            for name, series in time_on_cpu(calls, rounds).items():
                times[name] += series
    return Timings(times)


race, Race = benchmark, Timings  # the names that saved notebooks use


class Results(NamedTuple):
    source: str  # the figure's label
    measurements: list[Measurement]


@contextmanager
def _rig(device: str) -> Iterator[Rig | None]:
    """None if the GPU is asked for and there is none."""
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device is {device!r}; it must be 'cpu' or 'gpu'")
    if device == "cpu":
        with one_thread():
            yield CpuRig(threads=1, with_pytorch=False)
    elif why_no_gpu():
        yield None
    else:
        from companion.bench.gpu import GpuRig

        with GpuRig() as rig:
            yield rig


def _label(rig: Rig) -> str:
    return f"{MEASURED}, on {'one CPU core' if rig.device == 'cpu' else rig.name()}"


def measured_or_recorded(
    topic: str, suite_for: Callable[[str], Suite], device: str, rounds: int | None = None
) -> Results:
    """Run some of a topic's benchmark cases, or look them up if they need a GPU that is missing."""
    suite, rounds = suite_for(device), rounds or SUITE_ROUNDS
    with _rig(device) as rig:
        if rig:
            cases = with_progress(suite)
            live = [measure(rig, topic, name, build(rig), rounds) for name, build in cases]
            return Results(_label(rig), live)
    run = results.recorded(topic)
    by_case = {measurement.case: measurement for measurement in run.measurements}
    return Results(f"recorded on {run.device_name}", [by_case[name] for name in suite])


def ceilings(device: str) -> tuple[str, Ceilings]:
    """A device's bandwidth and arithmetic rate, with the label for a figure of them."""
    with _rig(device) as rig:
        if rig:
            return _label(rig), rig.ceilings()
    run = results.recorded("gemm")
    return f"recorded on {run.device_name}", run.ceilings[0]
