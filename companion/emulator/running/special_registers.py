"""The values of the registers that tell a thread where it is."""

import numpy as np

from companion.emulator.checking.geometry import LANE, LANE_BITS, Batch, coordinates
from companion.hardware.limits import H100_SMS, H100_THREADS_PER_SM, WARP

_BY_LANE = {
    "%laneid": LANE,
    "%lanemask_eq": LANE_BITS,
    "%lanemask_lt": LANE_BITS - 1,
    "%lanemask_le": 2 * LANE_BITS - 1,
    "%lanemask_ge": -LANE_BITS,
    "%lanemask_gt": -(2 * LANE_BITS),
}
_CONSTANT = {"WARP_SZ": WARP, "%nwarpid": H100_THREADS_PER_SM // WARP, "%nsmid": H100_SMS}


def value_of(name: str, batch: Batch) -> np.ndarray | int:
    """It broadcasts to a row for each block, and a column for each thread."""
    geometry, (family, _, axis) = batch.geometry, name.partition(".")
    threads, blocks = np.arange(geometry.padded), batch.blocks[:, None]
    if axis:
        along = "xyz".index(axis)
        return {
            "%tid": coordinates(threads, geometry.block),
            "%ntid": geometry.block,
            "%ctaid": coordinates(blocks, geometry.grid),
            "%nctaid": geometry.grid,
        }[family][along]
    if name in _BY_LANE:
        return _BY_LANE[name][threads % WARP]
    if name == "%warpid":
        return threads // WARP
    return blocks % H100_SMS if name == "%smid" else _CONSTANT[name]
