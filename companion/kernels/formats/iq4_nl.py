"""iq4_nl: as q4_0, but its 16 levels come from a table, and crowd near zero as weights do."""

from typing import Any

import numpy as np

from companion.hardware.portable import portable
from companion.kernels.formats.description import Blocks, extremes, inverse, two_to_a_byte

LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
# Two levels are equally near only at a multiple of a half, so a table of halves finds the nearest.
_NEAREST = np.abs(np.arange(-128, 128, 0.5)[:, None] + 0.25 - LEVELS).argmin(1).astype(np.uint8)
_TRIED = -127, -120, -134, 113  # where a block's extreme might go


def _nearest(scaled: np.ndarray) -> np.ndarray:
    return _NEAREST.take((2 * scaled + 256).astype(np.int16), mode="clip")


def encode(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a few ways to pick the levels, the one with the least squared error at its best scale."""
    extreme, levels = extremes(blocks), np.array(LEVELS, np.float32)
    tries = np.array([_nearest(blocks * inverse(extreme / place)) for place in _TRIED])
    chosen = levels.take(tries)
    along, sizes = np.einsum("tbi,bi->tb", chosen, blocks), np.einsum("tbi,tbi->tb", chosen, chosen)
    best = (along * along / sizes).argmax(0), np.arange(len(blocks))
    return (along / sizes)[best][:, None], two_to_a_byte(tries[best])


@portable
def integers(first: Any, last: Any, ops: Any) -> tuple[Any, Any]:
    return ops.look_up(LEVELS, ops.low_nibbles(first)), ops.look_up(LEVELS, ops.high_nibbles(first))


FORMAT = Blocks("iq4_nl", 16, encode, integers)
