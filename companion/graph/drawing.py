"""A program as a strip of nodes, in HTML that needs no library and suits either theme."""

from html import escape

from companion.graph.nodes import Node
from companion.graph.walk import Dispatch, Refusal

MOST_SHOWN = 200


def span(nodes: range) -> str:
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


def as_html(nodes: list[Node], dispatches: list[Dispatch], refusals: list[Refusal]) -> str:
    fused = {each.nodes[0]: each for each in dispatches if len(each.nodes) > 1}
    groups, i = [], 0
    while i < min(len(nodes), MOST_SHOWN):
        places, label = range(i, i + 1), ""
        if i in fused:
            places = fused[i].nodes
            label = (
                '<div style="height:4px;margin:1px;border:2px solid #E69F00;border-top:0"></div>'
                f'<div style="text-align:center"><small>{escape(str(fused[i].name))}</small></div>'
            )
        groups.append(f"<div>{''.join(_box(nodes[place]) for place in places)}{label}</div>")
        i = places.stop
    if i < len(nodes):
        groups.append(f"<div>and {len(nodes) - i:,} more</div>")
    notes = "".join(
        f"<div>✗ Not <b>{escape(str(pattern))}</b> on {span(places)}: {escape(reason)}.</div>"
        for places, pattern, reason in refusals
        if places[0] < i
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:62em;line-height:1.5">'
        f'<div style="display:flex;flex-wrap:wrap;gap:4px 6px">{"".join(groups)}</div>'
        f"<div>{totals(dispatches)}</div>{notes}</div>"
    )
