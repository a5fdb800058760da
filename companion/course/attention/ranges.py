"""A widget: the emulated kernel's accumulator and weights, against the range of float16."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.course.attention.inputs import LARGEST, led_by
from companion.course.attention.kernels import VERSIONS, watch
from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, GREEN, GREY, PALE_GREY, RED, Caption

SMALLEST_NORMAL, SMALLEST = 2.0**-14, 2.0**-24
_TOP, _BOTTOM = 24, -29  # the powers of 2 at which infinity and zero are drawn
_TICKS = {"inf": 2.0**_TOP, "65,504": LARGEST, "1": 1, "2⁻¹⁴": SMALLEST_NORMAL, "2⁻²⁴": SMALLEST}
_TICKS["0"] = 2.0**_BOTTOM


@cache
def course_of(version: str, lead: int, value: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The accumulator and a trailing key's weight after each tile, and the result."""
    _, out, seen = watch(version, led_by(lead, value))
    return seen.acc[:, 0, 0], seen.weight[:, 1, 0], float(out[0, 0])  # lane 0 has the leading key


def _heights(values: np.ndarray) -> np.ndarray:
    return np.log2(np.clip(values, 2.0**_BOTTOM, 2.0**_TOP))


def _draw(figure: Figure, version: str, lead: int, value: int) -> Caption:
    acc, weight, result = course_of(version, lead, value)
    axes = figure.add_axes((0.12, 0.14, 0.6, 0.83))
    largest, normal, smallest = np.log2([LARGEST, SMALLEST_NORMAL, SMALLEST])
    axes.plot(_heights(acc), "o-", ms=3.5, color=BLUE, label="accumulator")
    axes.plot(_heights(weight), "s", ms=3.5, color=GREEN, label="a trailing key's weight")
    axes.axhspan(largest, _TOP + 2, color=RED, alpha=0.15, lw=0, label="too large for float16")
    axes.axhspan(smallest, normal, color=PALE_GREY, label="subnormal: fewer bits")
    too_small: Any = {"facecolor": "white", "edgecolor": GREY, "hatch": "//", "alpha": 0.4, "lw": 0}
    axes.axhspan(_BOTTOM - 2, smallest, label="too small for float16", **too_small)
    axes.set_yticks(np.log2(list(_TICKS.values())), list(_TICKS))
    axes.set(xlabel="tile of 8 keys", ylabel="size (log scale)", ylim=(_BOTTOM - 2, _TOP + 2))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    story = f"ends at {acc[-1]:,.5g}"
    if not np.isfinite(acc[-1]):
        story = f"overflows in tile {np.isfinite(acc).argmin()}"
    return Caption(
        EMULATED,
        f"Each trailing key has a weight of {weight[-1]:.3g}, and the accumulator {story}. The "
        f"result is {result:.4g}, and should be {led_by(lead, value).expected()[0, 0]:.4g}.",
    )


def explore_range() -> Explorer:
    controls = {
        "version": menu("Version", list(VERSIONS)),
        "lead": slider("First key's lead", range(21)),
        "value": slider("The others' value", [10, 100, 400, 1000, 4000]),
    }
    presets = {
        "Overflow": ("merged", 0, 1000),
        "Corrected": ("corrected", 0, 1000),
        "Larger values": ("corrected", 0, 4000),
        "Small weights": ("before", 14, 4000),
    }
    values = {name: dict(zip(controls, each, strict=True)) for name, each in presets.items()}
    return Explorer(_draw, 3.4, controls, values)
