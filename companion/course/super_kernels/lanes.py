"""The picture of ops in their streams, with the scope's cuts, beside the rule's truth table."""

import itertools
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import GREEN, MODELLED, ORANGE, PALE_BLUE, RED, Caption
from companion.course.super_kernels.patches import ROWS, TESTED, op
from companion.graph.marks import Marks
from companion.graph.super_kernels import rule
from companion.graph.super_kernels.scopes import Scopes, Step

KINDS = {
    "op": op(),
    "SIMT": op(simt=True),
    "attention, unsunk": op(supports_device_tiling=True),
    "attention, sunk": op(supports_device_tiling=True, tiling_sunk=True),
}
Chain = list[tuple[int, str]]  # each op's stream and kind
TWO_STREAMS: Chain = [
    (1, "op"), (1, "op"), (2, "op"), (1, "attention, unsunk"),
    (2, "op"), (1, "op"), (2, "SIMT"), (2, "op"),
]  # fmt: skip
_IN: Any = {"facecolor": PALE_BLUE, "edgecolor": "#555"}
_OUT: Any = {"facecolor": "white", "edgecolor": "#555", "hatch": "////"}


def scopes_of(chain: Chain, strategy: str = "merged") -> Scopes:
    steps = [
        Step(place, kind, KINDS[kind]._replace(stream=stream))
        for place, (stream, kind) in enumerate(chain, 1)
    ]
    return Scopes(steps, rule.STRATEGIES[strategy])


def _draw_lanes(axes: Any, chain: Chain, scopes: Scopes) -> None:
    axes.set(xlim=(0.4, len(chain) + 0.6), ylim=(4.3, 0.4), xticks=[])
    axes.set_yticks([1, 2, 3], [f"stream {stream}" for stream in (1, 2, 3)])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    members = {place for kernel in scopes.super_kernels for place in kernel.members}
    for stream in 1, 2, 3:
        axes.axhline(stream, color="#ccc", zorder=0)
    for note in scopes.notes:
        if note.kind == "cut":
            axes.plot([note.place] * 2, [0.45, 3.9], "--", color=RED, zorder=0.5)
    for place, (stream, kind) in enumerate(chain, 1):
        look = _IN if place in members else _OUT
        axes.add_patch(Rectangle((place - 0.46, stream - 0.36), 0.92, 0.72, **look))
        label = f"{place}\n{kind.split(', ')[-1]}".removesuffix("\nop")
        plate = {"facecolor": look["facecolor"], "edgecolor": "none", "pad": 0.5}
        axes.text(place, stream, label, ha="center", va="center", fontsize=8, bbox=plate)
    for count, kernel in enumerate(scopes.super_kernels, 1):
        left, right = kernel.members[0] - 0.44, kernel.members[-1] + 0.44
        axes.plot([left, left, right, right], [3.55, 3.7, 3.7, 3.55], color=GREEN, linewidth=2)
        axes.text((left + right) / 2, 3.8, f"kernel {count}", ha="center", va="top", fontsize=9)


def _cell(marks: Marks) -> tuple[int, int]:
    x = 2 * marks.supports_device_tiling + marks.tiling_sunk
    return x, 4 * marks.collective + 2 * marks.supported + marks.simt


def _true_flags(*flags: str) -> list[str]:
    """A label for each combination, in the order of `_cell`."""
    combinations = itertools.product([False, True], repeat=len(flags))
    return [", ".join(itertools.compress(flags, bits)) or "none" for bits in combinations]


def _draw_table(axes: Any, strategy: str, chosen: Marks) -> None:
    for marks in (op(**row) for row in ROWS):
        x, y = _cell(marks)
        look = _OUT if rule.STRATEGIES[strategy].for_labels(marks) else _IN
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, **look | {"edgecolor": "#aaa"}))
    axes.plot(*zip(*map(_cell, TESTED), strict=True), "o", color="black")
    axes.plot(*_cell(chosen), "s", markersize=15, mfc="none", mec=ORANGE, mew=2.5)
    axes.set(xlim=(-0.5, 3.5), ylim=(7.5, -0.5))
    axes.set_xticks(range(4), _true_flags("device tiling", "sunk"), rotation=30, ha="right")
    axes.set_yticks(range(8), _true_flags("collective", "supported", "simt"))
    axes.tick_params(length=0, labelsize=8)
    axes.set_title("The flags that are true", fontsize=9)


def _draw(figure: Figure, strategy: str, kind: str, stream: int) -> Caption:
    chain = [*TWO_STREAMS[:3], (stream, kind), *TWO_STREAMS[4:]]
    scopes = scopes_of(chain, strategy)
    _draw_lanes(figure.add_axes((0.09, 0.2, 0.51, 0.75)), chain, scopes)
    _draw_table(figure.add_axes((0.83, 0.33, 0.15, 0.59)), strategy, KINDS[kind])
    groups = [list(kernel.members) for kernel in scopes.super_kernels]
    outcome = f"The super kernels are {', '.join(map(str, groups))}."
    if KINDS[kind].needs_host_tiling and any(4 in group for group in groups):
        outcome += " The one with op 4 cannot be built."
    handles = [
        Patch(**_IN, label="may join"),
        Patch(**_OUT, label="excluded"),
        Line2D([], [], color=RED, linestyle="--", label="cut"),
        Line2D([], [], color="black", marker="o", ls="", label="in the patch's tests"),
        Line2D([], [], marker="s", ms=9, mfc="none", mec=ORANGE, mew=2, ls="", label="op 4"),
    ]
    figure.legend(handles=handles, loc="lower left", ncols=5, columnspacing=1.2)
    return Caption(MODELLED, outcome)


def explore_scopes() -> Explorer:
    controls = {
        "strategy": menu("Rule", ["before", "merged"]),
        "kind": menu("Op 4 is", [*KINDS][1:]),
        "stream": slider("Op 4's stream", [1, 2, 3]),
    }
    unsunk = {"strategy": "merged", "kind": "attention, unsunk", "stream": 1}
    presets = {
        "Sunk": unsunk | {"kind": "attention, sunk"},
        "As in the exercise": unsunk,
        "The old rule": unsunk | {"strategy": "before"},
        "A stream of its own": unsunk | {"stream": 3},
    }
    return Explorer(_draw, 3.3, controls, presets)
