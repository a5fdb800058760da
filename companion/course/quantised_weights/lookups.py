"""A widget: the three permutations that look up four codes, as the emulator ran them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from companion.course.explorer import Explorer, slider
from companion.course.figures import BLUE, EMULATED, GREY, PALE_BLUE, PALE_GREY, Caption
from companion.course.quantised_weights.kernels import LEVELS, LOAD, WATCHED, codes_of

_TAKEN: Any = {"facecolor": PALE_BLUE, "edgecolor": BLUE, "linewidth": 1.8}
_LEFT: Any = {"facecolor": PALE_GREY, "edgecolor": "white"}
_PLAIN: Any = {"facecolor": "white", "edgecolor": GREY, "linewidth": 0.6}


class Steps(NamedTuple):
    """Four values each, from the lowest."""

    lower: np.ndarray
    upper: np.ndarray
    selector: np.ndarray
    levels: np.ndarray


def steps_of(word: int) -> Steps:
    steps = np.zeros(4, np.uint32)
    WATCHED.load()[1, 1](np.array([word], np.uint32), LEVELS, np.zeros(2, np.int32), 1, steps)
    lower, upper, _, levels = steps.view(np.int8).reshape(4, 4)
    return Steps(lower, upper, codes_of(steps)[2, :4], levels)


def _cell(axes: Any, left: float, top: float, width: float, text: str, look: Any) -> None:
    axes.add_patch(Rectangle((left + 0.04, top), width - 0.08, 0.8, **look))
    weight = "bold" if look is _TAKEN else "normal"
    axes.text(left + width / 2, top + 0.42, text, ha="center", va="center", weight=weight)


def _draw(figure: Figure, **chosen: int) -> Caption:
    codes = [chosen[f"code_{place}"] for place in range(4)]
    word = sum(code << 4 * place for place, code in enumerate(codes))
    steps, axes = steps_of(word), figure.add_axes((0.02, 0.11, 0.96, 0.88))
    for entry, level in enumerate(LEVELS):
        _cell(axes, entry, 1, 1, str(level), _TAKEN if entry in codes else _PLAIN)
        axes.text(entry + 0.5, 0.85, str(entry), ha="center", size=8, color="#555")
    for half, title in enumerate(["lower half: t[0] and t[1]", "upper half: t[2] and t[3]"]):
        axes.text(8 * half + 4, 0.3, f"The table's {title}", ha="center")
    axes.plot([8, 8], [0, 1.9], color="black", linewidth=1)
    is_upper, plain = steps.selector >= 4, [_PLAIN] * 4
    rows: dict[str, tuple[Any, Any]] = {
        f"codes, from 0x{word:04X}": (codes, plain),
        f"line {LOAD}: lower, bytes 0–3": (steps.lower, np.where(is_upper, _LEFT, _TAKEN)),
        f"line {LOAD + 1}: upper, bytes 4–7": (steps.upper, np.where(is_upper, _TAKEN, _LEFT)),
        f"line {LOAD + 2}: selector": (steps.selector, plain),
        f"line {LOAD + 3}: levels": (steps.levels, [_TAKEN] * 4),
    }
    for row, (title, (values, looks)) in enumerate(rows.items(), 3):
        axes.text(1, row + 0.42, title, va="center")
        for place, (value, look) in enumerate(zip(values, looks, strict=True)):
            _cell(axes, 6 + 2 * place, row, 2, str(value), look)
    for place in range(4):
        axes.text(7 + 2 * place, 2.8, f"code {place}", ha="center", size=8, color="#555")
    axes.set(xlim=(0, 16), ylim=(8, -0.2))
    axes.set_axis_off()
    marks = [Patch(label="taken", **_TAKEN), Patch(label="looked up, and thrown away", **_LEFT)]
    figure.legend(handles=marks, loc="lower left", ncols=2)
    return Caption(
        EMULATED,
        f"Codes {', '.join(map(str, codes))} give the levels {', '.join(map(str, steps.levels))}. "
        f"The selector takes {4 - is_upper.sum()} from `lower` and {is_upper.sum()} from `upper`.",
    )


def explore_lookup() -> Explorer:
    controls = {f"code_{place}": slider(f"Code {place}", range(16)) for place in range(4)}
    presets = {"Mixed": (2, 13, 7, 8), "All low": (2, 5, 7, 0), "All high": (10, 13, 15, 8)}
    values = {name: dict(zip(controls, codes, strict=True)) for name, codes in presets.items()}
    return Explorer(_draw, 3.5, controls, values)
