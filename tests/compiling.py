"""The package's GPU kernels as PTX, with no GPU and no driver."""

import os

from companion.hardware.cache import FOLDER
from companion.hardware.cuda import cuda
from companion.hardware.numba_ptx import compiling_for
from companion.hardware.sources import digest, fingerprint


def ptx_file(kernel, signature, capability):
    """It is kept beside the other compiled code, and made again when its source changes."""
    function, source = kernel.py_func, fingerprint(kernel.py_func)
    variant = digest(function.__qualname__, source, signature, capability)
    path = FOLDER / f"{function.__name__}-{variant}.ptx"
    if source is None or not path.exists():
        bounds = kernel.targetoptions["launch_bounds"]
        with compiling_for(capability):
            text, _ = cuda.compile_ptx(function, signature, cc=capability, launch_bounds=bounds)
        FOLDER.mkdir(parents=True, exist_ok=True)
        (draft := path.with_suffix(f".{os.getpid()}")).write_text(text, "utf-8")
        draft.replace(path)
    return path
