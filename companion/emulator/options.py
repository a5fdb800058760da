"""The keywords of a launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.geometry import Geometry
from companion.hardware.limits import WARP


@dataclass(frozen=True, kw_only=True)
class Options:
    shared_bytes: int = 0  # of dynamic shared memory
    blocks: Any = None  # to run, if not all
    budget: int | None = None  # of instructions
    order: Sequence[int] | None = None  # in which a block's warps run, each as far as it can
    trace: bool = False
    reachable: Sequence[np.ndarray] = ()  # arrays that the kernel finds by their own addresses

    def geometry(self, grid: Any, block: Any, static_shared_bytes: int = 0) -> Geometry:
        """It checks the keywords too."""
        geometry = Geometry(grid, block, self.blocks)
        for name, least, most in (
            ("shared_bytes", 0, limits.MOST_SHARED_BYTES - static_shared_bytes),
            ("budget", 1, 2**36),
        ):
            value = getattr(self, name)
            is_whole = isinstance(value, int | np.integer)
            if (value is not None or not least) and not (is_whole and least <= value <= most):
                raise ValueError(
                    f"{name} is {value!r:.80}; it must be a whole number from {least} to {most:,}"
                )
        warps = list(range(geometry.padded // WARP))
        if self.order is not None and not (
            isinstance(self.order, Sequence | np.ndarray)
            and len(self.order) == len(warps)
            and all(x in self.order for x in warps)
        ):
            raise ValueError(
                f"order is {self.order!r:.80}; it must list each of the warps {warps} once"
            )
        return geometry


def configuration(given: Any) -> tuple[Any, Any]:
    if not isinstance(given, tuple) or len(given) != 2:
        raise TypeError(
            f"the launch is [{given!r:.80}]; it must be [grid, block]. Dynamic shared memory is the "
            "keyword shared_bytes"
        )
    return given
