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
        most_shared_bytes = limits.MOST_SHARED_BYTES - static_shared_bytes
        _check_whole("shared_bytes", self.shared_bytes, 0, most_shared_bytes)
        if self.budget is not None:
            _check_whole("budget", self.budget, 1, limits.LARGEST_BUDGET)
        if self.order is not None:
            _check_order(self.order, list(range(geometry.padded // WARP)))
        return geometry


def _check_whole(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not least <= int(value) <= most:
        raise ValueError(
            f"{name} is {value!r:.80}; it must be a whole number from {least} to {most:,}"
        )


def _check_order(order: Any, warps: list[int]) -> None:
    given = order.tolist() if isinstance(order, np.ndarray) else order
    is_list = isinstance(given, Sequence) and len(given) == len(warps)
    if not is_list or any(warp not in given for warp in warps):
        raise ValueError(f"order is {order!r:.80}; it must list each of the warps {warps} once")


def grid_and_block(launch: Any) -> tuple[Any, Any]:
    if not isinstance(launch, tuple) or len(launch) != 2:
        raise TypeError(
            f"the launch is [{launch!r:.80}]; it must be [grid, block]. Dynamic shared memory is "
            "the keyword shared_bytes"
        )
    return launch
