"""The exam's patches to scatter-reduce."""

import math
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np

from companion import scatter_reduce
from companion.course.review_exam.patch import (
    Claim,
    Expected,
    Field,
    Patch,
    Rig,
    Run,
    flag,
    is_whole,
    one_of,
    whole,
)
from companion.hardware.floats import BFLOAT16, FLOAT16, as_bits
from companion.kernels.arguments import Array
from companion.kernels.combining import REPLACE
from companion.kernels.layout import three_axis_views
from companion.kernels.scatter import cpu, history
from companion.kernels.scatter.cpu import _scatter
from companion.kernels.scatter.plan import Plan, traffic

WIDEST, MOST_UPDATES = 200_000, 2_000
COUNTERS = "bytes of counters"
TYPES = {"float32": np.dtype(np.float32), "float16": FLOAT16, "bfloat16": BFLOAT16}
REDUCTIONS: dict[str, Any] = {
    "sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min,
    "replace": lambda values: values[-1],
}  # fmt: skip


def _arrays(width: int, index: Sequence[int], dtype: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 1.5, size).astype(TYPES[dtype]) for size in (width, len(index))]


def _run(width: int, index: Sequence[int], reduce: str, include_self: bool, dtype: str) -> Run:
    counts, variant = {COUNTERS: 0}, cpu._variant

    def counting_variant(*key: Any) -> Any:
        """Counts from what the compiled kernel is really given."""

        def kernel(target: Array, at: Array, src: Array, options: tuple, *others: Any) -> int:
            reduction, _, counted, *_ = options
            moved = traffic(Plan(counted, False), reduction, 1, target.shape[1], at.shape[1])
            counts[COUNTERS] += sum(moved)
            return variant(*key)(target, at, src, options, *others)

        return kernel

    (row, src), cells = _arrays(width, index, dtype), np.array(index, np.int64)
    with mock.patch.object(cpu, "_variant", counting_variant):
        scatter_reduce(
            row, 0, cells, src, reduce, include_self=include_self, out=row, strategy="merged"
        )
    return Run(row, counts)


def _expect(
    width: int, index: Sequence[int], reduce: str, include_self: bool, dtype: str
) -> Expected:
    row, src = (x.astype(np.float64) for x in _arrays(width, index, dtype))
    cells = np.array(index, np.int64)
    for cell in np.unique(cells):
        own = [row[cell]] if include_self else []
        row[cell] = REDUCTIONS[reduce]([*own, *src[cells == cell]])
    return Expected(row, 1e-6 + abs(row) * (1e-4 if dtype == "float32" else 1e-2))


def _is_index(value: Any) -> bool:
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    if not is_vector and not isinstance(value, list | tuple | range):
        return False
    cells = value[: MOST_UPDATES + 1]  # a range may be too long for `len`
    return 1 <= len(cells) <= MOST_UPDATES and all(is_whole(x, 0, WIDEST) for x in cells)


def _objection(width: int, index: Sequence[int], **others: Any) -> str | None:
    if max(index) >= width:
        return f"`index` holds {max(index):,}; the row's cells are 0 to {width - 1:,}."
    return None


RIG = Rig(
    "Hit counts",
    'One call of `scatter_reduce`, in place on one row, with `strategy="merged"`. The row and the '
    "updates get irregular values. We count the bytes of counters that the kernel zeroes, updates "
    "and reads.",
    {
        "width": whole("Cells in the row", 1, WIDEST),
        "index": Field(
            "The cell that each update hits",
            f"a list or range of 1 to {MOST_UPDATES:,} cells of the row",
            _is_index,
        ),
        "reduce": one_of("The reduction", [*REDUCTIONS]),
        "include_self": flag("Whether a cell's old value takes part", True),
        "dtype": one_of("The type", [*TYPES], "float32"),
    },
    _run,
    _expect,
    _objection,
)
_BACKGROUND = (
    "This is the last step before the kernel, `_scatter`. `plan` comes from the function below, "
    "and says whether to count hits and whether to widen. `as_bits` and `three_axis_views` make "
    "views, and copy nothing."
)


def one_update(
    self: cpu.Cpu, source: Array, target: Array, dim: int, index: Array, src: Array,
    reduction: int, include_self: bool, plan: Plan,
) -> bool:  # fmt: skip
    """Gives whether it skipped an update."""
    if source is not target:
        self.copy(source, target)
    if index.shape[dim] == 1 and not include_self:
        reduction, include_self = REPLACE, True
        plan = Plan(counted=False, widened=False)
    views = three_axis_views(dim, as_bits(target), index, as_bits(src))
    how = target.dtype, reduction, include_self, plan
    return sum(_scatter(to, at, values, *how) for to, at, values in views) > 0


ONE_UPDATE = Patch(
    name="one-update",
    title="A fast path for one update a row",
    rig=RIG,
    old=cpu.Cpu.scatter,
    new=one_update,
    applied=lambda: mock.patch.object(cpu.Cpu, "scatter", one_update),
    description="A model that writes one token at a time sends a single update to each row, "
    "with `include_self=False`. We zero a whole row of counters for that one update. I treat such "
    "calls as a plain store, like `replace`, whatever their reduction and type.",
    background=f"{_BACKGROUND} `index.shape[dim]` is the number of updates for each row.",
    context=[history.merged],
    tests=[
        {"width": 9, "index": [4], "reduce": "sum", "include_self": False},
        {"width": 9, "index": [8], "reduce": "amax", "include_self": False},
        {"width": 9, "index": [4, 0, 4], "reduce": "mean"},
    ],
    claim=Claim(
        "there is one update and self is left out",
        lambda case: len(case["index"]) == 1 and not case["include_self"],
        COUNTERS,
        math.inf,
        {"width": 100_000, "index": [7], "reduce": "sum", "include_self": False},
    ),
)


def reach(
    self: cpu.Cpu, source: Array, target: Array, dim: int, index: Array, src: Array,
    reduction: int, include_self: bool, plan: Plan,
) -> bool:  # fmt: skip
    """Gives whether it skipped an update."""
    if source is not target:
        self.copy(source, target)
    if plan.counted:
        reach = max(int(index.max()), 0) + 1
        target = target[(slice(None),) * dim + (slice(reach),)]  # along dim, [:reach]
    views = three_axis_views(dim, as_bits(target), index, as_bits(src))
    how = target.dtype, reduction, include_self, plan
    return sum(_scatter(to, at, values, *how) for to, at, values in views) > 0


REACH = Patch(
    name="reach",
    title="Make a mean on a wide row cheap",
    rig=RIG,
    old=cpu.Cpu.scatter,
    new=reach,
    applied=lambda: mock.patch.object(cpu.Cpu, "scatter", reach),
    description="A mean still zeroes and reads a counter for every cell, however few are hit. I "
    "hand the kernel only the part of the row that the updates reach. The cells left out have no "
    "hits, so they keep their values.",
    background=f"{_BACKGROUND} The kernel keeps one counter for each cell that it is given.",
    context=[history.merged],
    tests=[
        {"width": 50, "index": [3, 0, 3, 17], "reduce": "mean"},
        {"width": 50, "index": [49, 2, 49], "reduce": "mean", "include_self": False},
        {"width": 50, "index": [0, 0], "reduce": "sum", "include_self": False},
    ],
    claim=Claim(
        "a mean has at least 100 cells for each update",
        lambda case: case["reduce"] == "mean" and case["width"] >= 100 * len(case["index"]),
        COUNTERS,
        10,
        {"width": 131_072, "index": range(1024), "reduce": "mean"},
    ),
)
