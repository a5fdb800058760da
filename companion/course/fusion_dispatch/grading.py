"""Grading lesson 04's matcher, its flag table and its formula."""

import re
from typing import Any, NamedTuple

import numba
import numpy as np

from companion import Graph
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.specification import Function, Specification, as_number, as_truth
from companion.graph import flag
from companion.graph.nodes import schedule
from companion.hardware.refusals import why_refused

_LEAVES: dict[str, tuple[Any, Any]] = {  # each input's shape and type
    "x": ((3, 5), np.float32), "w": (5, np.float32), "taller": ((3, 3, 5), np.float32),
    "x16": ((3, 5), np.float16), "w16": (5, np.float16), "row": ((1, 5), np.float32),
    "column": ((3, 1), np.float32), "w64": (5, np.float64),
}  # fmt: skip


class Outputs(str):
    """A graph's outputs, as a learner would write them."""

    def __str__(self) -> str:
        inputs = [
            f"`{name}` is {np.dtype(dtype)} {np.empty(shape).shape}"
            for name, (shape, dtype) in _LEAVES.items()
            if re.search(rf"\b{name}\b", self)
        ]
        return (
            f"the first two nodes of the graph whose outputs are `{self[:]}` ({'; '.join(inputs)})"
        )

    def first_nodes(self) -> list[Any]:
        """The types are put in afterwards, because our own engine has no float16 norm."""
        g = Graph()
        names = {name: g.input(name, shape) for name, (shape, _) in _LEAVES.items()}
        planned = schedule(eval(self, {"g": g, **names}))
        for leaf in planned.leaves:
            leaf.dtype = np.dtype(_LEAVES[leaf.settings["name"]][1])
        for node in planned.nodes:
            node.dtype = np.result_type(*(operand.dtype for operand in node.operands))
        return planned.nodes[:2]


_CONDITIONS: dict[str, Function] = {
    "norm": lambda first, second: first.op == "rms_norm",
    "mul": lambda first, second: second.op == "mul",
    "connected": lambda first, second: first in second.operands,
    "one use": lambda first, second: first.uses == 1,
    "no output": lambda first, second: not first.is_output,
    "shape": lambda first, second: first.shape == second.shape,
    "types": lambda first, second: all(x.dtype == np.float32 for x in second.operands),
}


def _matcher(name: str = "", instead: Function = lambda first, second: True) -> Function:
    """The right matcher, with that condition replaced."""
    conditions = [*(_CONDITIONS | {name: instead}).values()]
    return lambda first, second: all(holds(first, second) for holds in conditions)


def _weight(first: Any, second: Any) -> Any:
    return second.operands[second.operands[0] is first]


MATCHER = Specification(
    [
        Outputs(text)
        for text in [
            "[g.rms_norm(x) * w + x]",
            "[g.rms_norm(x) * w]",
            "[g.rms_norm(x) + w]",
            "[g.tanh(x) * w]",
            "[w * g.rms_norm(x)]",
            "[g.rms_norm(x) * x]",
            "[g.rms_norm(x) * column]",
            "[g.rms_norm(x) + x * w]",
            "[(norm := g.rms_norm(x)) * w + norm]",
            "[(norm := g.rms_norm(x)) * norm]",
            "[(norm := g.rms_norm(x)) * w, norm]",
            "[(y := g.rms_norm(x) * w) + y]",
            "[g.rms_norm(x) * taller]",
            "[g.rms_norm(row) * x]",
            "[g.rms_norm(row) * column]",
            "[g.rms_norm(x) * w16]",
            "[g.rms_norm(x) * w64]",
            "[x16 * g.rms_norm(x)]",
            "[g.rms_norm(x16) * w]",
            "[w * g.rms_norm(x16)]",
            "[g.rms_norm(x16) * w16]",
        ]
    ],
    lambda can_fuse, outputs: as_truth(can_fuse(*outputs.first_nodes())),
    _matcher(),
    {
        lambda first, second: False: "refuses every pair. Print each of your conditions, to find "
        "the one that is never true.",
        _matcher("norm"): "never checks the first op. The kernel would normalise, whatever it is.",
        _matcher("mul"): "never checks the second op. The kernel would multiply, whatever it is.",
        _matcher("connected"): "assumes that consecutive nodes are connected. The mul need not "
        "read the norm.",
        _matcher("connected", lambda first, second: first is second.operands[0]): "needs the norm "
        "on the left. A product is the same with its operands swapped.",
        _matcher("one use"): "ignores other nodes that read the norm, which the kernel never "
        "stores.",
        _matcher("no output"): "forgets that the caller may want the norm, which `uses` does not "
        "count.",
        _matcher("also", lambda first, second: not second.is_output): "refuses a mul that is an "
        "output. The kernel stores the mul, so anyone may have it.",
        _matcher("shape"): "ignores shapes. The kernel's result has the norm's shape, and a "
        "product can be larger.",
        _matcher("shape", lambda first, second: len(first.shape) == len(second.shape)): "compares "
        "ranks (numbers of axes), not shapes. Broadcasting can enlarge a product without adding an "
        "axis.",
        _matcher("types"): "ignores types. The kernel would misread float16.",
        _matcher("types", lambda first, second: second.dtype == np.float32): "checks only the "
        "product's type. The kernel reads the operands, and their types may differ from it.",
        _matcher("types", lambda first, second: first.dtype == np.float32): "checks only the "
        "norm's type. The kernel reads the weight too.",
        _matcher("types", lambda *pair: _weight(*pair).dtype == np.float32): "checks only the "
        "weight's type. The kernel reads the norm's operand too.",
        _matcher("types", lambda *pair: _weight(*pair).dtype == pair[0].dtype): "checks only that "
        "the two types are equal. Both may be float16.",
    },
    "the answer",
)


