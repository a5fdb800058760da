"""Values that are not defined. Each carries a taint, which says where the kernel picked it up."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from companion.emulator.checking import stories
from companion.emulator.checking.findings import Findings, Where
from companion.emulator.checking.memory import UNWRITTEN

Taints = np.ndarray | None  # for each value: 0, or the number of the origin of its garbage
# What a value can do that garbage must not.
RESULT, ADDRESS, BRANCH = "reaches a result", "goes into an address", "decides a branch"
MASK, VOTE = "is a mask", "decides a vote"


class Origin(NamedTuple):
    kind: str  # of the finding
    where: Where
    tell: Callable[[str], str]


class Origins:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._origins: list[Origin] = []
        self._taints: dict[tuple[str, Where], int] = {}

    def taint_for(self, origin: Origin) -> int:
        """A taint has one byte, so once those run out, the last serves for all."""
        key = origin.kind, origin.where
        if key not in self._taints:
            if len(self._origins) < UNWRITTEN - 1:
                self._origins.append(origin)
            self._taints[key] = len(self._origins)
        return self._taints[key]

    def use(self, where: Where, taints: np.ndarray, purpose: str) -> None:
        numbers, counts = np.unique(taints[taints > 0], return_counts=True)
        for number, count in zip(numbers, counts, strict=True):
            origin = self._origins[number - 1]
            tell = partial(stories.garbage_used, origin.tell, purpose)
            self._findings.add(origin.kind, [origin.where, where], count, tell, is_garbage=True)
