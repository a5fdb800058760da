"""cache[rows] = values. It costs only the bytes of those rows."""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.jobs import on_stack, values_at
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import CHUNK, narrow, widen
from companion.kernels.nn.jobs import Operand, row_start
from companion.kernels.nn.launches import with_threads


def reference(values: np.ndarray, rows: np.ndarray, cache: np.ndarray) -> np.ndarray:
    cache[rows] = values
    return cache


def on_cpu(
    first: int, last: int, result: Operand, values: Operand, rows: Operand, row_bytes: int
) -> None:
    """A task is one chunk of a row. The program has checked `rows`."""
    room, chunks = on_stack(CHUNK, np.float32), -(-result.width // CHUNK)
    for task in range(first, last):
        row, column = task // chunks, task % chunks * CHUNK
        count, place = (
            min(CHUNK, result.width - column),
            values_at(row_start(rows, row), np.int64)[0],
        )
        widen(values, row_start(values, row) + column * values.step, count, room)
        narrow(
            room, count, result, row_start(result, row) + place * row_bytes + column * result.step
        )


@cache
def on_gpu() -> Any:
    from companion.hardware import ptx
    from companion.hardware.cuda import cuda, device_function
    from companion.kernels.nn.gpu_formula import read, row_and_column, write

    @device_function
    def set_rows(
        result: Operand, values: Operand, rows: Operand, row_count: int, row_bytes: int
    ) -> None:
        """A thread takes a value. A row that the cache lacks is skipped."""
        at = np.int64(cuda.grid(1))
        while at < result.rows * result.width:
            row, column = row_and_column(at, result)
            place = ptx.values_at(row_start(rows, row), np.int64)[0]
            if 0 <= place < row_count:
                value = read(values, row_start(values, row), column)
                write(result, row_start(result, row) + place * row_bytes, column, value)
            at += cuda.gridsize(1)

    return set_rows


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    return [OnCpu(on_cpu, layout.rows * -(-layout.width // CHUNK), 4 * layout.rows * layout.width)]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    return with_threads(on_gpu(), layout.rows * layout.width)


KERNEL = Kernel(
    {"values": Operand, "rows": Operand, "row_count": int, "row_bytes": int},
    _cpu_passes,
    _gpu_launch,
    is_in_step=False,
    walks=[(formulas.copy, 2)],
    walked_on_gpu=lambda: [on_gpu()],
)


def call(result: View, values: View, rows: View, cache: View) -> Call:
    """Every token's result starts in row 0, and the kernel moves it down."""
    row_zero = result._replace(shape=values.shape, strides=(0, *result.strides[1:]))
    settings = {"row_count": result.shape[0], "row_bytes": result.strides[0]}
    return Call(KERNEL, row_zero, (values, rows.down_first_axis(len(values.shape))), settings)


OPS = [Op("set_rows", reference, call)]
