"""The kernels of the Kernel Review course. NumPy arrays run on the CPU, CUDA arrays on the GPU.

A name is imported on first use, so that `kernel-review doctor` can run where numba cannot.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = [
    "Graph",
    "Plan",
    "Quantized",
    "attention",
    "batch_norm_statistics",
    "can_join_super_kernel",
    "counter_traffic",
    "gemm",
    "plan_reduction",
    "quantize",
    "reduce",
    "scatter_reduce",
    "softmax",
    "trace_reduction",
]

if TYPE_CHECKING:
    from companion.graph import Graph
    from companion.graph.super_kernels import can_join_super_kernel
    from companion.kernels.attention import attention
    from companion.kernels.formats.matrix import Quantized, quantize
    from companion.kernels.gemm import gemm
    from companion.kernels.reduce import Plan, plan_reduction, reduce, trace_reduction
    from companion.kernels.scatter import counter_traffic, scatter_reduce
    from companion.kernels.statistics import batch_norm_statistics, softmax
else:
    _MODULES = {
        "Graph": "graph",
        "Plan": "kernels.reduce",
        "Quantized": "kernels.formats.matrix",
        "attention": "kernels.attention",
        "batch_norm_statistics": "kernels.statistics",
        "can_join_super_kernel": "graph.super_kernels",
        "counter_traffic": "kernels.scatter",
        "gemm": "kernels.gemm",
        "plan_reduction": "kernels.reduce",
        "quantize": "kernels.formats.matrix",
        "reduce": "kernels.reduce",
        "scatter_reduce": "kernels.scatter",
        "softmax": "kernels.statistics",
        "trace_reduction": "kernels.reduce",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
            return globals()[name]
        if name.isidentifier() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
