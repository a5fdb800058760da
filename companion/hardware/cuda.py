"""The only import of numba.cuda, and the decorators that compile for the GPU."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numba
import numpy as np

from companion.hardware.cache import DiskCache, name_variant

# numba-cuda 0.30 compiles nothing without this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda  # noqa: E402

_IS_NUMBAS_SIMULATOR = bool(numba.config.ENABLE_CUDASIM)
# Without the numba-cuda package, numba falls back to an old target, of which we use only names.
CAN_COMPILE = not _IS_NUMBAS_SIMULATOR and cuda.implementation != "Built-in"
OLDEST_GPU = (7, 5)  # CUDA 13 supports none older

if CAN_COMPILE:
    from numba.cuda import dispatcher as _dispatcher
    from numba.cuda.codegen import CUDACodeLibrary
    from numba.cuda.extending import intrinsic

    # Small grids are what small inputs need; the warning would fill a learner's notebook.
    _dispatcher.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    # A helper that is reached by two routes is linked twice, which fails if it has shared memory.
    _modules = CUDACodeLibrary.modules.fget
    CUDACodeLibrary.modules = property(lambda library: [*dict.fromkeys(_modules(library))])
else:
    from numba.extending import intrinsic

__all__ = ["cuda", "intrinsic"]


class _KernelCache(DiskCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.identity += (version("numba-cuda"),)

    def freeze(self, compiled: Any) -> Any:
        return compiled._reduce_states()

    def thaw(self, frozen: Any, context: Any) -> Any:
        with _dispatcher.utils.numba_target_override():
            context.refresh()
        return _dispatcher._Kernel._rebuild(**frozen)


def kernel(threads: int, blocks_per_sm: int = 1) -> Callable[[Callable[..., Any]], Any]:
    """A cached kernel for blocks of `threads`, held to the registers that let that many fit."""

    def decorate(function: Callable[..., Any]) -> Any:
        if not CAN_COMPILE:
            return cuda.jit(function)
        name_variant(function)
        dispatcher = cuda.jit(function, launch_bounds=(threads, blocks_per_sm))
        dispatcher._cache = _KernelCache(function)
        return dispatcher

    return decorate


def device_function(function: Callable[..., Any]) -> Any:
    """A helper that kernels call."""
    name_variant(function)
    return cuda.jit(function, device=True, **({"forceinline": True} if CAN_COMPILE else {}))


def compute_capability() -> tuple[int, int]:
    """The generation of GPU that is being compiled for."""
    return tuple(_dispatcher.get_current_device().compute_capability)


def _why_unusable(needed: int) -> str | None:
    if not cuda.is_available():  # the driver refuses to start without a GPU
        return (
            "no NVIDIA driver or GPU was found. "
            f"`nvidia-smi` must list one, with CUDA {needed} or later."
        )
    # Before any call on a GPU, which may take functions that an older driver lacks.
    major, minor = cuda.cudadrv.driver.get_version()
    if major < needed:
        return (
            f"the NVIDIA driver supports CUDA {major}.{minor}, and the installed packages need "
            f"CUDA {needed}. Update the driver."
        )
    if compute_capability() < OLDEST_GPU:
        return f"{gpu_name()} is older than CUDA 13 supports (compute capability 7.5)."
    return None


def why_no_gpu() -> str | None:
    """None if kernels can run on a real GPU; otherwise the reason, with its fix."""
    if _IS_NUMBAS_SIMULATOR:
        return "NUMBA_ENABLE_CUDASIM is set, so CUDA is simulated. Unset it to use a GPU."
    if not CAN_COMPILE:
        return (
            "numba-cuda is not installed. NVIDIA builds it for Linux and for Windows on x86, where "
            "`uv sync` in the checkout installs it."
        )
    needed = int(version("cuda-bindings").partition(".")[0])
    try:
        return _why_unusable(needed)
    except Exception as error:  # numba-cuda, cuda-core and the bindings each have their own kinds
        return (
            f"the NVIDIA driver failed ({type(error).__name__}: {' '.join(str(error).split())}). "
            f"`nvidia-smi` must list a GPU that is free, with CUDA {needed} or later."
        )


def gpu_name() -> str:
    name = cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else name
