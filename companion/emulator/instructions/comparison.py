"""Comparing and selecting."""

from typing import NamedTuple

import numpy as np

from companion.emulator.instructions import floating, rounding
from companion.emulator.instructions.steps import Array, Operation, Step, step_for, step_for_several
from companion.emulator.instructions.table import FLOATS, HALVES, Form, Unknown, instruction
from companion.emulator.ptx.operands import Source

ORDERS: dict[str, Operation] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_FOR_INTEGERS: dict[str, Operation] = {
    **ORDERS, "lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal,
}  # fmt: skip
# A NaN fails the plain tests, and passes those that end in u, for "unordered".
_FOR_FLOATS: dict[str, Operation] = {
    **ORDERS,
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
_LOGIC: dict[str, Operation] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


class _Test(NamedTuple):
    """A comparison of a and b, whose result may then be combined with a predicate c."""

    compare: Operation
    logic: Operation | None
    sources: list[Source]

    def combined(self, flags: Array, c: Array | None) -> Array:
        return self.logic(flags, c) if self.logic else flags

    def one(self, a: Array, b: Array, c: Array | None = None) -> Array:
        return self.combined(self.compare(a, b), c)

    def two(self, a: Array, b: Array, c: Array | None = None) -> list[Array]:
        """The result and its opposite; or for pairs of floats, the lower and the upper result."""
        flags = self.compare(a, b)
        first, second = flags.T if flags.ndim == 2 else (flags, ~flags)
        return [self.combined(first, c), self.combined(second, c)]


def _test(form: Form, kind: str) -> _Test:
    tests = _FOR_FLOATS if kind in FLOATS else _FOR_INTEGERS
    compare, logic = tests[form.one_of(tests)], _LOGIC.get(form.choice(_LOGIC))
    operands = form.take(4 if logic else 3)
    sources = [form.source(operands[1], kind), form.source(operands[2], kind)]
    if logic:
        sources.append(form.source(operands[3], "pred"))
    flushes = kind in FLOATS and form.has("ftz")
    if flushes or kind in HALVES:
        read = floating.reader(kind, flushes)
        return _Test(lambda a, b: compare(read(a), read(b)), logic, sources)
    return _Test(compare, logic, sources)


@instruction("setp")
def setp(form: Form) -> Step:
    test, result = _test(form, form.type), form.operands[0]
    if form.type.endswith("x2") or len(form.items(result, 1, 2)) == 2:
        return step_for_several(test.two, form.targets(result, "pred", 2), test.sources)
    operation = test.one if test.logic else test.compare
    return step_for(operation, form.target(result, "pred"), test.sources)


@instruction("set")
def set_(form: Form) -> Step:
    """True is 1.0 in a float, and all ones in an integer."""
    result, kind = form.typed(2)
    if result == "f64" or (result.endswith("x2") and result != kind):
        raise Unknown
    test, true = _test(form, kind), np.array([-1])
    if result in FLOATS:
        true = rounding.held(np.ones(1), result.removesuffix("x2"))

    def truth(*values: Array) -> Array:
        if not kind.endswith("x2"):
            return test.one(*values) * true
        low, high = ((flags * true).astype(np.uint16) for flags in test.two(*values))
        return high.astype(np.uint32) << 16 | low

    return step_for(truth, form.target(form.operands[0], result), test.sources)


def _selection(form: Form, kind: str, by: str, is_first: Operation) -> Step:
    def select(a: Array, b: Array, c: Array) -> Array:
        return np.where(is_first(c), a, b)

    def spread(values: list[Array], taints: list[Array]) -> Array:
        """Garbage that is not chosen is thrown away."""
        return np.maximum(select(taints[0], taints[1], values[2]), taints[2])

    return form.computes(select, kind, [kind, kind, by], spread)


@instruction("selp")
def selp(form: Form) -> Step:
    return _selection(form, form.type, "pred", lambda c: c)


@instruction("slct")
def slct(form: Form) -> Step:
    kind, by = form.typed(2)
    if form.has("ftz"):
        return _selection(form, kind, by, lambda c: rounding.flushed(c, "f32") >= 0)
    return _selection(form, kind, by, lambda c: c >= 0)
