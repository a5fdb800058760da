"""A widget: one block's values, and the bytes that `quantize` makes of them."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, GREY, MEASURED, PALE_BLUE, PALE_GREY, RED, Caption
from companion.kernels.formats import iq4_nl
from companion.kernels.formats.description import BLOCK_SIZE, SCALE_BYTES
from companion.kernels.formats.matrix import quantize

LEVELS = {"q4_0": range(-8, 8), "iq4_nl": iq4_nl.LEVELS, "q8_0": range(-127, 128)}
OUTLIER, SIZES, SHOWN = 5, [1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24], 1.25


def weights(outlier: float) -> np.ndarray:
    """The other 31 are bell-shaped, and lie between -1 and 1."""
    values = np.random.default_rng(8).normal(size=BLOCK_SIZE)
    values = (0.95 * values / np.abs(values).max()).astype(np.float32)
    values[OUTLIER] = outlier
    return values


def _draw_values(axes: Any, given: np.ndarray, decoded: np.ndarray, levels: np.ndarray) -> None:
    places = np.flatnonzero(np.abs(given) < SHOWN)
    axes.hlines(levels, -1, BLOCK_SIZE, color="#CCC", linewidth=0.7, label="a level")
    axes.vlines(places, given[places], decoded[places], color=RED, label="error")
    axes.plot(places, given[places], "o", color=GREY, fillstyle="none", label="weight")
    axes.plot(places, decoded[places], "s", color=BLUE, markersize=3.5, label="as decoded")
    if OUTLIER not in places:
        axes.text(OUTLIER, SHOWN, f"↑ {given[OUTLIER]:g}", ha="center", va="top", weight="bold")
    axes.set(xlim=(-1, BLOCK_SIZE), ylim=(-SHOWN, SHOWN), xticks=[0, OUTLIER, 16, 31])
    axes.set(yticks=[-1, 0, 1], xlabel="place in the block")


def _draw_bytes(axes: Any, stored: np.ndarray, scale: float) -> None:
    """The scale is on a line of its own, and then come eight bytes to a line."""
    rows = [stored[:SCALE_BYTES], *stored[SCALE_BYTES:].reshape(-1, 8)]
    step = BLOCK_SIZE // 2 if len(rows) == 3 else 0  # from a byte's low nibble to its high one
    for line, row in enumerate(rows):
        first, top = 8 * (line - 1), 2 * line
        title = f"weights {first}–{first + 7}"
        if step:
            title = f"weights {first + step}–{first + step + 7} (left digit) and {title[8:]}"
        axes.text(0, top, title if line else f"the scale, {scale:.3g}", va="center", size=9)
        box = {"facecolor": PALE_BLUE if line else PALE_GREY, "edgecolor": "none", "pad": 3}
        text = " ".join(f"{byte:02X}" for byte in row)
        axes.text(0.01, top + 0.85, text, va="center", family="monospace", size=11.5, bbox=box)
    axes.set(ylim=(9.5, -0.7))
    axes.set_axis_off()


def _draw(figure: Figure, form: str, outlier: float) -> Caption:
    given = weights(outlier)
    packed = quantize(given[None], form)
    stored, decoded = packed.blocks[0], packed.dequantize()[0]
    scale = float(stored[:SCALE_BYTES].view("<f2")[0])
    left, right = (
        figure.add_axes((0.06, 0.22, 0.57, 0.68)),
        figure.add_axes((0.67, 0.22, 0.3, 0.68)),
    )
    _draw_values(left, given, decoded, scale * np.array(LEVELS[form]))
    _draw_bytes(right, stored, scale)
    left.set_title("The block's values", loc="left", size=10.5)
    right.set_title(f"Its {len(stored)} bytes, in hexadecimal", loc="left", size=10.5)
    figure.legend(loc="lower left", ncols=4)
    others, kept = np.delete(given, OUTLIER), np.delete(decoded, OUTLIER)
    error = np.linalg.norm(kept - others) / np.linalg.norm(others)
    return Caption(
        MEASURED,
        f"In {form}, with {outlier:g} as weight {OUTLIER}, the other 31 weights use "
        f"{len(np.unique(kept))} of the {len(LEVELS[form])} levels, and their error is "
        f"{error:.1%} of their size.",
    )


def explore_block() -> Explorer:
    controls = {"form": menu("Format", list(LEVELS)), "outlier": slider(f"Weight {OUTLIER}", SIZES)}
    presets = {
        "No outlier": {"form": "q4_0", "outlier": 1},
        "An outlier": {"form": "q4_0", "outlier": 6},
        "A huge one": {"form": "q4_0", "outlier": 16},
        "Uneven levels": {"form": "iq4_nl", "outlier": 6},
        "Eight bits": {"form": "q8_0", "outlier": 6},
    }
    return Explorer(_draw, 3.6, controls, presets)
