"""Attention's tiling: how each head's keys are shared out. The host and both devices run this."""

from typing import Any

from companion.hardware.limits import WARP
from companion.hardware.portable import portable
from companion.kernels.nn.calls import DEPTH, SCALARS
from companion.kernels.nn.rows import float_at

MOST_PARTS = 8  # the warps of a block
ON_DEVICE = 0  # in a job's TILING: the kernel must find the longest sequence for itself


@portable
def parts_for(longest: int) -> int:
    """A warp scores 32 keys at once. Short sequences need few warps, so a block fits more heads."""
    parts = 1
    while parts < MOST_PARTS and parts * WARP < longest:
        parts *= 2
    return parts


@portable
def keys_seen(job: Any, count: int) -> int:
    """`count` is a length, or a position; the second scalar is what turns it into a length."""
    extra = int(float_at(job, SCALARS + 1))
    return min(count, job[DEPTH] - extra) + extra
