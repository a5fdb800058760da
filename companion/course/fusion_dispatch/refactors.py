"""The old loop, the new one, and refactors that went wrong, for a learner's test to tell apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from companion.course.feedback import Feedback
from companion.course.fusion_dispatch.loop import ORDERS
from companion.course.mutation import grade_test
from companion.graph import PATTERNS, Pattern, Tensor, dispatch, eligibility, history
from companion.graph.nodes import schedule
from companion.graph.patterns import RELU_SQUARE, SOFTCAP, UNARY_MUL
from companion.graph.walk import Dispatch, Walk

Dispatcher = Callable[..., list[Dispatch]]


def table_with(*changes: tuple[Pattern, dict[str, Any]]) -> list[Pattern]:
    fields = {pattern.name: changed for pattern, changed in changes}
    return [replace(pattern, **fields.get(pattern.name, {})) for pattern in PATTERNS]


def _dispatcher(loop: Callable[[Walk], None], patterns: Sequence[Pattern] = PATTERNS) -> Dispatcher:
    def dispatches(outputs: list[Tensor], fuse: bool = True) -> list[Dispatch]:
        walk = Walk(
            schedule([outputs] if isinstance(outputs, Tensor) else outputs).nodes, patterns, fuse
        )
        loop(walk)
        return walk.dispatches

    return dispatches


def _skips_one_too_few(walk: Walk) -> None:
    i = 0
    while i < len(walk.nodes):
        skipped = 0 if walk.nodes[i].is_free else dispatch.try_fuse(walk, i)
        if not skipped and not walk.nodes[i].is_free:
            walk.launch(i)
        i += max(skipped, 1)


def _ignores_the_flag(walk: Walk) -> None:
    walk.fuses = True
    dispatch.merged(walk)


old, new = _dispatcher(history.before), _dispatcher(dispatch.merged)
_MORE_GRAPHS = "differs from the old loop on only a few graphs. How many does your test try?"
SUSPECTS = {
    _dispatcher(_skips_one_too_few): (
        "launches the last node of each group again",
        "has the right patterns, and an extra launch after each. Compare the whole lists.",
    ),
    _dispatcher(dispatch.merged, ORDERS["norm_mul first"]): (
        "moved norm_mul up the table",
        _MORE_GRAPHS,
    ),
    _dispatcher(dispatch.merged, [x for x in PATTERNS if x is not RELU_SQUARE]): (
        "lost a pattern",
        _MORE_GRAPHS,
    ),
    _dispatcher(dispatch.merged, table_with((SOFTCAP, {"checks": [eligibility.chain]}))): (
        "lost one condition of a pattern",
        _MORE_GRAPHS,
    ),
    _dispatcher(dispatch.merged, table_with((RELU_SQUARE, {"name": UNARY_MUL.name}))): (
        "dispatches one pattern as another",
        "always makes the right number of launches. Do you compare the whole lists, many times?",
    ),
    _dispatcher(_ignores_the_flag): (
        "fuses when told not to",
        "is right on every graph, as long as fusion is on. What other argument is there?",
    ),
}


def grade_refactor_test(test: Callable[[Dispatcher, Dispatcher], Any]) -> Feedback:
    return grade_test(lambda candidate: test(old, candidate), new, SUSPECTS, "refactor")
