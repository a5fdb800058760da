"""A benchmark case, and what it needs from the device that it runs on."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from companion.bench.results import Ceilings, Measurement
from companion.bench.schema import MAX_ROUNDS
from companion.hardware.timing import Call, Times, alternate, time_on_cpu

LIMIT = "the limit"
CHECKED = "tuned, checked"  # a contender that waits for the GPU, which a graph cannot record


class Rig(Protocol):
    device: str
    threads: int | None
    peers: dict[str, Any]  # the importable peer libraries, by name

    def name(self) -> str: ...

    def put(self, array: np.ndarray) -> Any:
        """A copy on the device."""

    def get(self, array: Any) -> np.ndarray: ...

    def overwrite(self, array: Any, values: np.ndarray) -> None: ...

    def broadcast(self, array: Any, shape: tuple[int, ...]) -> Any: ...

    def share(self, peer: str, array: Any) -> Any:
        """The same memory, as that library's kind of array."""

    def time_in_turns(self, calls: Mapping[str, Call], rounds: int) -> Times: ...

    def finish(self) -> None:
        """Wait for the device."""

    def host_us(self, call: Call) -> float | None: ...

    def ceilings(self) -> Ceilings: ...


@dataclass(frozen=True)
class Case:
    contenders: dict[str, Call]  # "tuned" is ours
    is_right: Callable[[str], bool]  # runs that contender once, and checks all that it wrote
    flops: int
    bytes_moved: int  # the fewest that any kernel could move
    target: float | None = None
    against: str | None = None
    by_wall_clock: bool = False  # on a GPU too: each call is launched, and then waited for
    limit_us: float | None = None  # for a target that is a time. It stands in as the baseline
    most_rounds: int = MAX_ROUNDS  # for a baseline that takes seconds
    timers: Mapping[str, Callable[[], float]] | None = None  # in µs, in place of the rig's


# A case is built only when its turn comes, so that one at a time is in memory.
Suite = dict[str, Callable[[Rig], Case]]


def importable(**modules: str) -> dict[str, Any]:
    found = {name: module for name, module in modules.items() if importlib.util.find_spec(module)}
    return {name: importlib.import_module(module) for name, module in found.items()}


def _and_wait(rig: Rig, call: Call) -> None:
    call()
    rig.finish()


def measure(rig: Rig, topic: str, name: str, case: Case, rounds: int) -> Measurement:
    for contender in case.contenders:
        if not case.is_right(contender):
            raise RuntimeError(f"{contender} gives a wrong result on '{name}', so it was not timed")
    rounds, target, against = min(rounds, case.most_rounds), case.target, case.against
    if case.timers:
        times = alternate(case.timers, rounds)
    elif case.by_wall_clock and rig.device == "gpu":
        waited = {who: partial(_and_wait, rig, call) for who, call in case.contenders.items()}
        times = time_on_cpu(waited, rounds)
    else:
        times = rig.time_in_turns(case.contenders, rounds)
    if case.limit_us:
        times[LIMIT], target, against = [case.limit_us] * rounds, 1, LIMIT
    return Measurement(
        topic,
        name,
        rig.threads,
        case.flops,
        case.bytes_moved,
        times_us={who: [round(time, 3) for time in series] for who, series in times.items()},
        target=target if rig.threads in (1, None) else None,
        host_us=rig.host_us(case.contenders["tuned"]),
        against=against,
    )
