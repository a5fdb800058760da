"""The super-kernel pass of CANN's graph engine, in our own code, on the launches of a graph."""

from companion.graph.super_kernels.rule import can_join_super_kernel

__all__ = ["can_join_super_kernel"]
