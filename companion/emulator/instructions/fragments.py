"""A matrix is spread over a warp's registers, and each lane's share of it is a fragment.

A layout is a table, by lane and by element of its fragment, of places in the flattened matrix.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from companion.emulator.checking.garbage import Taints
from companion.emulator.instructions import rounding
from companion.emulator.instructions.steps import Array
from companion.emulator.instructions.warp import Results
from companion.emulator.ptx.syntax import TYPES
from companion.hardware.limits import WARP

ELEMENT_BITS = {
    "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64,
    "s32": 32, "s8": 8, "u8": 8, "s4": 4, "u4": 4,
}  # fmt: skip


def elements_a_register(kind: str) -> int:
    return max(32 // ELEMENT_BITS[kind], 1)


@dataclass(frozen=True)
class Fragment:
    kind: str  # of the elements
    rows: int
    columns: int
    run: int  # of neighbours in a row, that one lane holds
    copies: int = 1  # `wmma` holds float16 operands more than once

    @cached_property
    def layout(self) -> Array:
        """A tile has 8 rows of 4 runs, a run for each lane. Tiles go down, and then across."""
        lane, element = np.indices((WARP, self.rows * self.columns // WARP))
        across, down = np.divmod(element // self.run, self.rows // 8)
        row, column = 8 * down + lane // 4, (4 * across + lane % 4) * self.run + element % self.run
        return np.tile(row * self.columns + column, self.copies)

    @property
    def register_type(self) -> str:
        return "b64" if self.kind == "f64" else "b32"

    @property
    def registers(self) -> int:
        return self.layout.shape[1] // elements_a_register(self.kind)

    def matrices(self, elements: Array) -> Array:
        """From an array by warp, lane and element to a matrix for each warp."""
        flat = np.empty((len(elements), self.rows * self.columns), elements.dtype)
        flat[:, self.layout] = elements
        return flat.reshape(-1, self.rows, self.columns)

    def elements(self, matrices: Array) -> Array:
        """The other way."""
        return matrices.reshape(len(matrices), -1)[:, self.layout]

    def unpacked(self, registers: list[Array]) -> Array:
        """The matrices, as bits."""
        words, bits = np.stack(registers, axis=2)[..., None], ELEMENT_BITS[self.kind]
        shifts = bits * np.arange(elements_a_register(self.kind), dtype=words.dtype)
        elements = (words >> shifts) & ((1 << bits) - 1)
        return self.matrices(elements.reshape(len(words), WARP, -1))

    def packed(self, matrices: Array, taints: Taints) -> Results:
        """From matrices of bits to each register's values."""
        shape = len(matrices), WARP, self.registers, -1
        shifts = ELEMENT_BITS[self.kind] * np.arange(elements_a_register(self.kind), dtype="u8")
        words = (self.elements(matrices).reshape(shape).astype("u8") << shifts).sum(axis=3)
        if taints is None or not taints.any():
            return [(words[..., i], None) for i in range(self.registers)]
        marks = self.elements(taints).reshape(shape).min(axis=3)
        return [(words[..., i], marks[..., i]) for i in range(self.registers)]

    def numbers(self, registers: list[Array]) -> Array:
        """The matrices, in float64."""
        bits = self.unpacked(registers)
        if self.kind[0] == "u":
            return bits.astype(float)
        if self.kind[0] == "s":
            spare = 64 - ELEMENT_BITS[self.kind]
            return (bits.astype(np.int64) << spare >> spare).astype(float)
        if self.kind == "tf32":
            bits = bits & 0xFFFFE000  # the low bits are ignored
        return rounding.widened(bits.astype(f"u{TYPES[self.kind].itemsize}"), self.kind)

    def taints(self, taints: list[Array]) -> Array:
        """From each register's to the matrices'."""
        by_register = np.stack(taints, axis=2)
        return self.matrices(by_register.repeat(elements_a_register(self.kind), axis=2))
