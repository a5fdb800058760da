"""Grading lesson 05's rule, its changed row, its split and its walker."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from companion import can_join_super_kernel
from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.guard import note
from companion.course.mutation import grade_test
from companion.course.super_kernels.lanes import TWO_STREAMS, scopes_of
from companion.course.super_kernels.patches import FLAGS, ROWS, SUSPECTS, new_pass
from companion.hardware.simulator import BarrierError, launch


def _describe(row: dict[str, bool]) -> str:
    names = [f"`{name}`" for name in FLAGS if row[name]]
    return f"only {' and '.join(names)} true" if names else "every flag false"


def _may_join(row: dict[str, bool], strategy: str) -> bool:
    return can_join_super_kernel(**row, strategy=strategy)


def _reason(row: dict[str, bool]) -> str:
    if row["collective"]:
        return "A collective joins, whatever its other flags say."
    if not row["supported"] or row["simt"]:
        return "Any op but a collective must be supported, and must not be SIMT."
    if not row["supports_device_tiling"]:
        return "It has no tiling to sink, so `tiling_sunk` must make no difference."
    return "With tiling that the device could do, all depends on whether the device does it."


def grade_rule(may_join: Callable[..., Any]) -> Feedback:
    for row in sorted(ROWS, key=lambda row: sum(row.values())):
        note(_describe(row))
        got, want = may_join(*row.values()), _may_join(row, "merged")
        if not isinstance(got, int | np.bool_):
            gave = reprlib.repr(got)
            return not_yet(f"With {_describe(row)}, you gave `{gave}`. Return True or False.")
        if bool(got) != want:
            verb = "may" if want else "must not"
            return not_yet(f"With {_describe(row)}, the op {verb} join. {_reason(row)}")
    return passed("Right on all 32 rows. With so few inputs, there is no need to sample.")


def grade_changed_rows(rows: Any) -> Feedback:
    rows = [rows] if isinstance(rows, dict) else rows
    if not isinstance(rows, list | tuple) or not all(
        isinstance(row, dict) and row in ROWS for row in rows
    ):
        return not_yet("Give a list of rows, each a dict of all five flags, as in `lesson.ROWS`.")
    if not rows:
        return not_attempted("Put the rows that change in the list, and run the cell again.")
    for row in rows:
        if (before := _may_join(row, "before")) == _may_join(row, "merged"):
            verb = "joins" if before else "is refused"
            return not_yet(f"With {_describe(row)}, the op {verb} under both rules. {_reason(row)}")
    return passed("One row in 32. A test that does not reach it cannot tell the two rules apart.")


def grade_missing_test(test: Callable[[Any], Any]) -> Feedback:
    return grade_test(test, new_pass, SUSPECTS, "version")


def grade_split(groups: Any) -> Feedback:
    want = [list(kernel.members) for kernel in scopes_of(TWO_STREAMS).super_kernels]
    try:
        got = sorted(sorted(map(int, group)) for group in groups)
    except (TypeError, ValueError, OverflowError):
        return not_yet("Give a list of lists of numbers, as in `[[1, 2], [3]]`.")
    members, listed = {x for group in want for x in group}, [x for group in got for x in group]
    if 0 in listed:
        return not_yet("Use the table's numbers, which start at 1.")
    for stray in sorted(set(listed) - members):
        return not_yet(f"{stray} is not an op that may join, so it is in no super kernel.")
    for missing in sorted(members - set(listed)):
        return not_yet(f"Op {missing} is missing. Even one op alone becomes a super kernel.")
    if len(listed) > len(members):
        return not_yet("An op belongs to one super kernel, so list each once.")
    for group in got:
        if not any(set(group) <= set(right) for right in want):
            return not_yet(
                f"An excluded op lies between {group[0]} and {group[-1]}. Its cut goes through "
                "every stream, not only its own."
            )
    if got != want:
        return not_yet("You have too many. Ops between the same two cuts join, across streams too.")
    return passed("Op 4 parts 3 from 5, though it is not on their stream. That is five launches.")


def grade_walker(walk: Any) -> Feedback:
    rng = np.random.default_rng(0)
    for threads, count in (3, 1), (5, 3), (70, 4):
        table = np.array([[0, 1, 2], [1, 2, 1], [2, 1, 2], [1, 0, 1]][:count])
        memory = rng.integers(1, 99, (3, threads)).astype(np.float32)
        want, case = memory.copy(), f"{threads} threads and {count} op(s)"
        for source, target, shift in table:
            want[target] = want[source] + np.roll(want[source], -shift)
        note(case)
        try:
            launch(walk, 1, threads, table, memory)
        except BarrierError as error:
            return not_yet(f"With {case}, {error}. Every thread must reach every barrier.")
        for row, t in np.argwhere(memory != want)[:1]:
            cause = "Each row of the table is (source, target, shift)."
            if count > 1:
                cause = "One op works. Can a thread start an op before another ends the last?"
            return not_yet(
                f"With {case}, memory[{row}, {t}] should be {want[row, t]:g} and is "
                f"{memory[row, t]:g}. {cause}"
            )
    return passed("That is a super kernel: a loop, a table and a barrier.")
