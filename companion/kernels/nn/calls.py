"""How an op describes itself. Each file in `ops/` ends with a `Kernel` and an `Op`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from companion.kernels.nn import formulas
from companion.kernels.nn.formulas import Formula

MOST_AXES, MOST_VALUES = 6, 17  # of a tensor; and of a formula, as a convolution has 16


class View(NamedTuple):
    buffer: int
    offset: int  # in bytes, as are the strides
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    def strides_as(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """When broadcast to that shape."""
        own = [stride * (side > 1) for side, stride in zip(self.shape, self.strides, strict=True)]
        return (*[0] * len(shape), *own)[len(own) :]

    def first_row(self) -> "View":
        return self._replace(shape=self.shape[1:], strides=self.strides[1:])

    def down_first_axis(self, rank: int) -> "View":
        """A vector, to be broadcast along every later axis."""
        return self._replace(
            shape=self.shape + (1,) * (rank - 1), strides=self.strides + (0,) * (rank - 1)
        )


class OnCpu(NamedTuple):
    """One pass of `function(first, last, ...)` over tasks, which any threads may share."""

    function: Callable[..., None]
    tasks: int
    cost: int  # about the bytes that it reads, which decides how many threads are worth waking
    addresses: Mapping[str, int] = {}  # for its `Address` parameters
    scratch_bytes: int = 0  # at the parameter `scratch`, which a call's passes all share


class OnGpu(NamedTuple):
    """A device function. It must stride, so that a grid of any other size is right too."""

    function: Any
    blocks: int
    threads: int


class OwnLaunch(NamedTuple):
    """A device function that needs exactly this launch, so that no super kernel can run it."""

    function: Any
    blocks: int
    threads: int
    blocks_per_sm: int
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class Kernel:
    """`parameters` has the kind of each argument, from `jobs.py`. A call's operands fill those that
    are `Operand` and `Values`, in order, and its settings the rest. A function on either device
    names the ones that it wants, and `result`.
    """

    parameters: Mapping[str, Any]
    on_cpu: Callable[["Call", "Layout"], Sequence[OnCpu]]
    on_gpu: Callable[["Call", "Layout"], OnGpu]
    has_rows: bool = True  # or else all its axes may be merged into one
    is_in_step: bool = True  # it reads each place only as it writes the same one
    # Which calls a super kernel can run, as (formula, count of operands), and their GPU functions.
    walks: Sequence[tuple[Formula, int]] = ()
    walked_on_gpu: Callable[[], Sequence[Any]] = tuple
    # Outside a super kernel, this takes the place of `on_gpu` wherever it gives a launch.
    alone_on_gpu: Callable[["Call", "Layout"], OwnLaunch | None] = lambda call, layout: None
    # Gives a device function that prefetches, and runs before the earlier launches have ended.
    prefetcher: Callable[["Call"], Any] = lambda call: None


class Call(NamedTuple):
    """One launch. Every operand is walked in step with the result, a row at a time. One that is
    read in depth, such as a matrix, is described by where each walk starts.
    """

    kernel: Kernel
    result: View
    operands: tuple[View, ...]
    settings: Mapping[str, Any] = {}
    formula: Formula = formulas.copy

    def overwrites(self) -> View | None:
        """An operand that the result could destroy before it has been read, if there is one."""
        result = self.result
        place = result.offset, result.strides_as(result.shape), result.dtype.itemsize
        for view in self.operands:
            if view.buffer == result.buffer and (
                not self.kernel.is_in_step
                or (view.offset, view.strides_as(result.shape), view.dtype.itemsize) != place
            ):
                return view
        return None


def can_walk(call: Call) -> bool:
    """Whether a super kernel has its code.

    The lists are short, because on a GPU every entry lengthens one compile, and the hungriest sets
    the registers of all. The CPU keeps to the same lists, so that a graph is cut alike on both.
    """
    return (call.formula, len(call.operands)) in call.kernel.walks


class Op(NamedTuple):
    """Both functions take the op's operands and then its settings, by keyword."""

    name: str
    reference: Callable[..., np.ndarray]  # on NumPy arrays
    call: Callable[..., Call]  # on views, with the result's first


class Layout(NamedTuple):
    """A call's fewest axes, innermost first, with the strides of its result and of each operand."""

    sides: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, call: Call) -> "Layout":
        shape = call.result.shape
        strides = tuple(view.strides_as(shape) for view in (call.result, *call.operands))
        return _merged(shape, strides, call.kernel.has_rows)

    @property
    def width(self) -> int:
        return self.sides[0]

    @property
    def rows(self) -> int:
        return int(np.prod(self.sides[1:]))


@lru_cache(1024)
def _merged(shape: tuple, strides: tuple, keeps_rows: bool) -> Layout:
    axes: list[tuple] = []
    for side, *steps in reversed([*zip(shape, *strides, strict=True)]):
        is_row = keeps_rows and len(axes) == 1
        if axes and not is_row and steps == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1] = axes[-1][0] * side, *axes[-1][1:]
        elif side > 1 or (keeps_rows and not axes):
            axes.append((side, *steps))
    axes += [(1, *[0] * len(strides))] * (MOST_AXES - len(axes))
    sides, *by_view = zip(*axes, strict=True)
    return Layout(sides, tuple(by_view))
