"""What `cuda` is, inside a simulated kernel."""

import linecache
import math
import re
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numba
import numpy as np

from companion.emulator.checking import ordering, stories
from companion.emulator.checking.checker import Origin
from companion.emulator.checking.findings import DIVERGENT_BARRIER
from companion.emulator.checking.geometry import Batch, coordinates
from companion.emulator.checking.meetings import BLOCK, GRID
from companion.emulator.checking.memory import LOCAL, SHARED, Region
from companion.emulator.python.arrays import Array
from companion.emulator.python.threads import Threads
from companion.emulator.python.values import Literal, value_and_taint
from companion.hardware.limits import ALL_LANES, WARP
from companion.hardware.strides import dense_strides


class Dim3(NamedTuple):
    x: np.int64
    y: np.int64
    z: np.int64

    def _refuse(self, _: Any) -> NoReturn:
        raise TypeError(
            "an index has three axes, and you need one: write `cuda.blockIdx.x`, and so on"
        )

    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __gt__ = _refuse  # type: ignore[assignment]
    __array_ufunc__ = None


def _whole(value: Any, what: str) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(
            f"{what} must be an integer, not {value}. `/` always gives a float, and `//` does not"
        )
    return int(value)


class Cuda:
    warpsize = np.int64(WARP)

    def __init__(self, threads: Threads, shared_bytes: int) -> None:
        self._threads, self._checker, self._shared_bytes = threads, threads.checker, shared_bytes
        self._regions: dict[Any, Region] = {}
        geometry = self._checker.geometry
        self.blockDim, self.gridDim = (
            Dim3(*map(np.int64, x)) for x in (geometry.block, geometry.grid)
        )
        self._places = [*map(Dim3, *coordinates(np.arange(geometry.padded), geometry.block))]
        self.shared, self.local = (
            SimpleNamespace(array=partial(self._array, x)) for x in (SHARED, LOCAL)
        )
        self.const = SimpleNamespace(array_like=lambda array: array)
        self.cg = SimpleNamespace(
            this_grid=lambda: SimpleNamespace(sync=partial(self._barrier, GRID))
        )
        names = {"and_": "and", "or_": "or"} | {
            x: x for x in ("add", "xor", "exch", "inc", "dec", "min", "max")
        }
        self.atomic = SimpleNamespace(
            **{name: partial(self._atomic, operation) for name, operation in names.items()},
            sub=lambda array, index, value: self._atomic("add", array, index, -value),
            cas=partial(self._atomic, "cas"),
            compare_and_swap=lambda array, old, new: self._atomic("cas", array, 0, old, new),
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cuda.{name} does not exist, or the Python simulator lacks it")

    def begin(self, batch: Batch) -> None:
        self._blocks = [*map(Dim3, *coordinates(batch.blocks, batch.geometry.grid))]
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
        place = tuple(
            b * n + t for b, n, t in zip(self.blockIdx, self.blockDim, self.threadIdx, strict=True)
        )
        return place[0] if axes == 1 else place[:axes]

    def gridsize(self, axes: int) -> Any:
        sides = tuple(blocks * n for blocks, n in zip(self.gridDim, self.blockDim, strict=True))
        return sides[0] if axes == 1 else sides[:axes]

    def _fill(self, region: Region) -> None:
        batch = self._checker.batch
        self._checker.memory.fill(
            region, len(batch.blocks) if region.space == SHARED else batch.size
        )

    def _array(self, space: int, shape: Any, dtype: Any, alignment: Any = None) -> Array:
        sides = shape if isinstance(shape, tuple) else (shape,)
        if not all(type(side) in (int, Literal) for side in sides):
            raise TypeError(
                "the shape of a shared or local array must be a constant, such as 9 or a global's name, with no arithmetic on it"
            )
        dtype = np.dtype(dtype.name if isinstance(dtype, numba.types.Type) else dtype)
        is_dynamic = space == SHARED and sides == (0,)
        sides = (self._shared_bytes // dtype.itemsize,) if is_dynamic else tuple(map(int, sides))
        position, (line, *_) = self._threads.site()
        if (key := "dynamic" if is_dynamic else (line, position[-1])) not in self._regions:
            named = re.match(r"\s*(\w+)\s*=", linecache.getline(*line))
            size = self._shared_bytes if is_dynamic else math.prod(sides) * dtype.itemsize
            self._regions[key] = self._checker.memory.add_window(
                named[1] if named else "an array", space, size
            )
            self._fill(self._regions[key])
        region = self._regions[key]
        return Array(
            self._threads,
            region.name,
            region.pointer,
            sides,
            dense_strides(sides, dtype.itemsize),
            dtype,
        )

    def _atomic(self, name: str, array: Array, index: Any, value: Any, swap: Any = 0) -> Any:
        dtype, threads = array.dtype, self._threads
        if not isinstance(address := array.locate(index), int):
            return dtype.type(0)
        if dtype.kind == "f" and name in ("min", "max"):  # as compiled: a loop on compare-and-swap
            old = self._atomic("cas", array, index, 0, 0)
            while (value < old if name == "min" else value > old) and (
                seen := self._atomic("cas", array, index, old, value)
            ) != old:
                old = seen
            return old
        name += f".f{8 * dtype.itemsize}" if (name, dtype.kind) == ("add", "f") else ""
        name += f".{'s' if dtype.kind == 'i' else 'u'}" if name in ("min", "max") else ""
        return threads.pause(
            name, dtype, address, *threads.stored(value, dtype), threads.stored(swap, dtype)[0]
        )

    def threadfence(self, reach: int = ordering.IN_GRID) -> None:
        self._checker.ordering.fence(np.array([self._threads.lane]), reach)

    threadfence_system = threadfence

    def threadfence_block(self) -> None:
        self.threadfence(ordering.IN_BLOCK)

    def _barrier(self, kind: str, flag: Any = None) -> Any:
        return self._threads.pause(kind, None, 0, flag).values()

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
        return self._threads.pause(name, None, _whole(mask, "a mask") & ALL_LANES, value)

    def syncwarp(self, mask: Any = ALL_LANES) -> None:
        self._offer("syncwarp", mask, None)

    def _shuffle(self, mode: str, mask: Any, value: Any, step: Any) -> Any:
        step, lane = _whole(step, "a shuffle's distance") % WARP, int(self.laneid)
        source = {"up": lane - step, "down": lane + step, "xor": lane ^ step, "index": step}[mode]
        offers = self._offer(f"shuffle {mode}", mask, value)
        if source in offers or not 0 <= source < WARP:
            return offers.get(source, value)
        tell = partial(stories.absent_lane, self._checker.batch.name(self._threads.lane), source)
        taint = self._checker.taint(Origin(DIVERGENT_BARRIER, self._threads.site().where, tell))
        return self._threads.garbage(value_and_taint(value)[0], taint)

    def shfl_sync(self, mask: Any, value: Any, lane: Any) -> Any:
        return self._shuffle("index", mask, value, lane)

    def shfl_up_sync(self, mask: Any, value: Any, distance: Any) -> Any:
        return self._shuffle("up", mask, value, distance)

    def shfl_down_sync(self, mask: Any, value: Any, distance: Any) -> Any:
        return self._shuffle("down", mask, value, distance)

    def shfl_xor_sync(self, mask: Any, value: Any, bits: Any) -> Any:
        return self._shuffle("xor", mask, value, bits)

    def ballot_sync(self, mask: Any, flag: Any) -> np.int64:
        return np.int64(
            sum(aye << lane for lane, aye in self._offer("vote", mask, bool(flag)).items())
        )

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
