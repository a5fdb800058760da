"""The kernels of the Kernel Review course. NumPy arrays run on the CPU, CUDA arrays on the GPU."""

from companion.kernels.gemm import gemm

__all__ = ["gemm"]
