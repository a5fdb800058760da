"""Every kernel that the notebook, its widgets or its checks can need."""

from companion.course.quantised_weights.kernels import CELLS, VERSIONS, WATCHED, lookup_alone


def ship() -> None:
    for cell in *VERSIONS.values(), *map(lookup_alone, CELLS.values()), WATCHED:
        cell.load()
