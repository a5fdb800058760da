"""Grading lesson 05's rule, its changed row, its split and its small super kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from companion import can_join_super_kernel
from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.launches import kernel_fault, launch
from companion.course.mutation import grade_test
from companion.course.specification import Fault, Function, Specification, as_truth
from companion.course.super_kernels.lanes import TWO_STREAMS, scopes_of
from companion.course.super_kernels.patches import FLAGS, ROWS, SUSPECTS, new_pass
from companion.hardware.cuda import cuda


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
    return "Its tiling could be sunk, so the new rule admits it only if the tiling has been."


class Flags(dict[str, bool]):
    def __str__(self) -> str:
        return _describe(self)


def _rule(strategy: str = "merged", **fixed: bool) -> Function:
    """It takes the flags that are named here to have these values, whatever it is given."""
    return lambda *flags: _may_join(dict(zip(FLAGS, flags, strict=True)) | fixed, strategy)


RULE = Specification(
    sorted(map(Flags, ROWS), key=lambda row: sum(row.values())),
    lambda may_join, row: as_truth(may_join(*row.values())),
    _rule(),
    {
        _rule("before"): "has no condition on tiling, like the old rule.",
        _rule(collective=False): "ignores `collective`. A collective always joins.",
        _rule(supported=True): "ignores `supported`. Any op but a collective must be supported.",
        _rule(simt=False): "ignores `simt`. Only a collective may be SIMT and join.",
        _rule(supports_device_tiling=True): "demands sunk tiling of every op. Most have no tiling "
        "to sink.",
        _rule(
            tiling_sunk=False
        ): "ignores `tiling_sunk`. An op whose tiling has been sunk may join.",
    },
    "the answer",
)


def grade_rule(may_join: Function) -> Feedback:
    if fault := RULE.fault(may_join):
        return not_yet(fault)
    return passed("That is right on all 32 rows. With so few inputs, a test can try every one.")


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
    return passed(
        "Only one row of the 32 changes. A test that does not reach that row cannot tell the two "
        "rules apart."
    )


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
        return not_yet(
            "You have too many super kernels. All the ops between two cuts join the same one, even "
            "if they are on different streams."
        )
    return passed(
        "Op 4 separates ops 3 and 5, although it is not on their stream. With the two excluded "
        "ops, the scope takes five launches."
    )


class Scope(NamedTuple):
    threads: int
    ops: int

    @property
    def table(self) -> np.ndarray:
        return np.array([[0, 1, 2], [1, 2, 1], [2, 3, 37], [3, 0, 1], [0, 2, 68]][: self.ops])

    def __str__(self) -> str:
        return f"{self.threads} threads and table = {self.table.tolist()}"


def _memory_after(walk: Any, scope: Scope) -> np.ndarray:
    memory = np.random.default_rng(0).integers(1, 99, (4, scope.threads)).astype(np.float32)
    stores = launch(walk, 1, scope.threads, scope.table, memory).count("write", argument=1)
    if max(stores.values(), default=0) > scope.ops:
        raise Fault("made one thread store several values in one op. Each stores only its column")
    return memory


def _walker(
    neighbour: Function = lambda t, shift, memory: (t + shift) % memory.shape[1],
) -> Function:
    def walk(table: Any, memory: Any) -> None:
        t = cuda.threadIdx.x
        for source, target, shift in table:
            memory[target, t] = memory[source, t] + memory[source, neighbour(t, shift, memory)]
            cuda.syncthreads()

    return walk


WALKER = Specification(
    [Scope(3, 1), Scope(5, 3), Scope(70, 5)],
    _memory_after,
    _walker(),
    {
        lambda table, memory: None: "stores nothing. Assign to `memory[target, t]`.",
        _walker(lambda t, shift, memory: (t - shift) % memory.shape[1]): "looks to the left. The "
        "other value is `shift` columns to the right.",
        _walker(lambda t, shift, memory: (t + shift) % len(memory)): "wraps round at the number of "
        "rows, `len(memory)`. A row has a column for each thread.",
    },
    "memory[{}, {}]",
)


def grade_walker(walk: Any) -> Feedback:
    if fault := kernel_fault(WALKER, walk):
        return not_yet(fault)
    return passed("That is a super kernel: a loop over a table of ops, with a barrier after each.")
