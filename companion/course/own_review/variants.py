"""Every kernel that the notebook needs."""

from companion.course.own_review import EXAMPLE
from companion.emulator import Commit


def ship() -> None:
    for version in "before", "after":
        Commit(EXAMPLE, version).load("row_sums.cu")
