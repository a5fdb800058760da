"""q8_0: a signed byte for each value, and 8.5 bits with the scale."""

from typing import Any

import numpy as np

from companion.hardware.portable import portable
from companion.kernels.formats.description import Blocks, inverse


def encode(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(blocks).max(1, keepdims=True) / 127
    scaled = blocks * inverse(scales)
    whole = np.trunc(scaled)
    rounded = whole + np.trunc(2 * (scaled - whole))  # halves go away from zero, as in ggml
    return scales, rounded.astype(np.int8).view(np.uint8)


@portable
def integers(first: Any, last: Any, ops: Any) -> tuple[Any, Any]:
    return first, last


FORMAT = Blocks("q8_0", 32, encode, integers)
