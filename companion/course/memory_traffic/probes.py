"""What one warp's load costs in each memory, as the emulator counts it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from companion.course.memory_traffic.kernels import PROBE
from companion.emulator.checking.stories import counted
from companion.hardware.limits import WARP

Index = Callable[[int], int]  # from a lane to the place of its float
FLOATS, FLOAT_BYTES = 4096, 4
_GLOBAL, _SHARED = map(PROBE.line_of, ["(x + index)", "(s + index)"])


@dataclass(frozen=True, repr=False)
class Cost:
    sectors: int
    wavefronts: int
    is_aligned: bool

    def __repr__(self) -> str:
        if not self.is_aligned:
            return "The load is misaligned, so a GPU would stop the kernel."
        return (
            f"{counted(self.sectors, 'sector')} from global memory, or "
            f"{counted(self.wavefronts, 'wavefront')} from shared memory"
        )


def probe(index: Index, *, wide: bool = False) -> Cost:
    """Each lane loads the float at `index(lane)` or, if `wide`, the four that start there."""
    if not callable(index):
        raise TypeError("probe takes a function of the lane, as in probe(lambda lane: 2 * lane)")
    indices, width = [index(lane) for lane in range(WARP)], 4 if wide else 1
    for lane, place in enumerate(indices):
        if not isinstance(place, int | np.integer) or not 0 <= place <= FLOATS - width:
            raise ValueError(
                f"lane {lane} has the index {place!r:.40}; it must be a whole number from 0 to "
                f"{FLOATS - width:,}. C++'s / on integers is Python's //"
            )
    x, y = np.zeros(FLOATS, np.float32), np.zeros(2 * WARP * width, np.float32)
    kernel = PROBE.load("probe<float4>" if wide else "probe<float>")
    run = kernel[1, WARP](x, np.array(indices, np.int32), y)
    counts = {line.number: counts for line, counts in run.by_line.items()}
    return Cost(
        counts[_GLOBAL].load_sectors, counts[_SHARED].shared_load_wavefronts, not run.findings
    )
