"""table[rows], as float32. It costs only the bytes of those rows, and decodes only those."""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.jobs import values_at
from companion.kernels.formats import FORMATS, is_quantised
from companion.kernels.formats.cpu import decoder_for
from companion.kernels.formats.description import BLOCK_SIZE
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import widen
from companion.kernels.nn.jobs import Operand, row_start
from companion.kernels.nn.launches import with_threads


def reference(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return table[rows]


def on_cpu(
    first: int, last: int, result: Operand, table: Operand, rows: Operand, row_bytes: int
) -> None:
    """A task is a row. The program has checked `rows`."""
    for row in range(first, last):
        source = row_start(table, row) + values_at(row_start(rows, row), np.int64)[0] * row_bytes
        widen(table, source, result.width, values_at(row_start(result, row), np.float32))


@cache
def quantised_on_cpu(dtype: np.dtype) -> Any:
    decode_block, block_bytes = decoder_for(FORMATS[dtype]), dtype.itemsize

    def decode_rows(
        first: int, last: int, result: Operand, table: Operand, rows: Operand, row_bytes: int
    ) -> None:
        for row in range(first, last):
            source = table.address + values_at(row_start(rows, row), np.int64)[0] * row_bytes
            target = row_start(result, row)
            for block in range(result.width // BLOCK_SIZE):
                decode_block(source + block * block_bytes, target + 4 * BLOCK_SIZE * block)

    return decode_rows


@cache
def on_gpu(quantised_type: np.dtype | None) -> Any:
    from companion.hardware import ptx
    from companion.hardware.cuda import cuda, device_function
    from companion.kernels.formats.gpu import value_reader
    from companion.kernels.nn.gpu_formula import read, row_and_column, write

    read_value = read if quantised_type is None else value_reader(FORMATS[quantised_type])

    @device_function
    def get_rows(
        result: Operand, table: Operand, rows: Operand, row_count: int, row_bytes: int
    ) -> None:
        """A thread takes a value. A row that the table lacks is skipped."""
        at = np.int64(cuda.grid(1))
        while at < result.rows * result.width:
            row, column = row_and_column(at, result)
            place = ptx.values_at(row_start(rows, row), np.int64)[0]
            if 0 <= place < row_count:
                value = read_value(table, row_start(table, row) + place * row_bytes, column)
                write(result, row_start(result, row), column, value)
            at += cuda.gridsize(1)

    return get_rows


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    dtype = call.operands[0].dtype
    function = quantised_on_cpu(dtype) if is_quantised(dtype) else on_cpu
    return [OnCpu(function, layout.rows, 4 * layout.rows * layout.width)]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    dtype = call.operands[0].dtype
    return with_threads(on_gpu(dtype if is_quantised(dtype) else None), layout.rows * layout.width)


KERNEL = Kernel(
    {"table": Operand, "rows": Operand, "row_count": int, "row_bytes": int},
    _cpu_passes,
    _gpu_launch,
    is_in_step=False,
    walks=[(formulas.copy, 2)],
    walked_on_gpu=lambda: [on_gpu(None)],
)


def call(result: View, table: View, rows: View) -> Call:
    """The result is dense."""
    operands = table.first_row(), rows.down_first_axis(len(result.shape))
    return Call(
        KERNEL, result, operands, {"row_count": table.shape[0], "row_bytes": table.strides[0]}
    )


OPS = [Op("get_rows", reference, call)]
