"""Applying a formula on the CPU, for any op.

`apply` brings each operand to dense float32, a chunk at a time, and calls the formula's loop on
them by its address. Most need no bringing. So a new formula compiles only that short loop.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import JobKernel, call_at, each, values_at
from companion.kernels.nn.calls import MOST_VALUES
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.jobs import (
    BFLOAT16_BITS,
    FLOAT16_BITS,
    IS_BFLOAT16,
    IS_FLOAT16,
    IS_FLOAT32,
    Operand,
    Values,
    nth,
    row_start,
)

CHUNK = 1024  # values of each operand, which stay in the first cache
# A kernel's room is a chunk for the loop's job, one for the result, and one for each value.
ROOM = (2 + MOST_VALUES) * CHUNK
RESULT, VALUES = 2, 3  # where the loop's job has addresses. It starts with three float32 scalars
IN_PLACE = 0  # for the first value's address, if it is the result's


@inlined
def _operand(k: int, job: Any, first: Any) -> Any:
    return values_at(job[VALUES + k], np.float32) if k else first


@inlined
def _value(k: int, operands: tuple, j: int) -> Any:
    return operands[k][j]


@inlined
def _scalar(k: int, job: Any) -> Any:
    return np.int32(job[k // 2] >> 32 * (k % 2)).view(np.float32)


@cache
def loop_for(formula: Formula, arity: int) -> JobKernel:
    def apply_formula(job: Any, first: int, last: int) -> None:
        """A loop uses vectors only if it reads and writes by one pointer, or by two far apart."""
        scalars, result = each(3, _scalar, (job,)), values_at(job[RESULT], np.float32)
        if job[VALUES] == IN_PLACE:
            operands = each(arity, _operand, (job, result))
            for j in range(first, last):
                result[j] = formula(each(arity, _value, (operands, j)), scalars)
        else:
            operands = each(arity, _operand, (job, values_at(job[VALUES], np.float32)))
            for j in range(first, last):
                result[j] = formula(each(arity, _value, (operands, j)), scalars)

    return JobKernel(apply_formula)


@inlined
def _gather(address: int, step: int, stored: Any, count: int, chunk: Any) -> None:
    for j in range(count):
        chunk[j] = convert(values_at(address + j * step, stored)[0], np.float32)


@inlined
def _scatter(chunk: Any, count: int, address: int, step: int, stored: Any) -> None:
    for j in range(count):
        values_at(address + j * step, stored)[0] = convert(chunk[j], stored)


@inlined
def widen(x: Operand, address: int, count: int, chunk: Any) -> None:
    """Copy values of x's type and step into `chunk`, as float32."""
    if x.kind == IS_FLOAT32 and x.step == 4:  # constant steps, so that these two loops vectorise
        _gather(address, 4, np.float32, count, chunk)
    elif x.kind == IS_FLOAT16 and x.step == 2:
        halves = values_at(address, FLOAT16_BITS)
        for j in range(count):
            chunk[j] = convert(halves[j], np.float32)
    elif x.kind == IS_FLOAT32:
        _gather(address, x.step, np.float32, count, chunk)
    elif x.kind == IS_FLOAT16:
        _gather(address, x.step, FLOAT16_BITS, count, chunk)
    else:
        _gather(address, x.step, BFLOAT16_BITS, count, chunk)


@inlined
def narrow(chunk: Any, count: int, result: Operand, address: int) -> None:
    """Store float32 values in the result's type and step."""
    if result.kind == IS_FLOAT16 and result.step == 2:
        halves = values_at(address, FLOAT16_BITS)
        for j in range(count):
            halves[j] = convert(chunk[j], FLOAT16_BITS)
    elif result.kind == IS_FLOAT16:
        _scatter(chunk, count, address, result.step, FLOAT16_BITS)
    elif result.kind == IS_BFLOAT16 and result.step == 2:
        _scatter(chunk, count, address, 2, BFLOAT16_BITS)
    elif result.kind == IS_BFLOAT16:
        _scatter(chunk, count, address, result.step, BFLOAT16_BITS)
    else:
        _scatter(chunk, count, address, result.step, np.float32)


@inlined
def chunk_of(room: int, k: int) -> int:
    """The address of the chunk for the formula's value `k`."""
    return room + 4 * CHUNK * (2 + k)


@inlined
def apply(
    formula: int, scalars: tuple, values: Values, row: int, column: int, count: int,
    result: Operand, result_row: int, room: int, ready: int,
) -> None:  # fmt: skip
    """To `count` places of a row, from `column` on. `result_row` is the address of that row.

    The first `ready` values are not read: the kernel has already put them in their chunks.
    """
    job, target = values_at(room, np.int64), result_row + column * result.step
    for k in range(3):
        values_at(room, np.float32)[k] = scalars[k]
    is_direct = result.kind == IS_FLOAT32 and result.step == 4
    job[RESULT] = target if is_direct else chunk_of(room, -1)
    for k in range(values.length):
        job[VALUES + k] = chunk_of(room, k)
        if k >= ready:
            x = nth(values, k)
            address = row_start(x, row) + column * x.step
            # A later value in the result's own memory is copied, to keep the loop's vectors.
            if x.kind == IS_FLOAT32 and x.step == 4 and (k == 0 or address != target):
                job[VALUES + k] = address
            else:
                widen(x, address, count, values_at(chunk_of(room, k), np.float32))
    if job[VALUES] == job[RESULT]:
        job[VALUES] = IN_PLACE
    call_at(formula, room, 0, count)
    if not is_direct:
        narrow(values_at(job[RESULT], np.float32), count, result, target)
