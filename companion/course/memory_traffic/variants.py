"""Every kernel that the notebook, its widgets or its checks can need."""

from companion.course.memory_traffic.kernels import CELLS, PADDED, PROBE, SWIZZLED


def ship() -> None:
    for cell in *CELLS.values(), PADDED, SWIZZLED.solved, SWIZZLED.unsolved:
        cell.load()
    for kind in "float", "float4":
        PROBE.load(f"probe<{kind}>")
