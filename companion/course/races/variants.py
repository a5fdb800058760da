"""Every kernel that the notebook, its widgets or its checks can need."""

from companion.course.races.kernels import (
    DRAWN_THREADS,
    GRAND_TOTAL,
    MOVABLE_WITH_BARRIER,
    SHARES,
    STAGED,
    SUSPECTS,
    THREADS,
    VERSIONS,
)


def ship() -> None:
    for cell in *VERSIONS.values(), *SUSPECTS.values():
        for threads in THREADS:
            cell.load(f"group_norm<{threads}>")
    for cell in MOVABLE_WITH_BARRIER.values():
        for threads in DRAWN_THREADS:
            cell.load(f"group_norm<{threads}>")
    for cell in SHARES.solved, SHARES.unsolved, GRAND_TOTAL.solved, GRAND_TOTAL.unsolved:
        cell.load()
    for buffers in 1, 2:
        STAGED.load(f"staged<{buffers}>")
