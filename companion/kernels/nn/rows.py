"""Reading a job. Both devices compile these."""

from typing import Any

import numpy as np

from companion.hardware.portable import portable
from companion.kernels.nn.calls import ADDRESS, OUTER_AXES, SIDES, STRIDES, VIEW_FIELDS, VIEWS


@portable
def field(job: Any, view: int, which: int) -> int:
    """View 0 is the result, and the operands follow."""
    return job[VIEWS + view * VIEW_FIELDS + which]


@portable
def float_at(job: Any, place: int) -> Any:
    return np.int32(job[place]).view(np.float32)


@portable
def row_start(view: int, job: Any, row: int, axes: int = OUTER_AXES) -> int:
    """`axes` is how many outer axes there may be. Division is slow; the outermost takes none."""
    address = field(job, view, ADDRESS)
    for axis in range(axes - 1):
        side, outer = job[SIDES + axis], 0
        if row >= side:
            outer = int(np.int64(np.uint64(row) // np.uint64(side)))
        address, row = address + (row - outer * side) * field(job, view, STRIDES + axis), outer
    return address + row * field(job, view, STRIDES + axes - 1)
