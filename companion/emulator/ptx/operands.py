"""Where an instruction reads and writes its values. Each is an array, with an entry a lane."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from companion.emulator.ptx.syntax import TYPES

Index = slice | np.ndarray  # of some lanes
Files = dict[str, np.ndarray]  # for each type, a view of the registers of its width: a row for each
Key = tuple[int, int]  # a register's bits and its row


def bits_of(kind: str) -> int:
    return 1 if kind == "pred" else 8 * TYPES[kind].itemsize


def new_files(rows: dict[int, int], lanes: int) -> Files:
    """`rows` has the number of registers of each width."""
    held = {bits: np.zeros((count, lanes), f"u{max(bits // 8, 1)}") for bits, count in rows.items()}
    return {kind: held[bits_of(kind)].view(TYPES[kind]) for kind in TYPES if bits_of(kind) in held}


class Source(Protocol):
    @property
    def key(self) -> Key | None: ...

    def read(self, files: Files, index: Index) -> np.ndarray: ...


@dataclass(slots=True)
class Constant:
    value: np.ndarray
    key: None = None

    def read(self, files: Files, index: Index) -> np.ndarray:
        return self.value


@dataclass(slots=True)
class Register:
    kind: str
    row: int
    key: Key

    def read(self, files: Files, index: Index) -> np.ndarray:
        return files[self.kind][self.row, index]

    def write(self, files: Files, index: Index, value: Any) -> None:
        files[self.kind][self.row, index] = value


class Negated(Register):
    def read(self, files: Files, index: Index) -> np.ndarray:
        return ~files[self.kind][self.row, index]


class LowBits(Register):
    """A register that is wider than the instruction's type. A signed value is extended into it."""

    def read(self, files: Files, index: Index) -> np.ndarray:
        whole = files[f"u{self.key[0]}"][self.row, index]
        return whole.astype(f"u{TYPES[self.kind].itemsize}").view(TYPES[self.kind])

    def write(self, files: Files, index: Index, value: Any) -> None:
        held = np.asarray(value).astype(TYPES[self.kind])
        sign = "i" if held.dtype.kind == "i" else "u"
        files[f"s{self.key[0]}"][self.row, index] = held.view(f"{sign}{held.itemsize}")
