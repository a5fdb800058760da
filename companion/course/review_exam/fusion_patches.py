"""The exam's patches to the table of fusions."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from companion.course.review_exam import graphs
from companion.course.review_exam.patch import Claim, Field, Fields, Patch, Rig, is_whole
from companion.graph import PATTERNS, Pattern, eligibility, ops, patterns, program
from companion.graph.eligibility import Group, _differ
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call

LONGEST_SIDE = 256


def _is_shape(value: Any) -> bool:
    is_short = isinstance(value, tuple | list) and len(value) in (1, 2)
    return is_short and all(is_whole(side, 1, LONGEST_SIDE) for side in value)


_SHAPE = f"a tuple such as (64,) or (4, 64), with sides from 1 to {LONGEST_SIDE}"
_OPTIONAL = Field(
    "The shape of another input", f"{_SHAPE}, or None", lambda x: x is None or _is_shape(x), None
)
RIG = Rig(
    "Fusion dispatch",
    "A float32 graph, compiled with fusion on and run on irregular values. Its formula may use "
    f"`+`, `*`, `scale(x, factor, bias)`, {', '.join(f'`{name}`' for name in graphs.UNARY)}, and "
    "each input once.",
    {
        "formula": Field(
            "The graph",
            f"a string of at most {graphs.LONGEST_FORMULA} characters",
            lambda value: isinstance(value, str) and len(value) <= graphs.LONGEST_FORMULA,
        ),
        "a": Field("The shape of input `a`", _SHAPE, _is_shape),
        "b": _OPTIONAL,
        "c": _OPTIONAL,
    },
    graphs.run_formula,
    graphs.expect_formula,
    graphs.formula_objection,
)


def _entries(table: Sequence[Pattern]) -> str:
    return "\n".join(
        f"{x.name}: ops {' '.join(x.ops)}; checks {', '.join(each.__name__ for each in x.checks)}"
        for x in table
    )


def no_broadcast(group: Group) -> str | None:
    for node in group:
        for x in node.operands if node.op not in ("matmul", "mul") else ():
            if _differ(x, node):
                return f"{node} broadcasts an operand from {x.shape} to {node.shape}"
    return None


def _with_new_check(pattern: Pattern) -> Pattern:
    checks = [no_broadcast if x is eligibility.no_broadcast else x for x in pattern.checks]
    return replace(pattern, checks=checks)


def _is_small_gate(case: Fields) -> bool:
    if ast.unparse(graphs.parse(case["formula"])) != "silu(a) * b":
        return False
    a, b = tuple(case["a"]), tuple(case["b"])
    return np.broadcast_shapes(a, b) == a and np.prod(b) < np.prod(a)


GATE = Patch(
    name="gate",
    title="Fuse an activation with a broadcast mul",
    rig=RIG,
    old=eligibility.no_broadcast,
    new=no_broadcast,
    applied=lambda: mock.patch.object(program, "PATTERNS", [*map(_with_new_check, PATTERNS)]),
    description="`silu(a) * b` does not fuse when `b` is one row of weights, because the mul "
    "broadcasts. I cannot see why it should not, so I exempt muls from that check, for every "
    "pattern that uses it.",
    background="A check gives a reason to refuse, or None. `_differ` compares two nodes' shapes. "
    "`ops.elementwise` computes each value of the node that it is given, and broadcasts the "
    "operands to that shape as NumPy does. `one_type` refuses mixed types, and `dense_rows` "
    "an operand with gaps within a row. Below are all the patterns that use this check.",
    context=[
        _entries([x for x in PATTERNS if eligibility.no_broadcast in x.checks]),
        eligibility.chain,
        patterns._unary_mul,
    ],
    tests=[
        {"formula": "silu(a) * b", "a": (4, 64), "b": (64,)},
        {"formula": "silu(a) * b", "a": (4, 64), "b": (4, 64)},
    ],
    claim=Claim(
        "the formula is `silu(a) * b` and a smaller `b` broadcasts to `a`",
        _is_small_gate,
        "launches",
        2,
        {"formula": "silu(a) * b", "a": (256, 256), "b": (256,)},
    ),
)


def _run_of_one_op(group: Group) -> Call:
    if group[0].op == "scale":
        factor = math.prod(node.settings["factor"] for node in group)
        bias = sum(node.settings["bias"] for node in group)
        return ops.elementwise(formulas.scale, group[-1], group[0].operands, (factor, bias))
    operands = group[0].operands[0], *(node.operands[1] for node in group)
    return ops.elementwise(ops.SIMPLE[group[0].op], group[-1], operands)


_MULTI_SCALE = Pattern(
    "multi_scale", ["scale"] * 8, _run_of_one_op, [eligibility.chain, eligibility.float32], 2
)


def _is_all_scales(case: Fields) -> bool:
    names = [x.id for x in ast.walk(graphs.parse(case["formula"])) if isinstance(x, ast.Name)]
    return names.count("scale") == len(names) - 1 > 1  # the one other name is the input


SCALES = Patch(
    name="scales",
    title="Fuse a run of scales",
    rig=RIG,
    old=patterns._run_of_one_op,
    new=_run_of_one_op,
    applied=lambda: mock.patch.object(program, "PATTERNS", [*PATTERNS, _MULTI_SCALE]),
    description="Runs of adds and of muls fuse, but each `scale` is still a launch. A run of two "
    "to eight scales is itself a scale, so it needs no new kernel. I fold the numbers on the host, "
    "and add the entry below to the end of the table.",
    background="This function makes the kernel call for a group of nodes that has passed its "
    "checks. `ops.elementwise` applies a formula, with the scalars that it is given last.",
    context=[_entries([_MULTI_SCALE]), formulas.scale],
    tests=[
        {"formula": "scale(scale(a, 3), 0.5, 1)", "a": (3, 17)},
        {"formula": "scale(scale(a, 2, 3), 1, -1)", "a": (3, 17)},
        {"formula": "scale(scale(scale(a, -2), 3), 0.25) * b", "a": (3, 17), "b": (17,)},
    ],
    claim=Claim(
        "the formula is nothing but two or more scales",
        _is_all_scales,
        "launches",
        2,
        {"formula": "scale(scale(scale(a, 8), 0.125), 3, 1)", "a": (256, 256)},
    ),
)
