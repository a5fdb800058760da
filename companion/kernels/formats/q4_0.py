"""q4_0: 16 evenly spaced levels, from -8 to 7, and 4.5 bits a value with the scale."""

from typing import Any

import numpy as np

from companion.hardware.portable import portable
from companion.kernels.formats.description import Blocks, extremes, inverse, two_to_a_byte


def encode(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels reach further below zero, so the scale's sign puts the extreme there."""
    scales = extremes(blocks) / -8
    nibbles = (blocks * inverse(scales) + 8.5).astype(np.uint8)
    return scales, two_to_a_byte(np.minimum(nibbles, 15))


@portable
def integers(first: Any, last: Any, ops: Any) -> tuple[Any, Any]:
    return ops.minus(ops.low_nibbles(first), 8), ops.minus(ops.high_nibbles(first), 8)


FORMAT = Blocks("q4_0", 16, encode, integers)
