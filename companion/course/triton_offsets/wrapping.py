"""The picture of each matrix's offset, as the kernel computes it and as it should be."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from companion.course.explorer import Explorer, menu, slider
from companion.course.figures import BLUE, EMULATED, GREY, PALE_BLUE, RED, Caption
from companion.course.triton_offsets.addresses import matrix_starts
from companion.course.triton_offsets.kernels import PLOTTED, SHAPE

MATRICES, SIDES = (64, 256, 274, 275, 320, 512, 640), (1024, 2048, 2560, 3072, 4096)
SAMPLES, UNIT = 17, 2**31
_UPSTREAM: dict[str, Any] = dict(zip(("matrices", "rows", "columns"), SHAPE, strict=True))
_UPSTREAM["kernel"] = "before"
PRESETS = {
    "Upstream's tensor": _UPSTREAM,
    "Just past 2³¹ values": _UPSTREAM | {"matrices": 274},
    "Twice as many": _UPSTREAM | {"matrices": 640},
    "Cast the product": _UPSTREAM | {"kernel": "cast the product"},
    "Merged": _UPSTREAM | {"matrices": 640, "kernel": "merged"},
}
_TICKS = {-1: "−2³¹", 0: "0", 1: "2³¹", 2: "2³²", 3: "3·2³¹", 4: "2³³", 5: "5·2³¹"}


def sampled(matrices: int, strides: list[int]) -> tuple[int, ...]:
    """Evenly spaced, and the two on either side of each place where 32 bits can run out."""
    edges = [-(-limit // stride) for stride in strides for limit in (2**31, 2**32)]
    spaced = np.linspace(0, matrices - 1, SAMPLES).astype(int).tolist()
    return tuple(sorted({*spaced, *(x for at in edges if at < matrices for x in (at - 1, at))}))


def _draw_panel(axes: Any, matrices: np.ndarray, starts: np.ndarray, stride: int) -> None:
    wanted = matrices * stride
    axes.axhspan(0, (wanted[-1] + stride) / UNIT, color=PALE_BLUE, label="inside the tensor")
    axes.axhline(1, color="#555", linewidth=0.8, linestyle=":")
    axes.plot(matrices, wanted / UNIT, color=GREY, linewidth=1, label="where the matrix is")
    for chosen, look, label in [
        (starts == wanted, {"marker": "o", "color": BLUE, "markersize": 4}, "right offset"),
        (starts != wanted, {"marker": "X", "color": RED, "markersize": 6}, "wrong offset"),
    ]:
        axes.plot(matrices[chosen], starts[chosen] / UNIT, linestyle="", label=label, **look)
    axes.set_xlabel("batch")


def _outcome(name: str, matrices: np.ndarray, starts: np.ndarray, stride: int) -> str:
    wrong = np.flatnonzero(starts != matrices * stride)
    subject = f"the offset into `{name}`"
    if not len(wrong):
        return f"{subject} is right up to its last matrix, at {starts[-1]:,}"
    matrix, start = matrices[wrong[0]], starts[wrong[0]]
    return (
        f"{subject} first goes wrong at batch {matrix}, where {matrix * stride:,} becomes {start:,}"
    ).replace("-", "−")


def _draw(figure: Figure, kernel: str, matrices: int, rows: int, columns: int) -> Caption:
    strides = {"a": rows * columns, "c": rows * rows}
    chosen = sampled(matrices, list(strides.values()))
    found = matrix_starts(PLOTTED[kernel], (matrices, rows, columns), chosen)
    margins = {"left": 0.09, "right": 0.98, "top": 0.8, "bottom": 0.18, "wspace": 0.08}
    panels, outcomes = figure.subplots(1, 2, sharey=True, gridspec_kw=margins), []
    for axes, (name, stride), starts in zip(panels, strides.items(), found, strict=True):
        _draw_panel(axes, np.array(chosen), starts, stride)
        axes.set_title(f"{name}: {matrices * stride:,} values", fontsize=10)
        outcomes.append(_outcome(name, np.array(chosen), starts, stride))
    figure.text(0.01, 0.01, f"kernel: {kernel}", va="bottom")
    panels[0].set_yticks(list(_TICKS), _TICKS.values())
    top = max(matrices * max(strides.values()) / UNIT, 1) + 0.2
    panels[0].set(ylim=(-1.2, top), ylabel="offset of the matrix, in values")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=4)
    return Caption(EMULATED, f"With the kernel “{kernel}”, {'; '.join(outcomes)}.")


def explore_offsets() -> Explorer:
    controls = {
        "kernel": menu("Kernel", list(PLOTTED)),
        "matrices": slider("Matrices", MATRICES),
        "rows": slider("Rows", SIDES),
        "columns": slider("Columns", SIDES),
    }
    return Explorer(_draw, 3.5, controls, PRESETS)
