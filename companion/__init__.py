"""The kernels of the Kernel Review course. NumPy arrays run on the CPU, CUDA arrays on the GPU."""

from companion.kernels.gemm import gemm
from companion.kernels.scatter import counter_traffic, scatter_reduce

__all__ = ["counter_traffic", "gemm", "scatter_reduce"]
