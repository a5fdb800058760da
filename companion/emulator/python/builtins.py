"""What `cuda` is, inside a simulated kernel."""

import linecache
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any, NoReturn

import numba
import numpy as np

from companion.emulator.checking import ordering, stories
from companion.emulator.checking.findings import DIVERGENT_BARRIER
from companion.emulator.checking.garbage import Origin
from companion.emulator.checking.geometry import Batch, coordinates
from companion.emulator.checking.meetings import BLOCK, GRID
from companion.emulator.checking.memory import LOCAL, SHARED, Region
from companion.emulator.python.arrays import Array
from companion.emulator.python.atomics import Atomics
from companion.emulator.python.threads import Threads
from companion.emulator.python.values import Literal, value_and_taint
from companion.hardware.limits import ALL_LANES, WARP
from companion.hardware.refusals import NEEDS_CONSTANT_SHAPE, NEEDS_DTYPE, how_to_shuffle
from companion.hardware.strides import dense_strides


@dataclass(frozen=True)
class Dim3:
    x: np.int64
    y: np.int64
    z: np.int64

    @classmethod
    def of(cls, sides: Iterable[int]) -> "Dim3":
        x, y, z = map(np.int64, sides)
        return cls(x, y, z)

    def __iter__(self) -> Iterator[np.int64]:
        return iter((self.x, self.y, self.z))

    def _refuse(self, _: object) -> NoReturn:
        raise TypeError(
            "an index has three axes, and you need one: write `cuda.blockIdx.x`, and so on"
        )

    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __gt__ = _refuse
    __array_ufunc__ = None


def _whole(value: Any, what: str) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{what} must be an integer, not {value}")
    return int(value)


def _constant_sides(shape: Any) -> tuple[int, ...]:
    sides = shape if isinstance(shape, tuple) else (shape,)
    if not all(type(side) in (int, Literal) for side in sides):
        raise TypeError(NEEDS_CONSTANT_SHAPE)
    return tuple(map(int, sides))


def _dtype(given: Any) -> np.dtype:
    """NumPy would take None and Python's own types, and the compiler does not."""
    if any(given is kind for kind in (None, bool, int, float, complex)):
        raise TypeError(NEEDS_DTYPE)
    return np.dtype(given.name if isinstance(given, numba.types.Type) else given)


