"""The CPU kernel of every op but attention. A task is a piece of one row.

It brings each operand to dense float32, a chunk at a time, and calls the formula's loop on them.
Most operands need no bringing. So a new formula compiles only that short loop.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cpu import inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import (
    JobKernel,
    address_of,
    call_at,
    each,
    on_stack,
    prefetch_at,
    values_at,
)
from companion.hardware.octet import LANES, load_eight, spread
from companion.hardware.vector import CACHE_LINE_BYTES, fma, sum_lanes
from companion.kernels.nn.calls import (
    BF16,
    BRAIN,
    COUNT,
    DEPTH,
    DEPTH_STRIDE,
    F16,
    F32,
    FAMILY,
    GATHERED,
    HALF,
    I64,
    INDEXED,
    KIND,
    LOOP,
    MATVEC,
    MOST_OPERANDS,
    NORM,
    PRODUCTS,
    SCALARS,
    SINGLE,
    STEP,
    STRIDES,
    WIDTH,
)
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.rows import field, float_at, row_start

CHUNK = 1024  # values of each operand, which stay in the first cache
NORM_CHUNK, AHEAD = 128, 2048  # values between bursts of prefetches, and their lead in bytes
IN_PLACE = 0  # for the first operand's address, if it is the result's
ROOM, FRAME = MOST_OPERANDS * CHUNK, 3 + MOST_OPERANDS


@inlined
def piece_width(family: int, width: int) -> int:
    return width if family == NORM else 32 if family == MATVEC else 16 * CHUNK


@inlined
def _operand(k: int, frame: Any, first: Any) -> Any:
    return values_at(frame[4 + k], F32) if k else first


@inlined
def _value(k: int, operands: tuple, j: int) -> Any:
    return operands[k][j]


@cache
def loop_for(formula: Formula, arity: int) -> JobKernel:
    """A frame is three scalars, and then the addresses of the result and the operands."""

    def apply_formula(frame: Any, first: int, last: int) -> None:
        """A loop uses vectors only if it reads and writes by one pointer, or by two far apart."""
        scalars = float_at(frame, 0), float_at(frame, 1), float_at(frame, 2)
        result = values_at(frame[3], F32)
        if frame[4] == IN_PLACE:
            operands = each(arity, _operand, (frame, result))
            for j in range(first, last):
                result[j] = formula(each(arity, _value, (operands, j)), scalars)
        else:
            operands = each(arity, _operand, (frame, values_at(frame[4], F32)))
            for j in range(first, last):
                result[j] = formula(each(arity, _value, (operands, j)), scalars)

    return JobKernel(apply_formula)


@inlined
def _gather(address: int, step: int, stored: Any, count: int, room: Any) -> None:
    for j in range(count):
        room[j] = convert(values_at(address + j * step, stored)[0], F32)


@inlined
def stage(address: int, kind: int, step: int, count: int, room: Any) -> None:
    """Copy values of any type and stride into `room`, as float32."""
    if kind == SINGLE and step == 4:  # constant steps, so that these two loops vectorise
        _gather(address, 4, F32, count, room)
    elif kind == HALF and step == 2:
        halves = values_at(address, F16)
        for j in range(count):
            room[j] = convert(halves[j], F32)
    elif kind == SINGLE:
        _gather(address, step, F32, count, room)
    elif kind == HALF:
        _gather(address, step, F16, count, room)
    elif kind == BRAIN:
        _gather(address, step, BF16, count, room)
    else:
        _gather(address, step, I64, count, room)


@inlined
def unstage(room: Any, count: int, address: int, kind: int, step: int) -> None:
    if kind == HALF and step == 2:
        halves = values_at(address, F16)
        for j in range(count):
            halves[j] = convert(room[j], F16)
    elif kind == HALF:
        for j in range(count):
            values_at(address + j * step, F16)[0] = convert(room[j], F16)
    else:
        for j in range(count):
            values_at(address + j * step, F32)[0] = room[j]


@inlined
def _add_products(x: int, y: int, at: int, totals: Any) -> Any:
    return fma(load_eight(x + at, 4, F32, totals), load_eight(y + at, 4, F32, totals), totals)


@inlined
def dot(x: int, y: int, count: int) -> Any:
    """Of dense float32. Its quarters are four streams from memory, and four chains of sums."""
    a = b = c = d = spread(F32)
    whole = count - count % (4 * LANES)  # which is also the bytes of a quarter
    for at in range(0, whole, 4 * LANES):
        a = _add_products(x, y, at, a)
        b = _add_products(x, y, at + whole, b)
        c = _add_products(x, y, at + 2 * whole, c)
        d = _add_products(x, y, at + 3 * whole, d)
    total = sum_lanes((a + b) + (c + d))
    for j in range(whole, count):
        total += values_at(x, F32)[j] * values_at(y, F32)[j]
    return total


@inlined
def multiply(
    x: int, depth: int, matrix: int, step: int, stored: Any, size: int, count: int, room: Any
) -> None:
    """`count` values of x @ matrix. Four far-apart columns at once share each load of x."""
    zero, whole, gap = spread(F32), depth - depth % LANES, (count + 3) // 4
    for j0 in range(gap):
        j1, j2, j3 = (
            min(j0 + gap, count - 1),
            min(j0 + 2 * gap, count - 1),
            min(j0 + 3 * gap, count - 1),
        )
        a = b = c = d = zero
        for k in range(0, whole, LANES):
            eight, at = load_eight(x + 4 * k, 4, F32, zero), matrix + k * size
            a = fma(eight, load_eight(at + j0 * step, size, stored, zero), a)
            b = fma(eight, load_eight(at + j1 * step, size, stored, zero), b)
            c = fma(eight, load_eight(at + j2 * step, size, stored, zero), c)
            d = fma(eight, load_eight(at + j3 * step, size, stored, zero), d)
        room[j0], room[j1], room[j2], room[j3] = (
            sum_lanes(a),
            sum_lanes(b),
            sum_lanes(c),
            sum_lanes(d),
        )
    for k in range(whole, depth):
        for j in range(count):
            room[j] += values_at(x, F32)[k] * convert(values_at(matrix + j * step, stored)[k], F32)


@inlined
def bring(job: Any, starts: Any, view: int, column: int, count: int, room: int) -> int:
    """The address of a chunk of that operand as dense float32: where it is, or else in `room`."""
    kind, step, values = field(job, view, KIND), field(job, view, STEP), values_at(room, F32)
    address = starts[view] + column * step
    if view <= job[PRODUCTS] and kind == BRAIN:
        multiply(starts[job[COUNT] - 1], job[DEPTH], address, step, BF16, 2, count, values)
    elif view <= job[PRODUCTS]:
        multiply(starts[job[COUNT] - 1], job[DEPTH], address, step, F32, 4, count, values)
    elif kind == SINGLE and step == 4 and (view == 1 or starts[view] != starts[0]):
        return address  # any other in the result's memory is copied, to keep the loop's vectors
    else:
        stage(address, kind, step, count, values)
    return room


@inlined
def keep_memory_busy(job: Any, starts: Any, column: int, count: int) -> None:
    """A norm's second pass has x in cache. So it fetches the next row, any residual, and the
    lines that it is about to store to, which the processor must read before it can write."""
    next_row, last = starts[1] + field(job, 1, STRIDES), starts[job[COUNT] - 1]
    for line in range(4 * column, 4 * (column + count), CACHE_LINE_BYTES):
        prefetch_at(next_row + line)
        prefetch_at(last + line + AHEAD)
        prefetch_at(starts[0] + line + AHEAD)


def run_rows(job: Any, first: int, last: int) -> None:
    family, width, views = job[FAMILY], job[WIDTH], job[COUNT]
    piece, arity = piece_width(family, width), views - 1 - (INDEXED <= family <= MATVEC)
    pieces, kind, step = (width + piece - 1) // piece, field(job, 0, KIND), field(job, 0, STEP)
    starts, frame = on_stack(MOST_OPERANDS, I64), on_stack(FRAME, I64)
    room, is_direct = address_of(on_stack(ROOM, F32)), kind == SINGLE and step == 4
    frame[0], frame[1], frame[2] = job[SCALARS], job[SCALARS + 1], job[SCALARS + 2]
    task = first
    while task < last:
        row, part = (task, 0) if pieces == 1 else divmod(task, pieces)
        taken = min(pieces - part, last - task)  # together: long runs of reads are a third faster
        task += taken
        for view in range(views):
            starts[view] = row_start(view, job, row)
        if INDEXED <= family <= GATHERED:
            place = values_at(starts[views - 1], I64)[0]
            if not 0 <= place < job[DEPTH]:
                continue
            starts[0 if family == INDEXED else 1] += place * job[DEPTH_STRIDE]
        if family == NORM:
            mean = dot(starts[1], starts[1], width) / np.float32(width) + float_at(job, SCALARS)
            frame[0] = np.float32(np.float32(1) / np.sqrt(mean)).view(np.int32)
        stop, chunk = min(width, (part + taken) * piece), NORM_CHUNK if family == NORM else CHUNK
        for column in range(part * piece, stop, chunk):
            count, target = min(chunk, stop - column), starts[0] + column * step
            if family == NORM:
                keep_memory_busy(job, starts, column, count)
            frame[3] = target if is_direct else room
            for view in range(1, arity + 1):
                frame[3 + view] = bring(job, starts, view, column, count, room + 4 * CHUNK * view)
            if frame[4] == frame[3]:
                frame[4] = IN_PLACE
            call_at(job[LOOP], address_of(frame), 0, count)
            if not is_direct:
                unstage(values_at(room, F32), count, target, kind, step)
