"""Every kernel that the notebook, its widgets or its checks can need."""

from companion.course.attention.kernels import CELLS, ROW_MAXIMA, VERSIONS, watched


def ship() -> None:
    watching = map(watched, VERSIONS.values())
    for cell in *CELLS.values(), *watching, ROW_MAXIMA.solved, ROW_MAXIMA.unsolved:
        cell.load()
