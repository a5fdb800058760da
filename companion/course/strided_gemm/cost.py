"""A model of what the scratch copy costs: arithmetic and memory traffic, one after the other."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, GREY, MODELLED, PALE_BLUE, RED, Caption, plain_log_ticks

DEPTHS = [2**power for power in range(13)]
BALANCES = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50]
VALUE_BYTES = 4
COPY_ACCESSES = 4  # two copies, each of which reads and writes


def time_parts(k: Any, balance: float) -> tuple[Any, float, float]:
    """For one value of C, in the time of one FLOP: the sum over K, the store, and the copies."""
    access = VALUE_BYTES * balance
    return 2 * k, access, COPY_ACCESSES * access


def slowdown(k: Any, balance: float) -> Any:
    arithmetic, store, copies = time_parts(k, balance)
    return 1 + copies / (arithmetic + store)


def _draw(figure: Figure, k: int, balance: int) -> Caption:
    bars, curve = figure.subplots(1, 2)
    figure.subplots_adjust(left=0.13, right=0.97, top=0.84, bottom=0.2, wspace=0.25)
    arithmetic, store, copies = time_parts(k, balance)
    direct, ways = arithmetic + store, ["scratch copy", "direct"]
    bars.barh(ways, arithmetic / direct, color=BLUE, label="arithmetic")
    bars.barh(ways, store / direct, left=arithmetic / direct, color=PALE_BLUE, label="writing C")
    bars.barh(
        ways[0],
        copies / direct,
        left=1,
        color=RED,
        hatch="//",
        edgecolor="white",
        label="the two copies",
    )
    bars.set(xlim=(0, 5.1), xlabel="time ÷ direct")
    figure.legend(loc="upper left", ncols=3, bbox_to_anchor=(0.1, 0.99))

    depths = np.geomspace(1, DEPTHS[-1], 60)
    curve.axhline(1, color=GREY, linewidth=0.8)
    curve.semilogx(depths, slowdown(depths, balance), color=RED)
    curve.plot(k, slowdown(k, balance), "o", color="black")
    curve.set(ylim=(0.8, 5.1), xlabel="K", ylabel="scratch copy ÷ direct")
    plain_log_ticks(curve.xaxis, DEPTHS[::3])
    return Caption(
        MODELLED,
        f"At K = {k}, on a machine that does {balance} FLOPs in the time it moves a byte, the "
        f"copies add {slowdown(k, balance) - 1:.0%} to the product's time.",
    )


def explore_cost() -> Explorer:
    controls = {"k": slider("K", DEPTHS), "balance": slider("Balance", BALANCES)}
    presets = {
        "A small K": {"k": 32, "balance": 5},
        "A GRU on a CPU": {"k": 512, "balance": 5},
        "A GRU on a GPU": {"k": 512, "balance": 20},
        "A big square test": {"k": 4096, "balance": 5},
    }
    return Explorer(_draw, 2.9, controls, presets)
