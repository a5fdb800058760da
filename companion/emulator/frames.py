"""What an instruction works on: the registers and the memory of one call of a function."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Where
from companion.emulator.checking.garbage import Taints
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.in_flight import CopiesInFlight
from companion.emulator.checking.memory import Region
from companion.emulator.ptx.operands import Files, Index, Key, Register, Source
from companion.emulator.ptx.syntax import Variable

_CLEAN = np.zeros(1, np.uint8)


@dataclass(eq=False)
class Frame:
    checker: Checker
    copies: CopiesInFlight
    arguments: dict[Variable, bytes]  # of the kernel
    files: Files
    callers: Where = ()
    regions: dict[Variable, Region] = field(default_factory=dict)
    # Only the registers that hold garbage in some lane, so that sound code pays nothing.
    taints: dict[Key | None, np.ndarray] = field(default_factory=dict)

    def taint_of(self, source: Source, index: Index) -> np.ndarray:
        return self.taints[source.key][index] if source.key in self.taints else _CLEAN

    def set_taint(self, target: Register, index: Index, taints: Taints) -> None:
        if target.key not in self.taints:
            if taints is None:
                return
            self.taints[target.key] = np.zeros(self.checker.batch.size, np.uint8)
        self.taints[target.key][index] = 0 if taints is None else taints
        if not np.count_nonzero(self.taints[target.key]):
            del self.taints[target.key]

    def decide(self, source: Source, lanes: Lanes, lines: Where, purpose: str) -> np.ndarray:
        """Read a value that must not be garbage."""
        if source.key in self.taints:
            taints = self.taints[source.key][lanes.index]
            self.checker.origins.use(lines + self.callers, taints, purpose)
        return source.read(self.files, lanes.index)

    def gather(
        self, sources: Sequence[Source], lanes: Lanes, dtype: np.dtype
    ) -> tuple[np.ndarray, Taints]:
        """A row of values for each lane."""
        values, taints = np.empty((lanes.count, len(sources)), dtype), None
        for column, source in enumerate(sources):
            values[:, column] = source.read(self.files, lanes.index)
            if source.key in self.taints:
                if taints is None:
                    taints = np.zeros(values.shape, np.uint8)
                taints[:, column] = self.taints[source.key][lanes.index]
        return values, taints

    def scatter(
        self, targets: Sequence[Register], lanes: Lanes, values: np.ndarray, taints: Taints = None
    ) -> None:
        """From a row of values for each lane."""
        for column, target in enumerate(targets):
            target.write(self.files, lanes.index, values[:, column])
            self.set_taint(target, lanes.index, None if taints is None else taints[:, column])

    def assign(self, target: Register, lanes: Lanes, value: np.ndarray) -> None:
        """A value that is not garbage."""
        target.write(self.files, lanes.index, value)
        self.set_taint(target, lanes.index, None)
