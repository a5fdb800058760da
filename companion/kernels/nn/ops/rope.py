"""Rotate pairs of each head's values, by angles that grow with the token's position.

The sines cost more than the memory does. A frequency comes as two float32 pieces, and an angle is
float64, or its error would grow with the position. Fused with `set_rows`, a token's result goes
straight to the row of the cache that `rows` names.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.jobs import on_stack, values_at
from companion.hardware.portable import portable
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import narrow, widen
from companion.kernels.nn.formulas import sine_of_turns
from companion.kernels.nn.jobs import Operand, row_start
from companion.kernels.nn.launches import with_threads

PAIRS_AT_ONCE = 128
AXES = 2  # token and head


def reference(
    x: np.ndarray, positions: np.ndarray, frequencies: np.ndarray, remainders: np.ndarray, mode: str
) -> np.ndarray:
    pairs = x.shape[-1] // 2
    one, other = (np.s_[:pairs], np.s_[pairs:]) if mode == "neox" else (np.s_[::2], np.s_[1::2])
    angles = positions[:, None, None] * (frequencies + remainders)
    result = np.empty_like(x)
    result[..., one] = x[..., one] * np.cos(angles) - x[..., other] * np.sin(angles)
    result[..., other] = x[..., other] * np.cos(angles) + x[..., one] * np.sin(angles)
    return result


@portable
def cosine_and_sine(position: int, frequency: Any, remainder: Any) -> tuple:
    turns = np.float64(position) * (np.float64(frequency) + np.float64(remainder)) * (1 / math.tau)
    return sine_of_turns(turns + 0.25), sine_of_turns(turns)


@inlined
def _index(x: Operand, row: int) -> int:
    return values_at(row_start(x, row, AXES), np.int64)[0]


def on_cpu(
    first: int, last: int, result: Operand, x: Operand, positions: Operand, frequencies: Operand,
    remainders: Operand, rows: Operand, row_bytes: int, x_gap: int, result_gap: int,
) -> None:  # fmt: skip
    """A task is one head of one token. The heads of a token share their sines."""
    cosines, sines = on_stack(PAIRS_AT_ONCE, np.float32), on_stack(PAIRS_AT_ONCE, np.float32)
    ones, others = on_stack(PAIRS_AT_ONCE, np.float32), on_stack(PAIRS_AT_ONCE, np.float32)
    for pair in range(0, result.width, PAIRS_AT_ONCE):
        count = min(PAIRS_AT_ONCE, result.width - pair)
        rates = values_at(frequencies.address + 4 * pair, np.float32)
        small = values_at(remainders.address + 4 * pair, np.float32)
        position = 0
        for row in range(first, last):
            previous, position = position, _index(positions, row)
            if row == first or position != previous:
                for j in range(count):
                    cosines[j], sines[j] = cosine_and_sine(position, rates[j], small[j])
            source = row_start(x, row, AXES) + pair * x.step
            widen(x, source, count, ones)
            widen(x, source + x_gap, count, others)
            for j in range(count):
                one, other = ones[j], others[j]
                ones[j] = one * cosines[j] - other * sines[j]
                others[j] = other * cosines[j] + one * sines[j]
            target = row_start(result, row, AXES) + _index(rows, row) * row_bytes
            target += pair * result.step
            narrow(ones, count, result, target)
            narrow(others, count, result, target + result_gap)


@cache
def on_gpu() -> Any:
    from companion.hardware import ptx
    from companion.hardware.cuda import cuda, device_function
    from companion.kernels.nn.gpu_formula import read, row_and_column, write

    @device_function
    def rotate_pairs(
        result: Operand, x: Operand, positions: Operand, frequencies: Operand, remainders: Operand,
        rows: Operand, row_count: int, row_bytes: int, x_gap: int, result_gap: int,
    ) -> None:  # fmt: skip
        """A thread takes a pair."""
        at = np.int64(cuda.grid(1))
        while at < result.rows * result.width:
            row, pair = row_and_column(at, result)
            cosine, sine = cosine_and_sine(
                ptx.values_at(row_start(positions, row, AXES), np.int64)[0],
                ptx.values_at(frequencies.address, np.float32)[pair],
                ptx.values_at(remainders.address, np.float32)[pair],
            )
            source, place = (
                row_start(x, row, AXES),
                ptx.values_at(row_start(rows, row, AXES), np.int64)[0],
            )
            one, other = read(x, source, pair), read(x, source + x_gap, pair)
            if row_count == 0 or 0 <= place < row_count:
                target = row_start(result, row, AXES) + place * row_bytes
                write(result, target, pair, one * cosine - other * sine)
                write(result, target + result_gap, pair, other * cosine + one * sine)
            at += cuda.gridsize(1)

    return rotate_pairs


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    return [OnCpu(on_cpu, layout.rows, 16 * layout.rows * layout.width)]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    return with_threads(on_gpu(), layout.rows * layout.width)


KERNEL = Kernel(
    {
        **dict.fromkeys(["x", "positions", "frequencies", "remainders", "rows"], Operand),
        "row_count": int,  # of the cache; this and the next are 0 if there is none
        "row_bytes": int,
        "x_gap": int,  # the bytes from a pair's first value to its second
        "result_gap": int,
    },
    _cpu_passes,
    _gpu_launch,
    is_in_step=False,
    walks=[(formulas.copy, 5)],
    walked_on_gpu=lambda: [on_gpu()],
)


def call(
    result: View, x: View, positions: View, frequencies: View, remainders: View, *, mode: str,
    rows: View | None = None, row_count: int = 0,
) -> Call:  # fmt: skip
    """On [token, head, pair]. With `rows`, the result's first axis is the cache's."""

    def firsts(view: View) -> tuple[View, int]:
        (*outer, size), (*strides, step) = view.shape, view.strides
        step, gap = (step, size // 2 * step) if mode == "neox" else (2 * step, step)
        return view._replace(shape=(*outer, size // 2), strides=(*strides, step)), gap

    (x, x_gap), (result, result_gap), row_bytes = firsts(x), firsts(result), 0
    if rows:
        row_bytes, result = result.strides[0], result._replace(strides=(0, *result.strides[1:]))
    indices = [each.down_first_axis(3) for each in (positions, rows or positions)]
    settings = {"row_count": row_count, "row_bytes": row_bytes}
    settings |= {"x_gap": x_gap, "result_gap": result_gap}
    return Call(KERNEL, result, (x, indices[0], frequencies, remainders, indices[1]), settings)


OPS = [Op("rope", reference, call)]
