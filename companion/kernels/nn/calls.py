"""The one form of every op: a `Call`, which is encoded as a job of 64-bit integers.

A kernel finds all that it needs in its job, so jobs can stand in a table. Every operand is walked
in step with the result, a row at a time. One that is read in depth, such as a matrix, is described
by where each walk starts.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.kernels.nn.formulas import Formula

MOST_AXES, MOST_OPERANDS = 7, 18  # a rotation splits one axis; a convolution has 16 operands
MOST_HEAD_SIZE = 256
ELEMENTWISE, NORM, INDEXED, GATHERED, MATVEC, ATTENTION, GEMM = range(7)  # families of kernel

# The fields of a job. Then come the result and each operand, as ADDRESS, KIND, STEP and STRIDES.
# LOOP names the code to run: on the CPU by its address, and in a GPU's super kernel by its number.
LOOP, FAMILY, COUNT, PRODUCTS, TILING, ROWS, WIDTH, DEPTH, DEPTH_STRIDE, SCALARS = range(10)
SIDES = SCALARS + 3  # of the outer axes, innermost first
OUTER_AXES = MOST_AXES - 1
VIEWS, VIEW_FIELDS = SIDES + OUTER_AXES, 3 + OUTER_AXES
ADDRESS, KIND, STEP, STRIDES = range(4)

SINGLE, HALF, BRAIN, INDEX = range(4)
KINDS = {np.dtype(np.float32): SINGLE, FLOAT16: HALF, BFLOAT16: BRAIN, np.dtype(np.int64): INDEX}
# Numbers that carry a type into compiled code. The 16-bit floats are their bits.
F32, F16, BF16, I64 = np.float32(0), np.int16(0), np.uint16(0), np.int64(0)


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


class Call(NamedTuple):
    """One launch. `depth` and `depth_stride` describe what its family reads or writes in depth.

    | Family | Operands | Depth |
    | ELEMENTWISE | the formula's | |
    | NORM | the formula's; the first has dense float32 rows, and scalars[0] is epsilon | |
    | INDEXED | the formula's, then which row of the result's buffer to write | those rows |
    | GATHERED | the formula's, then which row of the first one's buffer to read | those rows |
    | MATVEC | the formula's, of which `products` are matrices; then the dense vector | its length |
    | ATTENTION | queries, keys, values, each query's position or length | the keys |
    | GEMM | two matrices, for `gemm`, which has no job | |
    """

    family: int
    formula: Formula
    result: View
    operands: tuple[View, ...]
    scalars: tuple[float, float, float] = (0, 0, 0)
    products: int = 0
    depth: int = 0
    depth_stride: int = 0
    tiling: int | None = 0  # attention's: a count of parts, ON_DEVICE, or None for the host to find

    @property
    def arity(self) -> int:
        """How many values the formula takes."""
        return len(self.operands) - (self.family in (INDEXED, GATHERED, MATVEC))

    def overwrites(self) -> View | None:
        """An operand that the result could destroy before it has been read, if there is one."""
        result = self.result
        place = result.offset, result.strides_as(result.shape), result.dtype.itemsize
        for view in self.operands:
            if view.buffer == result.buffer and (
                self.family in (INDEXED, GATHERED)
                or (view.offset, view.strides_as(result.shape), view.dtype.itemsize) != place
            ):
                return view
        return None


@lru_cache(1024)
def _merged_axes(shape: tuple, strides: tuple, keeps_rows: bool) -> tuple[tuple, ...]:
    """The fewest axes for all of those views, innermost first: each is a side and their strides."""
    axes: list[tuple] = []
    for side, *steps in reversed([*zip(shape, *strides, strict=True)]):
        is_row = keeps_rows and len(axes) == 1
        if axes and not is_row and steps == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1] = axes[-1][0] * side, *axes[-1][1:]
        elif side > 1 or (keeps_rows and not axes):
            axes.append((side, *steps))
    return (*axes, *[(1, *[0] * len(strides))] * (MOST_AXES - len(axes)))


def encode(call: Call) -> list[int]:
    """Each address is relative to its buffer."""
    views, shape = (call.result, *call.operands), call.result.shape
    strides = tuple(view.strides_as(shape) for view in views)
    sides, *steps = zip(*_merged_axes(shape, strides, call.family != ELEMENTWISE), strict=True)
    with np.errstate(over="ignore"):
        scalars = np.array(call.scalars, np.float32).view(np.int32).tolist()
    job = [0, call.family, len(views), call.products, call.tiling or 0]
    job += math.prod(sides[1:]), sides[0], call.depth, call.depth_stride, *scalars, *sides[1:]
    for view, (step, *outer) in zip(views, steps, strict=True):
        job += view.offset, KINDS[view.dtype], step if sides[0] > 1 else view.dtype.itemsize, *outer
    return job
