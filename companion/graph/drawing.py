"""A program as text, and as a strip of nodes in plain HTML that suits either theme."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape

from companion.graph.nodes import Node
from companion.graph.super_kernels.building import Built
from companion.graph.walk import Dispatch, Walk

MOST_SHOWN = 200


def span(nodes: Sequence[int]) -> str:
    if nodes[-1] - nodes[0] >= len(nodes):
        return f"nodes {', '.join(map(str, nodes))}"
    return f"node {nodes[0]}" if len(nodes) == 1 else f"nodes {nodes[0]}-{nodes[-1]}"


def totals(dispatches: list[Dispatch]) -> str:
    moved = sum(each.bytes_moved for each in dispatches)
    return f"{len(dispatches):,} launch{'es' * (len(dispatches) != 1)}, moving {moved:,} bytes."


def _box(node: Node) -> str:
    look = "1px dashed #888" if node.is_free else "1px solid #888;background:#0072B230"
    return (
        f'<span style="display:inline-block;margin:1px;padding:1px 5px;border:{look}">'
        f"<small>{node.place}</small> {node.op}</span>"
    )


def _scope_notes(built: Built) -> list[tuple[int, str]]:
    """Each with the place of the node that it is about."""
    verbs = {
        "excluded": "loses an op",
        "cut": "is cut",
        "bypassed": "is bypassed, and gets no super kernel",
    }
    return [(x.place, f"Scope {x.scope!r} {verbs[x.kind]}: {x.reason}.") for x in built.notes]


def as_text(walk: Walk, built: Built, why_unfused: str | None) -> str:
    remarks = defaultdict(list)
    for each in walk.dispatches:
        if len(each.nodes) > 1 and walk.nodes[each.nodes[0]].marks.scope is not None:
            remarks[each.nodes[0]].append(f"{span(each.nodes)} fused as {each.name}")
    for places, pattern, reason in walk.refusals:
        remarks[places[0]].append(f"not {pattern} on {span(places)}: {reason}")
    for number, sender, receiver, in_memory in built.events:
        kind = "memory event" if in_memory else "event"
        remarks[receiver].append(f"node {receiver} waits for {kind} {number}, from node {sender}")
    kernel_of = {place: kernel for kernel in built.super_kernels for place in kernel.members}
    lines = [totals(built.dispatches)]
    lines += [f"Fusion is off, because {why_unfused}."] * bool(why_unfused)
    for name, nodes, ops, _ in built.dispatches:
        how = f" (fused as {name})" * (len(nodes) > 1)
        if kernel := kernel_of.get(nodes[0]):
            resumed = ", resumed after its wait" * (nodes[0] != kernel.members[0])
            how = f" (super kernel {name}, on stream {kernel.stream}{resumed})"
        lines.append(f"{span(nodes)}: {', '.join(ops)}{how}")
        lines += [f"    {remark}" for place in nodes for remark in remarks[place]]
    lines += [note for _, note in _scope_notes(built)]
    leaves = {
        x for node in walk.nodes for x in (node, *node.operands) if x.is_free or not x.operands
    }
    if count := sum(x.marks.scope is not None for x in leaves):
        lines.append(
            f"{count} input(s), constant(s) or view(s) lose their labels, having no launch."
        )
    return "\n".join(lines)


def _bracket(name: str, colour: str, line: str) -> str:
    return (
        f'<div style="height:4px;margin:1px;border:2px {line} {colour};border-top:0"></div>'
        f'<div style="text-align:center"><small>{escape(str(name))}</small></div>'
    )


def _row(parts: Iterable[str]) -> str:
    return f'<div style="display:flex;flex-wrap:wrap;gap:4px 6px">{"".join(parts)}</div>'


def as_html(walk: Walk, built: Built) -> str:
    nodes, fused = walk.nodes, {x.nodes[0]: x for x in walk.dispatches if len(x.nodes) > 1}
    names = {place: kernel.name for kernel in built.super_kernels for place in kernel.members}
    groups: list[tuple[str | None, str]] = []  # the super kernel, and the boxes
    i = 0
    while i < min(len(nodes), MOST_SHOWN):
        places = fused[i].nodes if i in fused else [i]
        label = _bracket(fused[i].name, "#E69F00", "solid") if i in fused else ""
        owner = groups[-1][0] if groups and nodes[i].is_free else names.get(i)
        groups.append((owner, f"<div>{''.join(_box(nodes[x]) for x in places)}{label}</div>"))
        i = places[-1] + 1
    parts = []
    for name, run in itertools.groupby(groups, lambda group: group[0]):
        boxes = [text for _, text in run]
        bracket = _bracket(f"super kernel {name}", "#009E73", "dashed")
        parts += boxes if name is None else [f"<div>{_row(boxes)}{bracket}</div>"]
    if i < len(nodes):
        parts.append(f"<div>and {len(nodes) - i:,} more</div>")
    notes = [
        f"<div>✗ Not <b>{escape(str(pattern))}</b> on {span(places)}: {escape(reason)}.</div>"
        for places, pattern, reason in walk.refusals
        if places[0] < i
    ]
    notes += [f"<div>✂ {escape(note)}</div>" for place, note in _scope_notes(built) if place < i]
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:62em;line-height:1.5">'
        f"{_row(parts)}<div>{totals(built.dispatches)}</div>{''.join(notes)}</div>"
    )
