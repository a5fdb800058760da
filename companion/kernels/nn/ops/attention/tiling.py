"""How the queries and the keys are shared out. The host and both devices run this."""

from typing import Any, NamedTuple

import numpy as np

from companion.hardware.limits import WARP
from companion.hardware.portable import portable

MOST_HEAD_SIZE = 256
MOST_PARTS = 8  # the warps of a block
THREADS = MOST_PARTS * WARP
ON_DEVICE = 0  # for `parts`: the kernel must find the longest sequence for itself
NOTHING_YET = np.float32(-3e38)  # as the largest score. Finite, so that no keys weigh 0 and not NaN

# On a GPU, a head's keys may be split among blocks. Joining those costs about as much as reading
# this many keys, and gains nothing once there are enough blocks to fill the chip. A split block
# must have one head, so `parts_for` must give MOST_PARTS for any more keys than this.
KEYS_A_SPLIT, MOST_SPLITS, ENOUGH_BLOCKS = 128, 32, 256
PARTIAL = MOST_HEAD_SIZE + 2  # the floats of an unfinished softmax: sums, largest score and total
SPLIT_BYTES = 4 * ENOUGH_BLOCKS * (1 + PARTIAL)  # a counter for each head, and then the partials

BAND = 16  # the rows of one `mma`


class Tiling(NamedTuple):
    """Of the tensor-core kernel."""

    warps: int
    bands: int  # of queries, for each warp. With two, each key that it loads is used twice
    keys: int  # in a tile
    holds_queries: bool  # in registers; or else they are loaded from shared memory for each tile
    blocks_per_sm: int  # which limits the registers

    @property
    def queries(self) -> int:
        return self.warps * self.bands * BAND


# By the bytes of a key's value, and the head's size. A smaller head is padded with zeros.
TILINGS = {
    (2, 64): Tiling(4, 1, 64, True, 3),
    (2, 128): Tiling(4, 2, 32, False, 2),
    (2, 256): Tiling(4, 1, 32, False, 2),
    (4, 64): Tiling(4, 1, 32, False, 3),
    (4, 128): Tiling(4, 1, 16, False, 3),
    (4, 256): Tiling(4, 1, 16, False, 2),
}


@portable
def parts_for(longest: int) -> int:
    """A warp scores 32 keys at once. Short sequences need few warps, so a block fits more heads."""
    parts = 1
    while parts < MOST_PARTS and parts * WARP < longest:
        parts *= 2
    return parts


@portable
def splits_for(keys: int, most: int) -> int:
    return max(1, min((keys + KEYS_A_SPLIT - 1) // KEYS_A_SPLIT, most))


@portable
def keys_seen(count: int, extra: int, capacity: int) -> int:
    return min(count, capacity - extra) + extra


@portable
def divisor(total: Any, seen: int) -> Any:
    """If every score is -inf, the result is 0, as in SDPA. With no keys at all it is 0 / 0."""
    return np.float32(1) if total == np.float32(0) and seen > 0 else total
