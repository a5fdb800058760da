"""Running one test, written for NumPy arrays, on the CPU, on the emulator or on a GPU."""

import contextlib
import os
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from companion.graph import Program
from companion.hardware.cuda import cuda, why_no_gpu

EMULATED = bool(os.environ.get("KERNEL_REVIEW_EMULATE"))
if EMULATED:
    from tests import emulated_gpu

    emulated_gpu.install()

needs_gpu = pytest.mark.skipif(why_no_gpu() is not None, reason=f"no GPU: {why_no_gpu()}")


def on_cpu(function, *args, **kwargs):
    return function(*args, **kwargs)


def on_gpu(function, *args, **kwargs):
    """A first call, on other memory, leaves a plan. So it is the plan's work that is judged."""
    others = {}  # which are held, so that no address is the same in both calls
    if forget_plans := getattr(function, "forget_plans", None):
        forget_plans()  # a test may have changed a constant that they depend on
    if forget_plans or isinstance(function, Program):
        with contextlib.suppress(ValueError, TypeError, IndexError), _skipping_kernels():
            _call_with(partial(_mirror, others), function, args, kwargs)
    mirrors = {}
    try:
        return _call_with(partial(_mirror, mirrors), function, args, kwargs)
    finally:
        for memory, copy in mirrors.values():
            if memory.flags.writeable:
                memory[:] = copy.copy_to_host()


def _skipping_kernels():
    return patch.object(emulated_gpu, "is_skipping", True) if EMULATED else contextlib.nullcontext()


def _mirror(mirrors, view):
    """Mirror the array's whole buffer on the GPU, so that gaps and overlaps are kept too."""
    root = view
    while getattr(root, "base", None) is not None:
        root = root.base
    if id(root) not in mirrors:
        memory = root.ravel(order="K").view(np.uint8)
        mirrors[id(root)] = memory, cuda.to_device(memory)
    memory, copy = mirrors[id(root)]
    start = copy.__cuda_array_interface__["data"][0] + view.ctypes.data - memory.ctypes.data
    interface = {
        **view.__array_interface__,
        "data": (start if view.size else 0, not view.flags.writeable),
    }
    return SimpleNamespace(__cuda_array_interface__=interface)


def _converted(convert, value):
    if isinstance(value, dict):  # a program's inputs
        return {name: _converted(convert, array) for name, array in value.items()}
    if isinstance(value, list) and any(isinstance(array, np.ndarray) for array in value):
        return [_converted(convert, array) for array in value]
    return convert(value) if isinstance(value, np.ndarray) else value


def _call_with(convert, function, args, kwargs):
    """It makes no reference cycle, which would hold gigabytes of the GPU until a collection."""
    named = _converted(convert, kwargs)
    result = function(*(_converted(convert, value) for value in args), **named)
    if kwargs.get("out") is None:
        several = isinstance(result, tuple)
        return tuple(x.copy_to_host() for x in result) if several else result.copy_to_host()
    assert result is named["out"] or list(result) == named["out"]
    return kwargs["out"]


DEVICES = (
    [pytest.param(on_gpu, id="emulated")]
    if EMULATED
    else [pytest.param(on_cpu, id="cpu"), pytest.param(on_gpu, id="gpu", marks=needs_gpu)]
)
