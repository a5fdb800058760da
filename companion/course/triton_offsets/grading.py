"""Grading `take_rows`, in Triton or as its Python twin, by the offsets that it uses."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.launches import told
from companion.course.specification import Fault, Specification
from companion.course.triton_offsets.addresses import touched
from companion.course.triton_offsets.kernels import TAKE_BLOCK
from companion.course.wholes import listed
from companion.emulator import CompileError, Run
from companion.emulator.routes.triton_text import NO_TRITON

BUDGET = 50_000  # a hundred times what a launch here needs; an endless loop's trace stays small
Offsets = tuple[set[int], set[int]]  # loaded from in `table`, and stored to in `out`


@dataclass(frozen=True)
class Case:
    """One program: the last along its row."""

    row: int
    pick: int
    width: int
    table_stride: int
    out_stride: int

    @property
    def columns(self) -> np.ndarray:
        return (self.width - 1) // TAKE_BLOCK * TAKE_BLOCK + np.arange(TAKE_BLOCK, dtype=np.int32)

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value:,}" for name, value in vars(self).items())


CASES = [
    Case(row=2, pick=3, width=128, table_stride=131, out_stride=137),
    Case(row=2, pick=3, width=5, table_stride=7, out_stride=9),
    Case(row=1, pick=0, width=300, table_stride=301, out_stride=300),
    Case(row=2, pick=20_001, width=200, table_stride=131_073, out_stride=200),
    Case(row=20_001, pick=3, width=200, table_stride=200, out_stride=131_073),
    Case(row=50_001, pick=90_001, width=77, table_stride=1_000_003, out_stride=999_983),
]


def right_offsets(case: Case) -> Offsets:
    columns = [x for x in case.columns.tolist() if x < case.width]
    source, target = case.pick * case.table_stride, case.row * case.out_stride
    return {source + x for x in columns}, {target + x for x in columns}


def _launch(kernel: Any, *args: Any, **options: Any) -> Run:
    _, picks, _, width, *_ = args
    grid = len(picks), -(-width // TAKE_BLOCK)
    try:
        run = kernel[grid](*args, BLOCK=TAKE_BLOCK, budget=BUDGET, general=True, **options)
    except CompileError as error:
        raise Fault(f"does not compile: {error}") from None
    for finding in run.findings:
        if finding.kind == "endless":
            raise Fault(told(finding, run.sources.lines))
    return run


def _parameters(kernel: Any) -> list[str]:
    """As the learner names them."""
    functions = (x for x in ast.parse(kernel.source).body if isinstance(x, ast.FunctionDef))
    names = {x.name: [each.arg for each in x.args.args] for x in functions}
    return names.get(kernel.name, ["table", "picks", "out"])


def _kernels_offsets(kernel: Any, case: Case) -> Offsets:
    picks = np.zeros(case.row + 1, np.int32)
    picks[-1] = case.pick
    run = _launch(
        kernel, np.zeros(1, np.float32), picks, np.zeros(1, np.float32), case.width,
        case.table_stride, case.out_stride, blocks=[-1], trace=True,
    )  # fmt: skip
    table, _, out, *_ = _parameters(kernel)
    loads, stores = touched(run, table, 4, "read"), touched(run, out, 4, "write")
    return set().union(*loads.values()), set().union(*stores.values())


def _twins_offsets(twin: Any, case: Case) -> Offsets:
    row, pick, *sizes = map(np.int32, vars(case).values())
    result = listed(twin(row, pick, case.columns, *sizes), 2) or []
    if len(result) != 2 or any(np.size(x) and np.asarray(x).dtype.kind not in "iu" for x in result):
        raise Fault("does not return two arrays of integers: the offsets to load and to store")
    sources, targets = (np.ravel(x).tolist() for x in result)
    loads, stores = set(sources), set(targets)
    if (loads, stores) == right_offsets(case) and len(sources) == len(targets):
        shift = min(stores) - min(loads)
        for source, target in zip(sources, targets, strict=True):
            if target != source + shift:
                raise Fault(
                    f"copies `table[{source:_}]` to `out[{target:_}]`, and it belongs at "
                    f"`out[{source + shift:_}]`"
                )
    return loads, stores


def _compare(verb: str, array: str, got: set[int], want: set[int]) -> None:
    strays, missed = got - want, want - got
    if strays and missed:
        story = f"{verb} `{array}[{min(strays):_}]`, where it needs `{array}[{min(missed):_}]`."
        if {x % 2**32 for x in got} == {x % 2**32 for x in want}:
            story += " They differ by a multiple of 2³², so the offset has been through 32 bits."
        raise Fault(story)
    if strays:
        raise Fault(
            f"{verb} the right places and {len(strays)} more, such as `{array}[{min(strays):_}]`. "
            "Those lanes should be switched off"
        )
    if missed:
        raise Fault(f"never {verb} `{array}[{min(missed):_}]`")


def _observe(answer: Any, case: Case) -> np.ndarray:
    if answer is not right_offsets:
        offsets = _kernels_offsets if hasattr(answer, "source") else _twins_offsets
        got, want = offsets(answer, case), right_offsets(case)
        _compare("loads", "table", got[0], want[0])
        _compare("stores to", "out", got[1], want[1])
    return np.array(True)


def _copy(kernel: Any, _: str) -> np.ndarray:
    """Right offsets may still carry wrong values."""
    table = np.random.default_rng(0).standard_normal((5, 203)).astype(np.float32)
    picks, out = np.array([4, 0, 4, 2], np.int32), np.full((4, 207), 7, np.float32)
    if kernel is right_offsets:
        out[:, :200] = table[picks, :200]
    elif (run := _launch(kernel, table, picks, out, 200, 203, 207)).findings:
        raise Fault(told(run.findings[0], run.sources.lines))
    return out


OFFSETS = Specification(CASES, _observe, right_offsets, {})
VALUES = Specification(
    ["picks = [4, 0, 4, 2], width = 200"], _copy, right_offsets, {}, "out[{}, {}]"
)


def grade(answer: Any) -> Feedback:
    is_kernel = hasattr(answer, "source")
    fault = OFFSETS.fault(answer) or (is_kernel and VALUES.fault(answer))
    if fault and NO_TRITON in fault:
        return not_attempted(
            "Your edit may be right, but it was not checked, because Triton is not installed. Use "
            "the Python twin, which is folded under the hints. On Linux, you can add "
            "`--extra triton` after `uv run`."
        )
    if fault:
        return not_yet(fault)
    return passed("Every load and store is in its place, for ragged widths and offsets past 2³².")
