"""Launching PTX or C++ on a real GPU, by the driver alone, so that a process starts quickly."""

import ctypes
from functools import cache

import numpy as np
from cuda.bindings import driver, nvrtc


def call(name, *arguments):
    status, *results = getattr(nvrtc if name.startswith("nvrtc") else driver, name)(*arguments)
    if int(status):
        raise RuntimeError(f"{name}: {status.name}")
    return results[0] if results else None


@cache
def device():
    call("cuInit", 0)
    found = call("cuDeviceGet", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", found))
    return found


def name():
    return call("cuDeviceGetName", 100, device()).split(b"\0")[0].decode()


def from_ptx(ptx, symbol):
    device()
    return call(
        "cuModuleGetFunction", call("cuModuleLoadData", ptx.encode() + b"\0"), symbol.encode()
    )


def from_cpp(source, names, file="kernel.cu"):
    """A function for each name. As for the emulator, the PTX is for compute capability 8.0."""
    from cuda import pathfinder

    program = call("nvrtcCreateProgram", source.encode(), file.encode(), 0, [], [])
    for each in names:
        call("nvrtcAddNameExpression", program, each.encode())
    folders = filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl")))
    flags = [b"-arch=compute_80", b"-lineinfo", *(f"-I{folder}".encode() for folder in folders)]
    call("nvrtcCompileProgram", program, len(flags), flags)
    ptx = b" " * call("nvrtcGetPTXSize", program)
    call("nvrtcGetPTX", program, ptx)
    device()
    module = call("cuModuleLoadData", ptx)
    symbols = {each: call("nvrtcGetLoweredName", program, each.encode()) for each in names}
    return {each: call("cuModuleGetFunction", module, symbol) for each, symbol in symbols.items()}


def launch(function, grid, block, *arguments, shared_bytes=0, most_copied=1 << 26):
    """Each is an array, which is changed in place, or a NumPy scalar of the parameter's type."""
    values, mirrors = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            whole = argument if argument.base is None else argument.base
            mirrors.append((whole, pointer := call("cuMemAlloc", whole.nbytes)))
            call("cuMemcpyHtoD", pointer, whole.ctypes.data, min(whole.nbytes, most_copied))
            argument = np.uint64(int(pointer) + argument.ctypes.data - whole.ctypes.data)
        values.append(np.array(argument))
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    sides = [n for x in (grid, block) for n in (*np.atleast_1d(x).tolist(), 1, 1)[:3]]
    call("cuLaunchKernel", function, *sides, shared_bytes, 0, ctypes.addressof(pointers), 0)
    call("cuCtxSynchronize")
    for whole, pointer in mirrors:
        call("cuMemcpyDtoH", whole.ctypes.data, pointer, min(whole.nbytes, most_copied))
        call("cuMemFree", pointer)
