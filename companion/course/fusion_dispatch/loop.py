"""The picture of the dispatch loop, stopped after any number of iterations."""

import textwrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from companion import Graph
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import GREY, MODELLED, ORANGE, PALE_BLUE, RED, Caption
from companion.graph import PATTERNS, Tensor
from companion.graph.patterns import NORM_MUL
from companion.graph.walk import Dispatch

WIDTH, HIDDEN, MOST_NODES = 512, 2048, 7
ORDERS = {
    "upstream's order": PATTERNS,
    "norm_mul first": (NORM_MUL, *(each for each in PATTERNS if each is not NORM_MUL)),
}
_DONE: Any = {"facecolor": PALE_BLUE, "edgecolor": "#555"}
_WAITING: Any = {"facecolor": "white", "edgecolor": "#555", "linestyle": ":"}


def _norm_and_gate(g: Graph, keeps_weighted: bool) -> list[Tensor]:
    x = g.input("x", (8, WIDTH))
    weighted = g.rms_norm(x) * g.input("w", WIDTH)
    return [g.silu(weighted + g.input("r", x.shape)) * x, *[weighted] * keeps_weighted]


def _feed_forward(g: Graph, tokens: int) -> list[Tensor]:
    x = g.input("x", (tokens, WIDTH))
    gate, up = (g.input(name, (HIDDEN, WIDTH)).T for name in ("gate", "up"))
    normed = g.rms_norm(x) * g.input("w", WIDTH)
    return [g.glu(normed @ gate, normed @ up) @ g.input("down", (WIDTH, HIDDEN)).T + x]


GRAPHS = {
    "silu(norm(x) * w + r) * x": lambda g: _norm_and_gate(g, False),
    "the same, with node 1 an output": lambda g: _norm_and_gate(g, True),
    "three matmuls, 1 token": lambda g: _feed_forward(g, 1),
    "three matmuls, 8 tokens": lambda g: _feed_forward(g, 8),
}


def _totals(dispatches: list[Dispatch]) -> str:
    moved = sum(each.bytes_moved for each in dispatches)
    return f"{len(dispatches)} launch{'es' * (len(dispatches) != 1)} and {moved / 1024:,.0f} KiB"


def _draw(figure: Figure, graph: str, order: str, turns: int) -> Caption:
    outputs = GRAPHS[graph](g := Graph())
    program = g.compile(outputs, True, patterns=ORDERS[order])
    made = program.dispatches[:turns]
    cursor = made[-1].nodes[-1] + 1 if made else 0
    axes = figure.add_axes((0.01, 0.48, 0.8, 0.5), xlim=(-0.6, MOST_NODES + 0.3), ylim=(-1.3, 1.3))
    axes.set_axis_off()
    for i, node in enumerate(program.nodes):
        axes.add_patch(Rectangle((i - 0.46, -0.4), 0.92, 0.8, **_DONE if i < cursor else _WAITING))
        axes.text(i, 0, f"{i}\n{node.op}", ha="center", va="center", fontsize=9)
    for name, nodes, *_ in made:
        left, right = nodes[0] - 0.44, nodes[-1] + 0.44
        colour = ORANGE if len(nodes) > 1 else GREY
        axes.plot([left, left, right, right], [-0.5, -0.65, -0.65, -0.5], color=colour)
        axes.text(
            (left + right) / 2, -0.75, name if len(nodes) > 1 else "alone", ha="center", va="top"
        )
    axes.plot(cursor, 0.62, "v", color="black")
    axes.text(cursor, 0.8, f"i = {cursor}", ha="center")

    latest = made[-1] if made else None
    missed = {
        x.pattern: x.reason for x in program.refusals if latest and x.nodes[0] == latest.nodes[0]
    }
    figure.text(0.83, 0.94, "Pattern table", weight="bold")
    for place, pattern in enumerate(ORDERS[order]):
        won = latest is not None and pattern.name == latest.name
        mark, colour = (
            ("✓", "black") if won else ("✗", RED) if pattern.name in missed else ("", GREY)
        )
        figure.text(0.83, 0.875 - 0.064 * place, f"{pattern.name} {mark}", color=colour, fontsize=9)
    lines = [
        f"So far: {_totals(made)}.",
        f"Unfused, the whole graph takes {_totals(g.compile(outputs, False).dispatches)}.",
    ]
    refusals = [f"✗ Not {name}: {reason}." for name, reason in missed.items()]
    figure.text(0.02, 0.46, "\n".join(lines), va="top", linespacing=1.5)
    wrapped = "\n".join(textwrap.fill(line, 90) for line in refusals)
    figure.text(0.02, 0.3, wrapped, va="top", color=RED, linespacing=1.5)
    handles = [
        Patch(**_DONE, label="launched"),
        Patch(**_WAITING, label="waiting"),
        Line2D([], [], color=ORANGE, label="one fused launch"),
        Line2D([], [], color="black", marker="v", linestyle="", label="the loop's place"),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=4)
    state = "has finished" if cursor == len(program.nodes) else f"is at node {cursor}"
    return Caption(MODELLED, f"The loop {state}, after {_totals(made)}.")


def explore_loop() -> Explorer:
    controls = {
        "graph": menu("Graph", list(GRAPHS)),
        "order": menu("Table", list(ORDERS)),
        "turns": slider("Loop iterations", range(MOST_NODES + 1)),
    }
    (norm, kept, _, batch), (usual, short_first) = GRAPHS, ORDERS
    presets = {
        "The first iteration": {"graph": norm, "order": usual, "turns": 1},
        "The short pattern first": {"graph": norm, "order": short_first, "turns": 3},
        "Node 1 is an output": {"graph": kept, "order": usual, "turns": 1},
        "A batch of tokens": {"graph": batch, "order": usual, "turns": 2},
    }
    return Explorer(_draw, 2.9, controls, presets)
