"""How each head's keys are shared out. The host and both devices run this."""

from companion.hardware.limits import WARP
from companion.hardware.portable import portable

MOST_HEAD_SIZE = 256
MOST_PARTS = 8  # the warps of a block
THREADS = MOST_PARTS * WARP
ON_DEVICE = 0  # for `parts`: the kernel must find the longest sequence for itself


@portable
def parts_for(longest: int) -> int:
    """A warp scores 32 keys at once. Short sequences need few warps, so a block fits more heads."""
    parts = 1
    while parts < MOST_PARTS and parts * WARP < longest:
        parts *= 2
    return parts


@portable
def keys_seen(count: int, extra: int, capacity: int) -> int:
    return min(count, capacity - extra) + extra
