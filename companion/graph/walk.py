"""What a dispatch loop works with: the nodes, and the launches and refusals that it has made."""

from collections.abc import Sequence
from typing import NamedTuple

from companion.graph import ops
from companion.graph.eligibility import Group, marked_alike, self_contained
from companion.graph.nodes import Node
from companion.graph.patterns import Pattern
from companion.kernels.formats import bytes_of
from companion.kernels.nn.calls import Call, can_walk


class Dispatch(NamedTuple):
    name: str  # of the pattern or the super kernel, or of the op if it runs alone
    nodes: Sequence[int]
    ops: tuple[str, ...]
    bytes_moved: int  # reading each operand once, and writing the result

    @classmethod
    def of_all(cls, name: str, parts: Sequence["Dispatch"]) -> "Dispatch":
        """A super kernel. It moves every byte that its parts would."""
        nodes = tuple(place for part in parts for place in part.nodes)
        names = tuple(op for part in parts for op in part.ops)
        return cls(name, nodes, names, sum(part.bytes_moved for part in parts))


class Refusal(NamedTuple):
    nodes: range
    pattern: str
    reason: str


def _bytes_moved(group: Group) -> int:
    last = group[-1]
    operands = {x for node in group for x in node.operands}.difference(group)
    written = last.size
    if last.op == "set_rows":
        written = last.operands[0].size
        operands.discard(last.operands[2])
    if last.op == "get_rows":  # it reads only those rows
        return last.size * last.dtype.itemsize + bytes_of(last.size, last.operands[0].dtype)
    return written * last.dtype.itemsize + sum(bytes_of(x.size, x.dtype) for x in operands)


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
    would_cut_scope = group[0].marks.scope is not None and not can_walk(call)
    if would_cut_scope and all(node.is_free or can_walk(ops.alone(node)) for node in group):
        return "a super kernel has the code of these ops, and not of their fusion"
    return None


class Walk:
    def __init__(self, nodes: list[Node], patterns: Sequence[Pattern], fuses: bool) -> None:
        self.nodes, self.patterns, self.fuses = nodes, patterns, fuses
        self.dispatches: list[Dispatch] = []
        self.calls: list[Call] = []
        self.refusals: list[Refusal] = []

    def match(self, i: int, pattern: Pattern) -> int:
        """How many nodes from `i` on the pattern can fuse, or 0. A near miss is noted."""
        longest, shortest = 0, pattern.shortest or len(pattern.ops)
        for choices in pattern.choices:
            if i + longest == len(self.nodes) or self.nodes[i + longest].op not in choices:
                break
            longest += 1
        if longest < shortest:
            return 0
        count, reason = shortest, _why_not(pattern, self.nodes[i : i + shortest])
        if reason:
            self.refusals.append(Refusal(range(i, i + count), pattern.name, reason))
            return 0
        refusal = None  # a run takes as many nodes as it can
        for count in range(longest, shortest - 1, -1):
            if count == shortest or not (reason := _why_not(pattern, self.nodes[i : i + count])):
                break
            refusal = Refusal(range(i, i + count), pattern.name, reason)
        self.refusals += [refusal] if refusal else []
        return count

    def launch(self, i: int, count: int = 1, pattern: Pattern | None = None) -> None:
        group = self.nodes[i : i + count]
        call = pattern.kernel(group) if pattern else ops.alone(group[0])
        if 0 not in call.result.shape:
            name, names = pattern.name if pattern else group[0].op, tuple(x.op for x in group)
            self.dispatches.append(Dispatch(name, range(i, i + count), names, _bytes_moved(group)))
            self.calls.append(call)
