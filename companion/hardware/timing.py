"""Timing contenders fairly on a noisy machine, and saying how far to trust the result."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

Call = Callable[[], object]
Times = dict[str, list[float]]  # microseconds a call: one value for each round

BURST_SECONDS = 0.008


@dataclass(frozen=True)
class Ratio:
    """The median of the rounds' ratios, and an interval that holds the true median 19 times in 20.

    The interval comes from order statistics, so it assumes nothing about the shape of the noise.
    """

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, times: Sequence[float], baseline: Sequence[float]) -> "Ratio":
        ratios = sorted(time / base for time, base in zip(times, baseline, strict=True))
        count, outside = len(ratios), 0
        while 2 * sum(math.comb(count, i) for i in range(outside + 2)) <= 0.05 * 2**count:
            outside += 1
        return cls(statistics.median(ratios), ratios[outside], ratios[-1 - outside])

    @property
    def within_noise(self) -> bool:
        return round(self.low, 2) <= 1 <= round(self.high, 2)

    def __str__(self) -> str:
        return f"{self.value:.2f}× ({self.low:.2f}–{self.high:.2f})"


def format_time(time_us: float) -> str:
    unit, scale = ("µs", 1) if time_us < 999.5 else ("ms", 1e3) if time_us < 999.5e3 else ("s", 1e6)
    return f"{time_us / scale:.3g} {unit}"


def alternate(timers: Mapping[str, Callable[[], float]], rounds: int) -> Times:
    """Take turns, in alternating order, so that a slow spell of the machine falls on everyone."""
    times: Times = {name: [] for name in timers}
    for turn in range(rounds):
        for name in list(timers)[:: -1 if turn % 2 else 1]:
            times[name].append(timers[name]())
    return times


def _await_idle_threads() -> None:
    """A library's threads spin for up to 0.1 s after a call, which slows whoever runs next."""
    for _ in range(50):
        busy = time.process_time()
        time.sleep(0.005)
        if time.process_time() - busy < 0.001:
            return


def _burst_us(call: Call, threads: int) -> float:
    """The median of as many calls as fit in a burst, after one that warms the caches."""
    if threads > 1:
        _await_idle_threads()
    call()
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < BURST_SECONDS:
        call()
        stamps.append(time.perf_counter())
    return 1e6 * statistics.median(end - start for start, end in itertools.pairwise(stamps))


def time_on_cpu(calls: Mapping[str, Call], rounds: int, threads: int = 1) -> Times:
    return alternate(
        {name: partial(_burst_us, call, threads) for name, call in calls.items()}, rounds
    )
