"""The CPU's reductions: along rows, or across them. Which is faster depends on the strides.

A task is a panel: some outputs that lie along one kept axis. The values of an output are found from
a table of offsets, at each of which starts a run of values. `stored` and `identity` carry types.

Long rows and outer axes run at the bandwidth ceiling. So can a library's, which leaves no gain.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware import octet
from companion.hardware.cpu import inlined
from companion.hardware.floats import convert
from companion.hardware.jobs import JobKernel, on_stack, prefetch_at, values_at
from companion.hardware.octet import LANES, first_lane, keep_last, load_eight, rotate, spread
from companion.hardware.vector import CACHE_LINE_BYTES
from companion.kernels import combining
from companion.kernels.combining import AMAX, AMIN, PROD

PANEL = 4096  # outputs, whose totals stay in the first cache
# Rounding error grows with the steps that one total takes. Past these, a fresh total is started.
MOST_OFFSETS, BATCH = 256, 128 * LANES

TURN_ROWS = 64  # short rows that are reduced between two rounds of prefetches
AHEAD, SHORT_RUN = 2048, 512  # bytes

JOB = np.dtype(
    [
        *((name, np.intp) for name in ("x", "out", "divisor")),
        *((name, np.intp) for name in ("outputs", "stride", "out_stride", "panel")),
        *((name, np.intp) for name in ("run", "run_stride", "offset_count", "outer_rank")),
        ("offsets", np.intp, MOST_OFFSETS),
        ("outer", np.intp, (64, 3)),  # the other kept axes, innermost first
    ]
)


@inlined
def combine_lanes(op: int, totals: Any, values: Any) -> Any:
    if op == AMAX:
        return octet.maximum(totals, values)
    if op == AMIN:
        return octet.minimum(totals, values)
    return totals * values if op == PROD else totals + values


@inlined
def combine(op: int, total: Any, value: Any) -> Any:
    return convert(combine_lanes(op, total, convert(value, total)), total)


@inlined
def fold_lanes(op: int, totals: Any) -> Any:
    """Eight lanes become one in three rounds, as a warp's 32 do in five."""
    totals = combine_lanes(op, totals, rotate(totals, 4))
    totals = combine_lanes(op, totals, rotate(totals, 2))
    return first_lane(combine_lanes(op, totals, rotate(totals, 1)))


