"""Five wrong tables of patterns, each modelled on a bug that llama.cpp has fixed."""

import reprlib
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_attempted, not_yet, passed
from companion.course.fusion_dispatch.refactors import table_with
from companion.course.measure import one_thread
from companion.graph import Pattern, Program, Tensor, eligibility
from companion.graph.eligibility import Group
from companion.graph.nodes import schedule
from companion.graph.patterns import (
    CONV_SILU,
    MATMUL_ADD,
    MATMUL_GLU,
    NORM_MUL,
    NORM_MUL_ADD,
    SOFTCAP,
)
from companion.graph.random_graphs import random_inputs
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, View

MOST_GRAPHS, MOST_NODES, MOST_VALUES = 10, 100, 1_300_000


def _lets_a_taller_bias_in(group: Group) -> str | None:
    matmul, add = group
    is_taller = add.size > matmul.size and add.shape[-1] == matmul.shape[-1]
    return None if is_taller else eligibility.chain(group) or eligibility.no_broadcast(group)


def _first_row_only(group: Group) -> Call:
    def first_row(view: View) -> View:
        return view._replace(shape=view.shape[-1:], strides=view.strides[-1:])

    call = MATMUL_ADD.kernel(group)
    return call._replace(
        result=first_row(call.result), operands=tuple(map(first_row, call.operands))
    )


def _reads_the_norms_second_operand(group: Group) -> str | None:
    norm, mul = group[:2]
    return (
        None if mul.operands[0] is norm or norm.operands[1].shape == mul.shape else "it broadcasts"
    )


def _only_at_an_output(group: Group) -> str | None:
    return None if group[-1].is_output else "its result is used"


# By the letters in the lesson's table: the wrong patterns, and a hint towards a graph.
SUSPECTS: dict[str, tuple[list[Pattern], str]] = {
    "A": (
        table_with((CONV_SILU, {"ops": ["ssm_conv", "|".join(formulas.UNARY)]})),
        "Apply an activation function other than silu directly to a convolution.",
    ),
    "B": (
        table_with(
            *(
                (x, {"checks": [_reads_the_norms_second_operand, *x.checks]})
                for x in (NORM_MUL, NORM_MUL_ADD)
            )
        ),
        "A product is the same in either order, but a matcher may not be. Which side is your "
        "norm on?",
    ),
    "C": (
        table_with(
            (
                MATMUL_ADD,
                {
                    "checks": [eligibility.one_token, _lets_a_taller_bias_in],
                    "kernel": _first_row_only,
                },
            )
        ),
        "The pattern applies only if the product has one row. Add a bias that has several.",
    ),
    "D": (
        table_with((SOFTCAP, {"checks": [*SOFTCAP.checks, _only_at_an_output]})),
        "A test's graph usually ends with the pattern. In a model, something comes after it.",
    ),
    "E": (
        table_with((MATMUL_GLU, {"checks_overlap": False})),
        "Both products must read the very same tensor, so give it a name. Inputs and outputs have "
        "memory of their own, so that tensor must be the result of an op, and another op must "
        "follow the glu. To be reused, it must also have the same size as the glu, and no later "
        "reader.",
    ),
}


def _results(program: Program, y: Tensor) -> np.ndarray:
    return program(random_inputs([y]), out=[np.full(y.shape, np.nan, y.dtype)])[0]


def symptom(y: Tensor, patterns: list[Pattern]) -> str | None:
    """How that table goes wrong on the graph, if it does."""
    right = y.graph.compile([y], True)
    try:
        wrong = y.graph.compile([y], True, patterns=patterns)
    except IndexError:
        return "crashed while matching its pattern"
    if wrong.dispatches == right.dispatches:
        return None
    if len(wrong.dispatches) > len(right.dispatches):
        return "gave the right values, in more launches"
    with one_thread():  # several would race over an overlap, and so differ from run to run
        got, want = _results(wrong, y), _results(right, y)
    if np.allclose(got, want, atol=1e-5, equal_nan=True):
        return "fused what it must not, though at this size the values happen to be right"
    return "gave wrong values"


def grade_graphs(outputs: Any) -> Feedback:
    if not isinstance(outputs, list | tuple) or len(outputs) > MOST_GRAPHS:
        return not_yet(f"Give a list of at most {MOST_GRAPHS} tensors, each the result of a test.")
    if not outputs:
        return not_attempted("Add a tensor to the list for each bug, and run the cell again.")
    caught: dict[str, str] = {}
    for place, y in enumerate(outputs):
        if not isinstance(y, Tensor):
            return not_yet(f"`{reprlib.repr(y)}` is not a tensor. Build each test from `g`'s ops.")
        planned = schedule([y])
        sizes = [node.size for node in planned.nodes + planned.leaves]
        if len(planned.nodes) > MOST_NODES or max(sizes) > MOST_VALUES:
            return not_yet(
                f"tests[{place}] has over {MOST_NODES} nodes, "
                f"or a tensor of over {MOST_VALUES:,} values."
            )
        for letter, (patterns, _) in SUSPECTS.items():
            try:
                found = None if letter in caught else symptom(y, patterns)
            except (ValueError, TypeError, IndexError) as error:
                return not_yet(f"tests[{place}] cannot be run: {error}.")
            caught |= {letter: f"On tests[{place}], {letter} {found}."} if found else {}
    lines = [
        f"Your graphs caught {len(caught)} of {len(SUSPECTS)}.",
        *map(caught.__getitem__, sorted(caught)),
    ]
    for letter, (_, hint) in SUSPECTS.items():
        if letter not in caught:
            return not_yet("\n".join([*lines, f"{letter} still passes. {hint}"]))
    return passed("\n".join(lines))
