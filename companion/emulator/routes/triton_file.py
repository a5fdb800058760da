"""A Triton kernel in a `.py` file of someone's project, which need not be installed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from companion.emulator.errors import CompileError
from companion.emulator.routes import statements, triton_text
from companion.emulator.routes.project import Project
from companion.emulator.routes.triton import Definition, TritonKernel

_TYPES = (
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 int8 int16 int32 int64 uint8 "
    "uint16 uint32 uint64"
)


def _finfo(dtype: np.dtype) -> SimpleNamespace:
    limits, names = ml_dtypes.finfo(dtype), ("min", "max", "eps", "tiny")
    return SimpleNamespace(bits=limits.bits, **{x: float(getattr(limits, x)) for x in names})


def _usual_stand_ins() -> dict[str, Any]:
    """Projects choose these by the GPU that they find. Of PyTorch, kernels use types' limits."""
    import triton
    from triton.language.extra import libdevice

    types = {name: np.dtype(name) for name in _TYPES.split()}
    return {
        "triton": triton,
        "tl": triton.language,
        **dict.fromkeys(["libdevice", "tldevice", "tl_extra_shim"], libdevice),
        "torch": SimpleNamespace(finfo=_finfo, iinfo=np.iinfo, Tensor=np.ndarray, **types),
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
    except CompileError as error:
        causes = "".join(f"\nLeft out: {x}." for x in project.left_out)
        raise CompileError(f"the kernel needs {error}.{causes}") from None
    return TritonKernel(Definition.of(function), left_out=project.left_out)