@inlined
def find_panel(job: Any, task: int) -> tuple[int, int, int]:
    """The addresses of a task's first value and first output, and its number of outputs."""
    task, panel = divmod(task, (job.outputs + job.panel - 1) // job.panel)
    first = panel * job.panel
    x, out = job.x + first * job.stride, job.out + first * job.out_stride
    for axis in range(job.outer_rank):
        task, place = divmod(task, job.outer[axis, 0])
        x, out = x + place * job.outer[axis, 1], out + place * job.outer[axis, 2]
    return x, out, min(job.panel, job.outputs - first)


@inlined
def store_panel(job: Any, totals: Any, count: int, out: int, result: Any, itemsize: int) -> None:
    if job.divisor != 1:
        divisor = convert(job.divisor, totals)
        for j in range(count):
            totals[j] = totals[j] / divisor
    if job.out_stride == itemsize:
        results = values_at(out, result)
        for j in range(count):
            results[j] = convert(totals[j], result)
    else:
        for j in range(count):
            values_at(out + j * job.out_stride, result)[0] = convert(totals[j], result)


@inlined
def load_four_rows(rows: tuple, offset: int, stride: int, stored: Any, like: Any) -> tuple:
    """The processor's own look-ahead falls short when it has lanes to fold or NaNs to test for."""
    for row in rows:
        prefetch_at(row + offset + AHEAD)
    return (
        load_eight(rows[0] + offset, stride, stored, like),
        load_eight(rows[1] + offset, stride, stored, like),
        load_eight(rows[2] + offset, stride, stored, like),
        load_eight(rows[3] + offset, stride, stored, like),
    )


@inlined
def combine_four(op: int, totals: tuple, values: tuple) -> tuple:
    return (
        combine_lanes(op, totals[0], values[0]),
        combine_lanes(op, totals[1], values[1]),
        combine_lanes(op, totals[2], values[2]),
        combine_lanes(op, totals[3], values[3]),
    )


@inlined
def reduce_span(
    op: int, none: Any, rows: tuple, at: int, count: int, stride: int, stored: Any
) -> tuple:
    """Four far-apart rows at once: four streams from memory, and four chains of arithmetic."""
    totals, end = (none, none, none, none), at + count * stride
    while count > LANES:
        totals = combine_four(op, totals, load_four_rows(rows, at, stride, stored, none))
        at, count = at + LANES * stride, count - LANES
    # The ragged end is loaded as the last eight values, less those that are already covered.
    a, b, c, d = load_four_rows(rows, end - LANES * stride, stride, stored, none)
    ends = (
        keep_last(count, a, none), keep_last(count, b, none),
        keep_last(count, c, none), keep_last(count, d, none),
    )  # fmt: skip
    return combine_four(op, totals, ends)


@inlined
def reduce_long_runs(op: int, none: Any, rows: tuple, job: Any, stride: int, stored: Any) -> tuple:
    totals = none, none, none, none
    for k in range(job.offset_count):
        for done in range(0, job.run, BATCH):
            at, count = job.offsets[k] + done * stride, min(BATCH, job.run - done)
            totals = combine_four(
                op, totals, reduce_span(op, none, rows, at, count, stride, stored)
            )
    return totals


@cache
def along_rows(
    op: int, stored_type: np.dtype, total: np.dtype, result_type: np.dtype, dense: bool
) -> JobKernel:
    """For runs of eight values or more. A vector holds neighbouring values of one output."""
    stored, result, identity = (
        stored_type.type(0),
        result_type.type(0),
        combining.identity(op, total),
    )
    itemsize, out_itemsize = stored_type.itemsize, result_type.itemsize

    def reduce_rows(job: Any, first: int, last: int) -> None:
        totals, none = on_stack(PANEL, identity), spread(identity)
        run, stride, apart = job.run, itemsize if dense else job.run_stride, job.stride
        is_short = job.offset_count == 1 and 0 < run * stride <= SHORT_RUN
        for task in range(first, last):
            x, out, count = find_panel(job, task)
            gap = (count + 3) // 4
            for j0 in range(gap):
                j1 = min(j0 + gap, count - 1)  # a row past the end repeats the last one
                j2, j3 = min(j1 + gap, count - 1), min(j1 + 2 * gap, count - 1)
                rows = x + j0 * apart, x + j1 * apart, x + j2 * apart, x + j3 * apart
                if is_short:
                    prefetch_at(out + 4 * j0 * job.out_stride)
                    four = reduce_span(op, none, rows, 0, run, stride, stored)
                else:
                    four = reduce_long_runs(op, none, rows, job, stride, stored)
                totals[j0], totals[j1] = fold_lanes(op, four[0]), fold_lanes(op, four[1])
                totals[j2], totals[j3] = fold_lanes(op, four[2]), fold_lanes(op, four[3])
            store_panel(job, totals, count, out, result, out_itemsize)

    return JobKernel(reduce_rows, JOB)


@inlined
def add_four_rows(op: int, totals: Any, count: int, job: Any, x: int, stored: Any) -> int:
    """Far-apart rows, four at a time, which quarters the traffic to `totals`. Gives how many."""
    gap = job.offset_count // 4
    for k in range(gap):
        a, b = values_at(x + job.offsets[k], stored), values_at(x + job.offsets[k + gap], stored)
        c, d = (
            values_at(x + job.offsets[k + 2 * gap], stored),
            values_at(x + job.offsets[k + 3 * gap], stored),
        )
        for j in range(count):
            ab = combine(op, convert(a[j], totals), b[j])
            cd = combine(op, convert(c[j], totals), d[j])
            totals[j] = combine(op, totals[j], combine(op, ab, cd))
    return 4 * gap


@inlined
def reduce_run(op: int, like: Any, values: Any, j: int, run: int) -> Any:
    total = convert(values[j * run], like)
    for i in range(1, run):
        total = combine(op, total, values[j * run + i])
    return total


@cache
def across_rows(
    op: int, stored_type: np.dtype, total: np.dtype, result_type: np.dtype, run: int
) -> JobKernel:
    """The compiler vectorises these loops, so that a vector holds neighbouring outputs.

    Each output has `run` values side by side, and the next output's follow at once. That is a
    constant, so the loop over it unrolls. A `run` of 0 stands for outputs at any other distance.
    """
    stored, result, identity = (
        stored_type.type(0),
        result_type.type(0),
        combining.identity(op, total),
    )
    out_itemsize = result_type.itemsize

    def reduce_columns(job: Any, first: int, last: int) -> None:
        totals, apart = on_stack(PANEL, identity), job.stride
        for task in range(first, last):
            x, out, count = find_panel(job, task)
            for j in range(count):
                totals[j] = identity
            done = add_four_rows(op, totals, count, job, x, stored) if run == 1 else 0
            for k in range(done, job.offset_count):
                at = x + job.offsets[k]
                for j in range(count):
                    if run == 0:
                        totals[j] = combine(op, totals[j], values_at(at + j * apart, stored)[0])
                    else:
                        row = reduce_run(op, identity, values_at(at, stored), j, run)
                        totals[j] = combine(op, totals[j], row)
            store_panel(job, totals, count, out, result, out_itemsize)

    return JobKernel(reduce_columns, JOB)


@cache
def short_rows(
    op: int, stored_type: np.dtype, total: np.dtype, result_type: np.dtype, run: int
) -> JobKernel:
    """`across_rows` for one run an output, and dense results. They are too many to store twice."""
    stored, result, like = stored_type.type(0), result_type.type(0), total.type(0)
    row_bytes, out_itemsize = run * stored_type.itemsize, result_type.itemsize

    def reduce_short_rows(job: Any, first: int, last: int) -> None:
        divisor = convert(job.divisor, like)
        for task in range(first, last):
            x, out, count = find_panel(job, task)
            for start in range(0, count, TURN_ROWS):
                source, target = x + start * row_bytes, out + start * out_itemsize
                # Left to its own look-ahead, the processor takes up to twice as long.
                for at in range(0, TURN_ROWS * row_bytes, CACHE_LINE_BYTES):
                    prefetch_at(source + at + 2 * AHEAD)
                for at in range(0, TURN_ROWS * out_itemsize, CACHE_LINE_BYTES):
                    prefetch_at(target + at + AHEAD)
                values, results = values_at(source, stored), values_at(target, result)
                for j in range(min(TURN_ROWS, count - start)):
                    row = reduce_run(op, like, values, j, run)
                    results[j] = convert(
                        row if divisor == 1 else convert(row / divisor, like), result
                    )

    return JobKernel(reduce_short_rows, JOB)