def grade_matcher(can_fuse: Function) -> Feedback:
    if fault := MATCHER.fault(can_fuse):
        return not_yet(fault)
    return passed(
        "One condition recognises the pattern, and five more make sure that fusing is safe."
    )


READINGS = {
    "before": (flag.is_present, "It asks only whether the variable is set, to anything at all."),
    "draft": (flag.equals_one, "It compares the result of `atoi` with 1."),
    "merged": (flag.is_nonzero, "Any number but 0 disables it. What does `atoi` make of a word?"),
}
VALUES = "0", "2", "true"


def grade_flag(before: Any, draft: Any, merged: Any) -> Feedback:
    for (name, (is_disabled, reason)), answer in zip(
        READINGS.items(), (before, draft, merged), strict=True
    ):
        answer = [answer] if isinstance(answer, str | int) else answer
        if not isinstance(answer, list | tuple | set) or not (
            given := {str(x).lower() for x in answer}
        ) <= {*VALUES}:
            return not_yet(
                f'For `{name}`, give a list of some of `"0"`, `"2"` and `"true"`, or `[]`.'
            )
        for value in VALUES:
            if (value in given) != is_disabled(value):
                return not_yet(f'Look again at "{value}" under `{name}`. {reason}')
    return passed(
        'The draft fixed "0" but broke "2", and a reviewer caught that. However, "true" used to '
        "disable fusion, and in the merged code it silently does not."
    )


class Element(NamedTuple):
    a: float
    b: float
    factor: float
    bias: float

    def __str__(self) -> str:
        return f"a = {self.a}, b = {self.b}, factor = {self.factor} and bias = {self.bias}"

    def arguments(self) -> tuple[tuple, tuple]:
        a, b, *scalars = np.array([*self, 0], np.float32)
        return (a, b), tuple(scalars)


FORMULA = Specification(
    [Element(4, 1, 2, 0), Element(1.5, -0.25, 0.5, 4), Element(-7, 2.5, -3, 0.125)],
    lambda formula, element: as_number(formula(*element.arguments())),
    lambda x, scalars: (x[0] - x[1]) ** 2 * scalars[0] + scalars[1],
    {
        lambda x, scalars: (x[0] - x[1]) ** 2 * scalars[0]: "leaves out the bias, which is "
        "`scalars[1]`. Add it last.",
        lambda x, scalars: (x[0] - x[1]) * scalars[0] + scalars[1]: "never squares.",
        lambda x, scalars: ((x[0] - x[1]) * scalars[0]) ** 2 + scalars[1]: "scales before it "
        "squares. Subtract, square, and then scale.",
    },
)


def grade_formula(formula: Function) -> Feedback:
    if fault := FORMULA.fault(formula):
        return not_yet(fault)
    try:
        numba.njit(formula)(*FORMULA.cases[0].arguments())
    except Exception as error:  # numba's errors have no common base
        return not_yet(
            f"Right values, but a formula is compiled, and numba refuses it: {why_refused(error)}"
        )
    return passed("Three launches that moved seven arrays have become one launch that moves three.")
