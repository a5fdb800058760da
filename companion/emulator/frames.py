"""What an instruction works on: the registers and the memory of one call of a function."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from companion.emulator.checking.checker import Access, Checker, Taints
from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import Region
from companion.emulator.ptx.operands import Files, Index, Register, Source
from companion.emulator.ptx.syntax import Variable


@dataclass
class Copies:
    """A batch's asynchronous copies that nobody has waited for."""

    committed: np.ndarray  # how many groups each lane has closed
    in_flight: list[tuple[Access, np.ndarray]] = field(default_factory=list)  # with their groups


@dataclass(eq=False)
class Frame:
    checker: Checker
    copies: Copies
    arguments: dict[Variable, bytes]  # of the kernel
    files: Files
    callers: Where = ()
    regions: dict[Variable, Region] = field(default_factory=dict)
    # Only the registers that hold garbage in some lane, so that sound code pays nothing.
    taints: dict[Any, np.ndarray] = field(default_factory=dict)

    def taint_of(self, source: Source, index: Index) -> Taints:
        return self.taints[source.key][index] if source.key in self.taints else None

    def set_taint(self, target: Register, index: Index, taints: Taints) -> None:
        if target.key not in self.taints:
            if taints is None:
                return
            self.taints[target.key] = np.zeros(self.checker.batch.size, np.uint8)
        self.taints[target.key][index] = 0 if taints is None else taints
        if not self.taints[target.key].any():
            del self.taints[target.key]

    def decide(self, source: Source, lanes: Lanes, lines: Where, purpose: str) -> np.ndarray:
        """Read a value that must not be garbage."""
        if source.key in self.taints:
            self.checker.use(lines + self.callers, self.taints[source.key][lanes.index], purpose)
        return source.read(self.files, lanes.index)
