"""The passes that come before a GPU scatter: a copy of its input, and two checks of its index.

Both checks answer in `flag[0]`, which starts at 0 and keeps the highest finding.
"""

from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function, kernel
from companion.hardware.ptx import each
from companion.kernels.scatter import crowding
from companion.kernels.scatter.gpu_layout import (
    PER_THREAD,
    THREADS,
    Shape,
    Strided,
    load_part,
    offset,
    places_of,
    position,
    store_part,
)

sampled_place = device_function(crowding.sampled_place)


@kernel(THREADS)
def copy(shape: Shape, source: Strided, target: Strided) -> None:
    """All the loads come before the first store, so a thread waits for memory once."""
    thread = position(shape)
    values = cuda.local.array(PER_THREAD, source.data.dtype)
    each(PER_THREAD, load_part, (values, source, thread))
    each(PER_THREAD, store_part, (values, target, thread))


@kernel(THREADS)
def flag_outside(shape: Shape, index: Strided, width: int, flag: Any) -> None:
    """Whether the index names a cell outside a row of `width`. It reads the whole index."""
    cells = cuda.local.array(PER_THREAD, index.data.dtype)
    for part in range(PER_THREAD):
        cells[part] = 0  # a part beyond the shape loads nothing, and must pass
    each(PER_THREAD, load_part, (cells, index, position(shape)))
    for part in range(PER_THREAD):
        if not 0 <= cells[part] < width:
            flag[0] = crowding.OUTSIDE  # any other store is of the same value


@kernel(THREADS)
def flag_crowd(shape: Shape, index: Strided, tallies: Strided, buckets: int, flag: Any) -> None:
    """Whether a sample of a row's index names one cell often, in range or not.

    Here a place is a run of `crowding.RUN` updates, which costs one load and one atomic.
    """
    thread = position(shape)
    for run in places_of(thread):
        cell = np.int64(index.data[offset(index, thread.outer, sampled_place(run), thread.lane)])
        bucket = offset(tallies, thread.outer, cell % buckets, thread.lane)
        earlier = cuda.atomic.add(tallies.data, bucket, 1)
        if earlier + 1 >= crowding.CROWD:
            cuda.atomic.max(flag, 0, crowding.CROWDED)
