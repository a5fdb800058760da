"""Timing work on the GPU, with the GPU's own clock."""

from collections.abc import Callable
from typing import Any

from companion.hardware.cuda import cuda


def elapsed_us(enqueue: Callable[[], object], stream: Any) -> float:
    """How long the device takes over the work that `enqueue` puts on the stream."""
    start, stop = cuda.event(), cuda.event()
    start.record(stream)
    enqueue()
    stop.record(stream)
    stop.synchronize()
    return start.elapsed_time(stop) * 1e3
