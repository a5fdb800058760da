"""Running one test, written for NumPy arrays, on the CPU, on the emulator or on a GPU."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from companion.hardware.cuda import cuda, why_no_gpu

EMULATED = bool(os.environ.get("KERNEL_REVIEW_EMULATE"))
if EMULATED:
    from tests import emulated_gpu

    emulated_gpu.install()

needs_gpu = pytest.mark.skipif(why_no_gpu() is not None, reason=f"no GPU: {why_no_gpu()}")


def on_cpu(function, *args, **kwargs):
    return function(*args, **kwargs)


def on_gpu(function, *args, **kwargs):
    """Mirror each array's whole buffer on the GPU, so that gaps and overlaps are kept too."""
    mirrors = {}

    def mirror(view):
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

    try:
        return _call_with(mirror, function, args, kwargs)
    finally:
        for memory, copy in mirrors.values():
            if memory.flags.writeable:
                memory[:] = copy.copy_to_host()


def _call_with(convert, function, args, kwargs):
    def converted(value):
        if isinstance(value, dict):  # a program's inputs
            return {name: converted(array) for name, array in value.items()}
        if isinstance(value, list) and any(isinstance(array, np.ndarray) for array in value):
            return [*map(converted, value)]
        return convert(value) if isinstance(value, np.ndarray) else value

    named = {name: converted(value) for name, value in kwargs.items()}
    result = function(*map(converted, args), **named)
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