class Cuda:
    warpsize = np.int64(WARP)

    def __init__(self, threads: Threads, shared_bytes: int) -> None:
        self._threads, self._checker, self._shared_bytes = threads, threads.checker, shared_bytes
        self._regions: dict[object, Region] = {}
        geometry = self._checker.geometry
        self.blockDim, self.gridDim = Dim3.of(geometry.block), Dim3.of(geometry.grid)
        self._places = [Dim3.of(coordinates(i, geometry.block)) for i in range(geometry.padded)]
        self.shared = SimpleNamespace(array=partial(self._array, SHARED))
        self.local = SimpleNamespace(array=partial(self._array, LOCAL))
        self.const = SimpleNamespace(array_like=lambda array: array)
        whole_grid = SimpleNamespace(sync=partial(self._barrier, GRID))
        self.cg = SimpleNamespace(this_grid=lambda: whole_grid)
        self.atomic = Atomics(threads)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cuda.{name} does not exist, or the Python simulator lacks it")

    def begin(self, batch: Batch) -> None:
        self._blocks = [Dim3.of(coordinates(i, batch.geometry.grid)) for i in batch.blocks]
        for region in self._regions.values():
            self._fill(region)

    @property
    def threadIdx(self) -> Dim3:
        return self._places[self._threads.lane % len(self._places)]

    @property
    def blockIdx(self) -> Dim3:
        return self._blocks[self._threads.lane // len(self._places)]

    @property
    def laneid(self) -> np.int64:
        return np.int64(self._threads.lane % WARP)

    def grid(self, axes: int) -> Any:
        along = zip(self.blockIdx, self.blockDim, self.threadIdx, strict=True)
        place = tuple(block * threads + thread for block, threads, thread in along)
        return place[0] if axes == 1 else place[:axes]

    def gridsize(self, axes: int) -> Any:
        sides = tuple(blocks * n for blocks, n in zip(self.gridDim, self.blockDim, strict=True))
        return sides[0] if axes == 1 else sides[:axes]

    def _fill(self, region: Region) -> None:
        batch = self._checker.batch
        owners = len(batch.blocks) if region.space == SHARED else batch.size
        self._checker.memory.fill(region, owners)

    def _region(self, space: int, size: int, is_dynamic: bool) -> Region:
        """Each call in the source has its own, which takes the name that it is assigned to."""
        position, where = self._threads.site()
        key = "dynamic" if is_dynamic else (where[0], position[-1])
        if key not in self._regions:
            assignment = re.match(
                r"\s*(\w+)\s*=", linecache.getline(where[0].file, where[0].number)
            )
            name = assignment[1] if assignment else "an array"
            self._regions[key] = self._checker.memory.add_window(name, space, size)
            self._fill(self._regions[key])
        return self._regions[key]

    def _array(self, space: int, shape: Any, dtype: Any = None, alignment: Any = None) -> Array:
        dtype, sides = _dtype(dtype), _constant_sides(shape)
        is_dynamic, size = space == SHARED and sides == (0,), math.prod(sides) * dtype.itemsize
        if is_dynamic:
            sides, size = (self._shared_bytes // dtype.itemsize,), self._shared_bytes
        region, steps = self._region(space, size, is_dynamic), dense_strides(sides, dtype.itemsize)
        return Array(self._threads, region.name, region.pointer, sides, steps, dtype)

    def threadfence(self, reach: int = ordering.IN_GRID) -> None:
        self._checker.ordering.fence(np.array([self._threads.lane]), reach)

    threadfence_system = threadfence

    def threadfence_block(self) -> None:
        self.threadfence(ordering.IN_BLOCK)

    def _barrier(self, kind: str, flag: Any = None) -> Any:
        return self._threads.meet(kind, 0, flag).values()

    def syncthreads(self) -> None:
        self._barrier(BLOCK)

    def syncthreads_count(self, flag: Any) -> np.int64:
        return np.int64(sum(self._barrier(BLOCK, bool(flag))))

    def syncthreads_and(self, flag: Any) -> np.int64:
        return np.int64(all(self._barrier(BLOCK, bool(flag))))

    def syncthreads_or(self, flag: Any) -> np.int64:
        return np.int64(any(self._barrier(BLOCK, bool(flag))))

    def _offer(self, name: str, mask: Any, value: Any) -> dict[int, Any]:
        """What each lane that takes part has offered."""
        return self._threads.meet(name, _whole(mask, "a mask") & ALL_LANES, value)

    def syncwarp(self, mask: Any = ALL_LANES) -> None:
        self._offer("syncwarp", mask, None)

    def _shuffle(self, mode: str, last: str, /, *given: Any, **named: Any) -> Any:
        """`last` is numba's name for the third parameter."""
        usage = how_to_shuffle("shfl_sync" if mode == "index" else f"shfl_{mode}_sync")
        rest = ("mask", "value", last)[len(given) :]
        if len(given) > 3 or named.keys() != set(rest):
            raise TypeError(usage)
        mask, value, step = *given, *(named[name] for name in rest)
        mask = _whole(mask, f"{usage}, and the first")
        step, lane = _whole(step, f"{usage}, and the last") % WARP, int(self.laneid)
        source = {"up": lane - step, "down": lane + step, "xor": lane ^ step, "index": step}[mode]
        offers = self._offer(f"shuffle {mode}", mask, value)
        if source in offers or not 0 <= source < WARP:
            return offers.get(source, value)
        tell = partial(stories.absent_lane, self._checker.batch.name(self._threads.lane), source)
        origin = Origin(DIVERGENT_BARRIER, self._threads.site().where, tell)
        taint = self._checker.origins.taint_for(origin)
        return self._threads.garbage(value_and_taint(value)[0], taint)

    shfl_sync = partialmethod(_shuffle, "index", "src_lane")
    shfl_up_sync = partialmethod(_shuffle, "up", "delta")
    shfl_down_sync = partialmethod(_shuffle, "down", "delta")
    shfl_xor_sync = partialmethod(_shuffle, "xor", "lane_mask")

    def ballot_sync(self, mask: Any, flag: Any) -> np.int64:
        votes = self._offer("vote", mask, bool(flag))
        return np.int64(sum(aye << lane for lane, aye in votes.items()))

    def all_sync(self, mask: Any, flag: Any) -> bool:
        return all(self._offer("vote", mask, bool(flag)).values())

    def any_sync(self, mask: Any, flag: Any) -> bool:
        return any(self._offer("vote", mask, bool(flag)).values())

    def popc(self, value: Any) -> np.int64:
        return np.int64(np.bitwise_count(np.asarray(value).view(f"u{np.asarray(value).itemsize}")))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def selp(self, flag: Any, a: Any, b: Any) -> Any:
        return a if flag else b
