"""A Triton kernel in a `.py` file of someone's project, which need not be installed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from companion.emulator.compilers.nvidia import ARCHITECTURE
from companion.emulator.errors import CompileError
from companion.emulator.routes import statements, triton_text
from companion.emulator.routes.project import Project, Undefined
from companion.emulator.routes.triton import Definition, TritonKernel

_TYPES = (
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 int8 int16 int32 int64 uint8 "
    "uint16 uint32 uint64"
)


def _finfo(dtype: np.dtype) -> SimpleNamespace:
    limits, names = ml_dtypes.finfo(dtype), ("min", "max", "eps", "tiny")
    return SimpleNamespace(bits=limits.bits, **{x: float(getattr(limits, x)) for x in names})


class _Platform:
    """vLLM's `current_platform`, for the GPU that the emulator models."""

    def __getattr__(self, name: str) -> Callable[..., bool]:
        if not name.startswith("is_"):
            raise AttributeError(f"the stand-in for current_platform has no {name}")
        return lambda *_: name in ("is_cuda", "is_cuda_alike")

    def has_device_capability(self, least: int | tuple[int, int]) -> bool:
        return (10 * least[0] + least[1] if isinstance(least, tuple) else least) <= ARCHITECTURE

    def fp8_dtype(self) -> np.dtype:
        return np.dtype(ml_dtypes.float8_e4m3fn)


def _usual_stand_ins() -> dict[str, Any]:
    """Projects choose these by the GPU that they find. Of PyTorch, kernels use types' limits."""
    import triton
    from triton.language.extra import libdevice

    types = {name: np.dtype(name) for name in _TYPES.split()}
    return {
        "triton": triton,
        "tl": triton.language,
        **dict.fromkeys(["libdevice", "tldevice", "tl_extra_shim"], libdevice),
        "HAS_TRITON": True,
        "current_platform": _Platform(),
        "torch": SimpleNamespace(
            finfo=_finfo, iinfo=np.iinfo, Tensor=np.ndarray, dtype=np.dtype, **types
        ),
    }


def from_file(
    path: Path, name: str | None, include: Sequence[Path], stand_ins: Mapping[str, Any]
) -> TritonKernel:
    found = [x.name for each in statements.read(path) for x in statements.jitted(each)]
    if not (found := list(dict.fromkeys(found))):
        raise CompileError("the file has no @triton.jit function at its top level")
    if name not in found and (name or len(found) > 1):
        problem = f"{name!r:.200} matches no kernel" if name else "the file has several kernels"
        raise CompileError(f"{problem}. Name one of: {', '.join(found)}")
    if not triton_text.has_triton():
        raise CompileError(triton_text.NO_TRITON)
    project = Project(path, include, _usual_stand_ins() | dict(stand_ins))
    try:
        function = project.file(path).value(name or found[0])
    except AttributeError:
        raise CompileError(f"{name} is defined only in a branch that was not taken") from None
    except Undefined as error:
        raise CompileError(f"nothing could define {error}") from None
    if not type(function).__module__.startswith("triton."):
        raise CompileError(f"{name} is a Triton function only in a branch that was not taken")
    return TritonKernel(Definition.of(function), left_out=project.left_out)
