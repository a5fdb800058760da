"""Comparing and selecting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from companion.emulator.instructions import floating, rounding
from companion.emulator.instructions.table import (
    FLOATS,
    HALVES,
    Form,
    Step,
    Unknown,
    any_taint,
    instruction,
    step_for,
)
from companion.emulator.ptx.operands import Source

Array = np.ndarray
Test = Callable[..., Array]
_ORDERS: dict[str, Test] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_FOR_INTEGERS = _ORDERS | {
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
# A NaN fails the plain tests, and passes those that end in u, for "unordered".
_FOR_FLOATS: dict[str, Test] = _ORDERS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "neu": np.not_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _test(form: Form, kind: str) -> tuple[Test, Test, list[Source]]:
    """The comparison, how its result meets the predicate that may follow, and the operands."""
    tests = _FOR_FLOATS if kind in FLOATS else _FOR_INTEGERS
    compare, logic = tests[form.one_of(*tests)], form.one_of(*_LOGIC, default=None)
    _, a, b, *c = form.take(4 if logic else 3)
    sources = [form.source(a, kind), form.source(b, kind), *(form.source(x, "pred") for x in c)]

    def combine(flags: Array, *other: Array) -> Array:
        return _LOGIC[logic](flags.T, *other).T if logic else flags

    if (flushes := kind in FLOATS and form.has("ftz")) or kind in HALVES:
        read = floating.reader(kind, flushes)
        return lambda a, b: compare(read(a), read(b)), combine, sources
    return compare, combine, sources


@instruction("setp")
def setp(form: Form) -> Step:
    """A second predicate gets the opposite; or for a pair of floats, the upper one's result."""
    compare, combine, sources = _test(form, form.type)
    is_pair = form.type.endswith("x2")
    targets = [
        form.target(x, "pred") for x in form.items(form.operands[0], 2, *[1] * (not is_pair))
    ]

    def both(a: Array, b: Array, *c: Array) -> Any:
        flags = compare(a, b)
        return combine(flags if is_pair else np.stack([flags, ~flags], axis=1), *c).T

    if len(targets) == 2:
        return step_for(both, targets, sources)
    return step_for(
        compare if len(sources) == 2 else lambda a, b, c: combine(compare(a, b), c),
        targets,
        sources,
    )


@instruction("set")
def set_(form: Form) -> Step:
    """True is 1.0 in a float, and all ones in an integer."""
    result, kind = form.typed(2)
    if result == "f64" or (result.endswith("x2") and result != kind):
        raise Unknown
    compare, combine, sources = _test(form, kind)
    true = (
        rounding.held(np.ones(1), result.removesuffix("x2")) if result in FLOATS else np.array([-1])
    )

    def truth(a: Array, b: Array, *c: Array) -> Array:
        values = combine(compare(a, b), *c) * true
        return (
            values.astype(np.uint16, order="C").view(np.uint32)[:, 0]
            if values.ndim == 2
            else values
        )

    return step_for(truth, [form.target(form.operands[0], result)], sources)


def _taint_of_chosen(is_first: Test) -> Callable[[list[Array], list[Any]], Array]:
    return lambda values, taints: any_taint(
        [], [np.where(is_first(values[2]), *taints[:2]), taints[2]]
    )


@instruction("selp")
def selp(form: Form) -> Step:
    kind, spread = form.type, _taint_of_chosen(lambda c: c)
    return form.computes(lambda a, b, c: np.where(c, a, b), kind, kind, kind, "pred", spread=spread)


@instruction("slct")
def slct(form: Form) -> Step:
    (kind, by), flushes = form.typed(2), form.has("ftz")

    def is_first(c: Array) -> Array:
        return (rounding.flushed(c, "f32") if flushes else c) >= 0

    spread = _taint_of_chosen(is_first)
    return form.computes(
        lambda a, b, c: np.where(is_first(c), a, b), kind, kind, kind, by, spread=spread
    )
