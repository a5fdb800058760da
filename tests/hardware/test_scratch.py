"""Which calls of the CUDA driver scratch memory takes, against a driver that only notes them."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from companion.hardware import driver, queue
from companion.hardware.cuda import CAN_COMPILE

pytestmark = pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")


@pytest.fixture
def calls_for(monkeypatch):
    def take_scratch(**answers):
        def call(name, *args):
            assert hasattr(driver.api, name)
            calls.append(name)
            return answers.get(name, 0)

        calls = []
        monkeypatch.setattr(driver, "call", call)
        for name in "_has_pools", "_scratch_pool":  # with caches of their own
            monkeypatch.setattr(driver, name, cache(getattr(driver, name).__wrapped__))
        with ExitStack() as on_exit:
            queue.Queue(0, 1, on_exit).empty((3,), np.dtype(np.float32))
            calls.append("launch")
        return calls

    return take_scratch


def test_with_pools_nothing_waits(calls_for):
    calls = calls_for(cuDeviceGetAttribute=1)
    assert calls[-3:] == ["cuMemAllocFromPoolAsync", "launch", "cuMemFreeAsync"]


def test_without_pools_memory_is_freed_once_the_work_is_done(calls_for):
    calls = calls_for(cuDeviceGetAttribute=0)
    assert calls[-4:] == ["cuMemAlloc", "launch", "cuStreamSynchronize", "cuMemFree"]
    assert not any("Pool" in name for name in calls)


def test_without_pools_a_recording_is_refused_by_name(calls_for):
    with pytest.raises(RuntimeError, match="no stream-ordered memory pools"):
        calls_for(cuDeviceGetAttribute=0, cuStreamIsCapturing=1)
