"""Applying a formula on the GPU, for any op.

`in_fours` is for evenly spaced float32 rows that 16-byte accesses divide. It is a constant, because
the general case takes twice the registers.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import device_function
from companion.hardware.ptx import convert, each, load4, store4, stream4, values_at
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.jobs import (
    BFLOAT16_BITS,
    FLOAT16_BITS,
    IS_FLOAT16,
    IS_FLOAT32,
    OUTER_AXES,
    Operand,
    Values,
    nth,
    row_start,
)


@device_function
def read(x: Operand, start: int, column: int) -> Any:
    """As float32. `start` is the address of a row."""
    address = start + column * x.step
    if x.kind == IS_FLOAT32:
        return values_at(address, np.float32)[0]
    if x.kind == IS_FLOAT16:
        return convert(values_at(address, FLOAT16_BITS)[0], np.float32)
    return convert(values_at(address, BFLOAT16_BITS)[0], np.float32)


@device_function
def write(result: Operand, start: int, column: int, value: Any) -> None:
    address = start + column * result.step
    if result.kind == IS_FLOAT32:
        values_at(address, np.float32)[0] = value
    elif result.kind == IS_FLOAT16:
        values_at(address, FLOAT16_BITS)[0] = convert(np.float32(value), FLOAT16_BITS)
    else:
        values_at(address, BFLOAT16_BITS)[0] = convert(np.float32(value), BFLOAT16_BITS)


@device_function
def row_and_column(at: int, result: Operand) -> tuple[Any, Any]:
    row = np.int64(np.uint64(at) // np.uint64(result.width)) if result.rows > 1 else 0
    return row, at - row * result.width


@device_function
def value_at(k: int, values: Values, row: int, column: int) -> Any:
    return read(nth(values, k), row_start(nth(values, k), row), column)


@device_function
def _four(k: int, values: Values, row: int, column: int, kept: int) -> tuple:
    address = values_at(row_start(nth(values, k), row, 1), np.float32)
    return load4(address, column) if kept >> k & 1 else stream4(address, column)


@device_function
def _lane(k: int, fours: tuple, lane: int) -> Any:
    return fours[k][lane]


@cache
def applier(formula: Formula, arity: int, in_fours: bool, kept: int = -1) -> Any:
    """`kept` has a bit for each value that is worth keeping in the caches."""

    @device_function
    def apply_to_one(
        result: Operand, values: Values, scalars: tuple, row: int, column: int
    ) -> None:
        value = formula(each(arity, value_at, (values, row, column)), scalars)
        write(result, row_start(result, row, OUTER_AXES), column, value)

    @device_function
    def apply_to_four(
        result: Operand, values: Values, scalars: tuple, row: int, column: int
    ) -> None:
        # Every load is issued before any is needed.
        fours = each(arity, _four, (values, row, column, kept))
        results = (
            np.float32(formula(each(arity, _lane, (fours, 0)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 1)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 2)), scalars)),
            np.float32(formula(each(arity, _lane, (fours, 3)), scalars)),
        )
        store4(values_at(row_start(result, row, 1), np.float32), column, results)

    return apply_to_four if in_fours else apply_to_one
