"""The exam's patches to the super-kernel pass."""

from typing import Any
from unittest import mock

import numpy as np

from companion import Graph
from companion.course.review_exam import graphs
from companion.course.review_exam.patch import Claim, Expected, Field, Patch, Rig, Run, flag
from companion.graph import Pattern, walk
from companion.graph.eligibility import Group, marked_alike, self_contained
from companion.graph.marks import Marks
from companion.graph.super_kernels import building, rule
from companion.kernels.nn.calls import Call

MOST_OPS, SHAPES = 64, {"x": (4, 64)}
# Each word's op, and its attributes.
WORDS: dict[str, tuple[str, dict[str, bool]]] = {
    **{name: (name, {}) for name in ("relu", "square", "tanh", "sigmoid")},
    "simt": ("tanh", {"simt": True}),
    "unsupported": ("tanh", {"supported": False}),
}


def _is_chain(value: Any) -> bool:
    words = value.split() if isinstance(value, str) else []
    return 1 <= len(words) <= MOST_OPS and set(words) <= WORDS.keys()


def _run(ops: str, scope: bool) -> Run:
    g = Graph()
    y = g.input("x", SHAPES["x"])
    with g.scope("step" if scope else None):
        for op, attributes in map(WORDS.__getitem__, ops.split()):
            with g.attributes(**attributes):
                y = getattr(g, op)(y)
    return graphs.run_graph(y, graphs.values_of(SHAPES))


def _expect(ops: str, scope: bool) -> Expected:
    y = graphs.values_of(SHAPES)["x"].astype(np.float64)
    for word in ops.split():
        y = graphs.UNARY[WORDS[word][0]](y)
    return graphs.expected(y)


RIG = Rig(
    "Super kernels",
    "A chain of ops on one stream, each applied to the last one's result, compiled with fusion on "
    "and run on 4×64 irregular values. `simt` and `unsupported` are each a tanh, marked as such.",
    {
        "ops": Field(
            "The chain, in order",
            f"a string of 1 to {MOST_OPS} words, separated by spaces, from {', '.join(WORDS)}",
            _is_chain,
        ),
        "scope": flag("Whether the chain is in a scope", True),
    },
    _run,
    _expect,
)


def tuned(op: Marks) -> str | None:
    if op.collective:
        return None
    if not op.supported:
        return "it has no support for super kernels"
    if op.supports_device_tiling and not op.tiling_sunk and op.reuses_binary:
        return "its tiling is not sunk"
    return None


_LAYER = " ".join(["relu tanh"] * 4 + ["simt"] + ["tanh relu"] * 4)
SIMT = Patch(
    name="simt",
    title="Let SIMT ops join",
    rig=RIG,
    old=rule.tuned,
    new=tuned,
    applied=lambda: mock.patch.dict(rule.STRATEGIES, tuned=rule.Rules(tuned, tuned)),
    description="We took the SIMT condition from Ascend, where such ops need other hardware. Our "
    "super kernel runs on CUDA or a CPU, where they are like any other. Without the condition, a "
    "long scope is no longer cut at each one.",
    background="This is the rule of our `tuned` pass, which has no second copy. It returns a "
    "reason to exclude an op, or None. Before the rule runs, the function below marks an op as "
    "unsupported unless `can_walk` says that the super kernel holds its code.",
    context=[building._step],
    tests=[
        {"ops": "relu simt tanh"},
        {"ops": "simt simt"},
        {"ops": "relu simt unsupported tanh"},
    ],
    claim=Claim(
        "a scope has at least 16 ops, a SIMT op among them and none unsupported",
        lambda case: (
            case["scope"]
            and len(words := case["ops"].split()) >= 16
            and "simt" in words
            and "unsupported" not in words
        ),
        "launches",
        8,
        before={"ops": _LAYER, "scope": False},
        after={"ops": _LAYER, "scope": True},
    ),
)


def _why_not(pattern: Pattern, group: Group) -> str | None:
    for check in self_contained, marked_alike, *pattern.checks:
        if isinstance(reason := check(group), str):
            return reason
        if reason is not None:
            raise TypeError(
                f"a check of {pattern.name} gave {reason!r}; it must be a reason or None"
            )
    call = pattern.kernel(group)
    if not isinstance(call, Call):
        raise TypeError(
            f"the kernel of {pattern.name} gave {call!r:.80}; it must give elementwise(...)"
        )
    for node in group[:-1]:
        if any(view is node.view for view in call.operands):
            return f"its kernel would read {node}, which fusing never stores"
    if call.result.buffer != group[-1].view.buffer:
        raise ValueError(f"the kernel of {pattern.name} must store the last node, {group[-1]}")
    if pattern.checks_overlap and call.overwrites():
        return f"{group[-1]} overlaps an operand, and would overwrite values that are still needed"
    return None


FUSE_IN_SCOPE = Patch(
    name="fuse-in-scope",
    title="Fuse inside a scope too",
    rig=RIG,
    old=walk._why_not,
    new=_why_not,
    applied=lambda: mock.patch.object(walk, "_why_not", _why_not),
    description="A super kernel saves launches but no bytes, and yet we turn some fusions down "
    "just because they are in a scope. I remove that special case, so a pattern such as relu then "
    "square fuses wherever it stands.",
    background="This function returns a reason not to fuse a group of nodes, or None. `can_walk` "
    "says whether the super kernel holds the code for a call. It holds relu and square, but not "
    "their fused kernel. After fusion, the function below describes each launch to the "
    "super-kernel pass.",
    context=[building._step],
    tests=[
        {"ops": "relu square"},
        {"ops": "relu square simt tanh sigmoid"},
        {"ops": "tanh relu square tanh", "scope": False},
        {"ops": "tanh square relu tanh"},
    ],
    claim=Claim(
        "a scope is just relu then square",
        lambda case: case["scope"] and case["ops"].split() == ["relu", "square"],
        "bytes moved",
        2,
        {"ops": "relu square", "scope": True},
    ),
)
