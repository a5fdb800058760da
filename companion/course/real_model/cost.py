"""The time of a step of the model, from its launches, bytes and arithmetic."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, GREEN, MODELLED, ORANGE, Caption
from companion.course.real_model import counts
from companion.hardware.timing import format_time
from companion.llama import Changes


class Machine(NamedTuple):
    launch_us: float
    bytes_per_us: float
    flops_per_us: float


# Round figures, of the order that `kernel-review bench` records.
LAPTOP, PYTHON, GRAPH = "One CPU core", "H100, launched from Python", "H100, CUDA graph"
MACHINES = {
    LAPTOP: Machine(5, 18e3, 90e3),
    PYTHON: Machine(5, 3e6, 60e6),
    GRAPH: Machine(2, 3e6, 60e6),
}
PARTS = {"launching": (ORANGE, "//"), "moving bytes": (BLUE, ""), "arithmetic": (GREEN, "..")}


def _costs_us(machine: Machine, changes: Changes, tokens: int, earlier: int) -> np.ndarray:
    """A product does a multiply and an add for each of its results, at each step along K."""
    program = counts.program(changes, tokens, earlier)
    flops = sum(2 * x.size * x.operands[0].shape[-1] for x in program.nodes if x.op == "matmul")
    return np.array(
        [
            len(program.dispatches) * machine.launch_us,
            counts.total_bytes(program.dispatches) / machine.bytes_per_us,
            flops / machine.flops_per_us,
        ]
    )


def _draw(figure: Figure, machine: str, tokens: int, earlier: int) -> Caption:
    versions = {"no fusion": Changes(fusion=False), "fused": Changes()}
    costs = np.array([_costs_us(MACHINES[machine], x, tokens, earlier) for x in versions.values()])
    axes, total = figure.subplots(), costs.sum(axis=1)
    figure.subplots_adjust(left=0.11, right=0.78, top=0.95, bottom=0.32)
    for place, (part, (colour, hatch)) in enumerate(PARTS.items()):
        bars = axes.barh(
            [*versions], costs[:, place] / 1e3, left=costs[:, :place].sum(axis=1) / 1e3,
            color=colour, hatch=hatch, label=part,
        )  # fmt: skip
    axes.bar_label(bars, [*map(format_time, total)], padding=3)
    axes.set(xlim=(0, 1.2 * total[0] / 1e3), ylim=(1.6, -0.6), xlabel="ms for the whole step")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    largest = costs[1].argmax()
    return Caption(
        MODELLED,
        f"Fused, each token costs {format_time(total[1] / tokens)}, of which "
        f"{costs[1, largest] / total[1]:.0%} is {[*PARTS][largest]}. Fusion gains "
        f"{total[0] / total[1]:.2f}×.",
    )


def explore_cost() -> Explorer:
    controls = {
        "machine": menu("Machine", [*MACHINES]),
        "tokens": slider("Tokens at once", [1, 4, 16, 64, 256]),
        "earlier": slider("Tokens so far", [16, 64, 1024, 4096, 7936]),
    }
    presets = {
        "Decoding on a CPU": {"machine": LAPTOP, "tokens": 1, "earlier": 64},
        "Decoding on a GPU": {"machine": PYTHON, "tokens": 1, "earlier": 64},
        "Prefill on a CPU": {"machine": LAPTOP, "tokens": 256, "earlier": 64},
    }
    return Explorer(_draw, 1.9, controls, presets)
