"""A batch's asynchronous copies that nobody has waited for."""

from dataclasses import replace

import numpy as np

from companion.emulator.checking.access import END_COPY, Access
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.geometry import Lanes


class CopiesInFlight:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._committed = np.zeros(checker.batch.size, np.int64)  # groups, by each lane
        self._copies: list[tuple[Access, np.ndarray]] = []  # each with the group of each lane

    def start(self, access: Access) -> None:
        self._copies.append((replace(access, kind=END_COPY), self._committed[access.lanes]))

    def commit(self, lanes: Lanes) -> None:
        self._committed[lanes.index] += 1

    def wait(self, lanes: Lanes, groups_left: int) -> None:
        """For all but each lane's latest groups."""
        first_left = np.zeros_like(self._committed)
        first_left[lanes.index] = self._committed[lanes.index] - groups_left
        copies, self._copies = self._copies, []
        for access, groups in copies:
            is_done = groups < first_left[access.lanes]
            if is_done.any():
                self._checker.end_copy(access.part(is_done))
            if not is_done.all():
                self._copies.append((access.part(~is_done), groups[~is_done]))
