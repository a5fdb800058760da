"""The pass on a bare chain of ops, with the old rule, the new one, and new ones that went wrong."""

import itertools
from collections.abc import Callable, Sequence

from companion.graph.marks import Marks
from companion.graph.super_kernels import rule
from companion.graph.super_kernels.rule import Rule, Rules
from companion.graph.super_kernels.scopes import Scopes, Step

Pass = Callable[[Sequence[Marks]], list[list[int]]]
FLAGS = "collective", "supported", "simt", "supports_device_tiling", "tiling_sunk"
ROWS = [dict(zip(FLAGS, row, strict=True)) for row in itertools.product([False, True], repeat=5)]


def op(
    *, collective: bool = False, supported: bool = True, simt: bool = False,
    supports_device_tiling: bool = False, tiling_sunk: bool = False,
) -> Marks:  # fmt: skip
    """An op in the scope. By default it is an ordinary one, which may join."""
    return Marks(supported, simt, collective, supports_device_tiling, tiling_sunk, scope="scope")


def _pass_with(label_rule: Rule) -> Pass:
    def group(ops: Sequence[Marks]) -> list[list[int]]:
        """The super kernels that a chain of those ops becomes, each as the places of its ops."""
        if isinstance(ops, Marks) or not all(isinstance(each, Marks) for each in ops):
            raise TypeError("give a list of ops, as in [op(), op(simt=True)]")
        steps = [Step(place, "op", marks) for place, marks in enumerate(ops)]
        scopes = Scopes(steps, Rules(label_rule, rule.breaks_scope))
        return [list(kernel.members) for kernel in scopes.super_kernels]

    return group


def _also_excluding(is_excluded: Callable[[Marks], bool]) -> Pass:
    return _pass_with(lambda op: "it is excluded" if is_excluded(op) else rule.before(op))


old_pass, new_pass = _pass_with(rule.before), _pass_with(rule.merged)
# The ops of the change's three tests.
TESTED = (
    op(tiling_sunk=True),
    op(supported=False, tiling_sunk=True),
    op(simt=True, tiling_sunk=True),
)

# Each wrong version's fault, and a hint towards it that stops short of the answer.
SUSPECTS = {
    old_pass: ("lacks the new condition", "is the old code. Which row tells it from the new?"),
    _also_excluding(lambda op: not op.collective and op.supports_device_tiling): (
        "ignores `tiling_sunk`",
        "excludes every op that supports device tiling. When should such an op stay in?",
    ),
    _also_excluding(lambda op: not op.collective and not op.tiling_sunk): (
        "ignores `supports_device_tiling`",
        "demands sunk tiling of every op, even one that has none to sink.",
    ),
    _also_excluding(lambda op: op.needs_host_tiling): (
        "puts the new condition first",
        "has the new lines at the top of the function. Which kind of op used to return early?",
    ),
}
