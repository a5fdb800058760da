"""Timing work on the GPU, with the GPU's own clock."""

import weakref
from collections.abc import Callable
from typing import Any

from companion.hardware.cuda import CAN_COMPILE, cuda
from companion.hardware.queue import call_driver

if CAN_COMPILE:
    from cuda.bindings import driver


def elapsed_us(enqueue: Callable[[], object], stream: Any) -> float:
    """How long the device takes over the work that `enqueue` puts on the stream."""
    start, stop = cuda.event(), cuda.event()
    start.record(stream)
    enqueue()
    stop.record(stream)
    stop.synchronize()
    return start.elapsed_time(stop) * 1e3


def capture(enqueue: Callable[[], object], stream: Any) -> Callable[[], None]:
    """Record that work as a CUDA graph. Replaying it costs the host next to nothing."""
    handle = int(stream)
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    call_driver("cuStreamBeginCapture", handle, relaxed)
    try:
        enqueue()
    finally:
        graph = call_driver("cuStreamEndCapture", handle)
    executable = call_driver("cuGraphInstantiate", graph, 0)

    def replay() -> None:
        call_driver("cuGraphLaunch", executable, handle)

    weakref.finalize(replay, driver.cuGraphDestroy, graph)
    weakref.finalize(replay, driver.cuGraphExecDestroy, executable)
    return replay
