"""The kernels of the Kernel Review course. NumPy arrays run on the CPU, CUDA arrays on the GPU."""

from companion.graph import Graph
from companion.graph.super_kernels import can_join_super_kernel
from companion.kernels.gemm import gemm
from companion.kernels.reduce import Plan, plan_reduction, reduce, trace_reduction
from companion.kernels.scatter import counter_traffic, scatter_reduce
from companion.kernels.statistics import batch_norm_statistics, softmax

__all__ = [
    "Graph",
    "Plan",
    "batch_norm_statistics",
    "can_join_super_kernel",
    "counter_traffic",
    "gemm",
    "plan_reduction",
    "reduce",
    "scatter_reduce",
    "softmax",
    "trace_reduction",
]
