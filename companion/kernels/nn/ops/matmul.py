"""x times a matrix of weights, in any format.

For one token each weight is used once, so the cost is the matrix's bytes. Fused, the formula takes
one or two such products, and then any biases. Several tokens go to `gemm` instead.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.jobs import address_of, call_at, on_stack
from companion.hardware.limits import MOST_BLOCKS, WARP
from companion.kernels.formats import FORMATS, bytes_of, is_quantised
from companion.kernels.formats import cpu as products
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import CHUNK, ROOM, apply, chunk_of, loop_for
from companion.kernels.nn.formulas import ZERO, Formula
from companion.kernels.nn.jobs import Address, Operand, Values, nth
from companion.kernels.nn.launches import with_threads

COLUMNS_A_TASK = 4
PRODUCT_JOB = products.JOB_LENGTH
PREFETCHED_COLUMNS, PREFETCHED_BYTES = 2048, 1024  # more would delay the ops that still run
MOST_QUANTISED_BLOCKS = 256  # each rounds all of x, so it should take many columns


def reference(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights


def on_cpu(
    first: int, last: int, result: Operand, x: Operand, depth: int, matrices: int, product: int,
    formula: int, values: Values,
) -> None:  # fmt: skip
    """The first values are `matrices`, whose columns are dense and lie `step` bytes apart."""
    room, job = address_of(on_stack(ROOM, np.float32)), on_stack(PRODUCT_JOB, np.int64)
    job[products.X], job[products.DEPTH] = x.address, depth
    stop = min(last * COLUMNS_A_TASK, result.width)
    for column in range(first * COLUMNS_A_TASK, stop, CHUNK):
        count = min(CHUNK, stop - column)
        for k in range(matrices):
            matrix = nth(values, k)
            job[products.MATRIX] = matrix.address + column * matrix.step
            job[products.ROW_BYTES], job[products.RESULTS] = matrix.step, chunk_of(room, k)
            call_at(product, address_of(job), 0, count)
        scalars = ZERO, ZERO, ZERO
        apply(formula, scalars, values, 0, column, count, result, result.address, room, matrices)


@cache
def on_gpu(formula: Formula, arity: int, matrices: int, dtype: np.dtype, in_fours: bool) -> Any:
    from companion.hardware.cuda import cuda, device_function
    from companion.hardware.ptx import each
    from companion.kernels.formats.gpu import product_for
    from companion.kernels.nn.gpu_formula import read, write

    begin, dot = product_for(FORMATS[dtype], in_fours)

    @device_function
    def value(k: int, x: int, depth: int, values: Values, column: int) -> Any:
        operand = nth(values, k)
        if k >= matrices:
            return read(operand, operand.address, column)
        return dot(x, 4, depth, operand.address + column * operand.step)

    @device_function
    def multiply_columns(result: Operand, x: Operand, depth: int, values: Values) -> None:
        """A warp takes a column, so its loads are coalesced. A spare warp repeats the last one."""
        warps = cuda.blockDim.x // WARP
        first = np.int64(cuda.blockIdx.x) * warps
        if first < result.width:
            begin(x.address, 4, depth)
        while first < result.width:
            column = first + cuda.threadIdx.x // WARP
            found = each(arity, value, (x.address, depth, values, min(column, result.width - 1)))
            if cuda.threadIdx.x % WARP == 0 and column < result.width:
                write(result, result.address, column, formula(found, (ZERO, ZERO, ZERO)))
            first += cuda.gridDim.x * warps

    return multiply_columns


@cache
def prefetcher(matrices: int) -> Any:
    from companion.hardware.cuda import cuda, device_function
    from companion.hardware.overlap import prefetch

    @device_function
    def prefetch_columns(result: Operand, ahead: int, values: Values) -> None:
        """The start of each warp's first column, while memory would otherwise be idle."""
        column = np.int64(cuda.grid(1)) // WARP
        if column < min(result.width, PREFETCHED_COLUMNS) and cuda.threadIdx.x % WARP == 0:
            for k in range(matrices):
                prefetch(nth(values, k).address + column * nth(values, k).step, ahead)

    return prefetch_columns


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    depth, dtype = call.settings["depth"], call.operands[1].dtype
    addresses = {
        "product": products.product_for(FORMATS[dtype], depth).address,
        "formula": loop_for(call.formula, len(call.operands) - 1).address,
    }
    cost = bytes_of(call.settings["matrices"] * depth * layout.width, dtype)
    return [OnCpu(on_cpu, -(-layout.width // COLUMNS_A_TASK), cost, addresses)]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    (x, *values), count = call.operands, call.settings["matrices"]
    offsets = [x.offset, *(n for each in values[:count] for n in (each.offset, *each.strides))]
    dtype, most_blocks = values[0].dtype, MOST_BLOCKS[0]
    in_fours = not any(n % 16 for n in (bytes_of(call.settings["depth"], dtype), *offsets))
    if is_quantised(dtype):
        in_fours, most_blocks = False, MOST_QUANTISED_BLOCKS
    function = on_gpu(call.formula, len(values), count, dtype, in_fours)
    return with_threads(function, layout.width * WARP, most_blocks)


_FUSIONS = [(formulas.copy, 1, 1), (formulas.add, 2, 1), (formulas.swiglu, 2, 2)]
KERNEL = Kernel(
    {
        "x": Operand,
        "depth": int,
        "matrices": int,
        "ahead": int,  # the bytes of a column that a GPU prefetches
        "product": Address,
        "formula": Address,
        "values": Values,
    },
    _cpu_passes,
    _gpu_launch,
    walks=[(formula, 1 + arity) for formula, arity, _ in _FUSIONS],
    walked_on_gpu=lambda: [
        on_gpu(*each, dtype, in_fours)
        for each in _FUSIONS
        for dtype in FORMATS
        for in_fours in (False, True)
        if not is_quantised(dtype)
    ],
    prefetcher=lambda call: prefetcher(call.settings["matrices"]),
)


def _no_job(call: Call, layout: Layout) -> Any:
    raise ValueError("a product of several tokens has no job; `gemm` runs it")


GEMM = Kernel({}, _no_job, _no_job)


def has_dense_columns(matrix: View) -> bool:
    is_dense = matrix.shape[0] < 2 or matrix.strides[0] == matrix.dtype.itemsize
    return is_dense or is_quantised(matrix.dtype)


def fused(
    formula: Formula, result: View, x: View, matrices: Sequence[View], others: Sequence[View] = ()
) -> Call:
    """For one token. The matrices are alike, and have dense columns."""
    operands = x._replace(shape=(), strides=()), *(each.first_row() for each in matrices), *others
    ahead = min(bytes_of(x.shape[-1], matrices[0].dtype), PREFETCHED_BYTES)
    settings = {"depth": x.shape[-1], "matrices": len(matrices), "ahead": ahead}
    return Call(KERNEL, result, operands, settings, formula)


def call(result: View, x: View, weights: View) -> Call:
    if math.prod(result.shape[:-1]) == 1 and has_dense_columns(weights):
        return fused(formulas.copy, result, x, [weights])
    return Call(GEMM, result, (x, weights))


OPS = [Op("matmul", reference, call)]
