"""Which ops may join a super kernel. Each version gives the reason against, or None.

Lesson 05 computes its diffs from these, and learners answer with their line numbers.
"""

from collections.abc import Callable
from typing import NamedTuple

from companion.graph.marks import Marks
from companion.kernels import arguments

Rule = Callable[[Marks], str | None]


def before(op: Marks) -> str | None:
    if op.collective:
        return None
    if not op.supported:
        return "it has no support for super kernels"
    if op.simt:
        return "it is a SIMT op"
    return None


def merged(op: Marks) -> str | None:
    if op.collective:
        return None
    if not op.supported:
        return "it has no support for super kernels"
    if op.simt:
        return "it is a SIMT op"
    if op.supports_device_tiling and not op.tiling_sunk:
        return "its tiling is not sunk"
    return None


def tuned(op: Marks) -> str | None:
    if op.collective:
        return None
    if not op.supported:
        return "it has no support for super kernels"
    if op.simt:
        return "it is a SIMT op"
    if op.supports_device_tiling and not op.tiling_sunk and op.reuses_binary:
        return "its tiling is not sunk"
    return None


def breaks_scope(op: Marks) -> str | None:
    if not (op.collective or (op.supported and not op.simt)):
        return "it is not eligible"
    return None


class Rules(NamedTuple):
    """The pass asks twice. Upstream's second question has a copy of the rule, which went stale."""

    for_labels: Rule
    for_continuity: Rule


STRATEGIES = {
    "before": Rules(before, breaks_scope),
    "merged": Rules(merged, breaks_scope),
    "tuned": Rules(tuned, tuned),
}


def can_join_super_kernel(
    *, supported: bool, simt: bool, collective: bool, supports_device_tiling: bool,
    tiling_sunk: bool, reuses_binary: bool = True, strategy: str = "tuned",
) -> bool:  # fmt: skip
    """Whether an op with these attributes keeps its scope's label.

    `strategy` is a side of lesson 05's change, "before" or "merged", or its follow-up, "tuned".
    """
    rule = arguments.choose("strategy", strategy, STRATEGIES).for_labels
    flags = supported, simt, collective, supports_device_tiling, tiling_sunk, reuses_binary
    return rule(Marks(*map(arguments.as_flag, Marks._fields, flags))) is None  # type: ignore[arg-type]
