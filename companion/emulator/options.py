"""The keywords of a launch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import islice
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
    order: Any = None  # in which a block's warps run; a list in it is warps that keep in step
    trace: bool = False
    reachable: Sequence[np.ndarray] = ()  # arrays that the kernel finds by their own addresses

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        if unknown := keywords.keys() - known:
            raise TypeError(
                f"a launch has no keyword {min(unknown):.60}. It takes the kernel's arguments by "
                f"position, and these by keyword: {', '.join(known)}"
            )
        return cls(**keywords)

    def geometry(self, grid: Any, block: Any, static_shared_bytes: int = 0) -> Geometry:
        """It checks the keywords too."""
        geometry = Geometry(grid, block, self.blocks)
        most_shared_bytes = limits.MOST_SHARED_BYTES - static_shared_bytes
        _check_whole("shared_bytes", self.shared_bytes, 0, most_shared_bytes)
        if self.budget is not None:
            _check_whole("budget", self.budget, 1, limits.LARGEST_BUDGET)
        self.turns(geometry)
        return geometry

    def turns(self, geometry: Geometry) -> np.ndarray | None:
        """Each warp's place in `order`."""
        if self.order is None:
            return None
        warps = list(range(geometry.padded // WARP))
        listed = enumerate(_listed(self.order))
        every = ((warp, turn) for turn, group in listed for warp in _listed(group))
        pairs = list(islice(every, len(warps) + 1))
        named = [warp for warp, _ in pairs]
        if len(named) != len(warps) or any(warp not in named for warp in warps):
            raise ValueError(
                f"order is {self.order!r:.80}; it must list each of the warps {warps} once"
            )
        return np.array([turn for _, turn in sorted(pairs)])


def _check_whole(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not least <= int(value) <= most:
        raise ValueError(
            f"{name} is {value!r:.80}; it must be a whole number from {least} to {most:,}"
        )


def _listed(given: Any) -> Sequence[Any]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return given if isinstance(given, Sequence) else [given]


def grid_and_block(launch: Any) -> tuple[Any, Any]:
    if not isinstance(launch, tuple) or len(launch) != 2:
        raise TypeError(
            f"the launch is [{launch!r:.80}]; it must be [grid, block]. Dynamic shared memory is "
            "the keyword shared_bytes"
        )
    return launch
