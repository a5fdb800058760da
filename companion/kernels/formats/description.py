"""What a format must say of itself. `cpu.py` and `gpu.py` make its dot products from that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

BLOCK_SIZE = 32
SCALE_BYTES = 2  # a block starts with its scale, as a float16


@dataclass(frozen=True)
class Floats:
    """Each value stands alone. Products with it are float32 throughout."""

    dtype: np.dtype
    block_size = 1


@dataclass(frozen=True)
class Blocks:
    """Each 32 values are a scale, times 32 integers that fit in a signed byte."""

    name: str
    code_bytes: int  # which hold the integers: 16 or 32
    # From float32 [block, 32], to each block's scale and its uint8 [block, code_bytes].
    encode: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    # `integers(first, last, ops)` gives integers 0 to 15, and 16 to 31, from the first and the last
    # 16 code bytes. It works byte by byte through `ops`, so NumPy and both devices can all run it.
    integers: Callable[[Any, Any, Any], tuple[Any, Any]]
    block_size = BLOCK_SIZE

    @property
    def block_bytes(self) -> int:
        return SCALE_BYTES + self.code_bytes

    @cached_property
    def dtype(self) -> np.dtype:
        """Of one block."""
        return np.dtype([(self.name, f"V{self.block_bytes}")])

    def decode(self, blocks: np.ndarray) -> np.ndarray:
        """From uint8 [block, block_bytes] to float32 [block, 32], which is exact."""
        scales, codes = blocks[:, :SCALE_BYTES].view("<f2"), blocks[:, SCALE_BYTES:].view(np.int8)
        halves = self.integers(codes[:, :16], codes[:, -16:], _NUMPY_OPS)
        return scales.astype(np.float32) * np.hstack(halves)


_NUMPY_OPS = SimpleNamespace(
    low_nibbles=lambda codes: codes & 15,
    high_nibbles=lambda codes: codes >> 4 & 15,
    minus=np.subtract,
    look_up=lambda table, nibbles: np.array(table, np.int8)[nibbles],
)


def inverse(scales: np.ndarray) -> np.ndarray:
    """0 for a scale of 0, so that a block of zeros stays one."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.nan_to_num(1 / scales, posinf=0, neginf=0)


def extremes(blocks: np.ndarray) -> np.ndarray:
    """Each block's value that is furthest from zero, with its sign."""
    return np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)


def two_to_a_byte(nibbles: np.ndarray) -> np.ndarray:
    """Byte i holds nibbles i and i + 16, so that a mask and a shift each give 16 neighbours."""
    return nibbles[:, :16] | nibbles[:, 16:] << 4
