"""A widget: the banks that one warp's request to shared memory falls on."""

from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from companion.course.explorer import Explorer, menu, slider
from companion.course.feedback import Feedback, not_yet
from companion.course.figures import BLUE, EMULATED, GREY, PALE_GREY, RED, Caption
from companion.course.guard import guarded, raised
from companion.course.memory_traffic.grading import transpose_one_tile
from companion.course.memory_traffic.kernels import BLOCK, PADDED, TILE, Shape
from companion.course.memory_traffic.probes import FLOAT_BYTES
from companion.course.memory_traffic.traces import Request, first_request
from companion.course.specification import Fault
from companion.emulator.checking.counting import BANKS
from companion.emulator.checking.stories import counted
from companion.emulator.checking.trace import Event
from companion.emulator.kernel import Kernel

LOAD, STORE = "load a column", "store a row"
ACCESSES = {LOAD: "read", STORE: "write"}
PADDINGS, WARPS = range(17), range(BLOCK[1])


@cache
def padded_events(padding: int) -> list[Event]:
    shape = Shape(1, TILE, TILE)
    run = PADDED.load()[1, BLOCK](shape.values(), shape.values(), *shape, padding, trace=True)
    return [event for event in run.trace if event.is_shared]


def _draw_memory(axes: Any, events: list[Event], request: Request) -> bool:
    """Gives whether any float was never written."""
    written = np.concatenate([x.offsets for x in events if x.action == "write"]) // FLOAT_BYTES
    padding = np.setdiff1d(np.arange(written.max()), written)
    height = int(written.max()) // BANKS + 1
    size = min(4.5, 150 / height)
    axes.plot(padding % BANKS, padding // BANKS, "x", color=GREY, markersize=0.7 * size)
    axes.plot(request.indices % BANKS, request.indices // BANKS, "s", color=BLUE, markersize=size)
    axes.set(xlim=(-1, BANKS), ylim=(height, -1), facecolor=PALE_GREY, ylabel="index ÷ 32")
    axes.set_title("Shared memory, 32 floats to a line", loc="left", size=10.5)
    return bool(len(padding))


def _draw(figure: Figure, events: list[Event], access: str, warp: int) -> Caption:
    request = first_request(events, ACCESSES[access], warp)
    assert request, "each warp loads and stores"
    memory, queues = (figure.add_axes((left, 0.22, 0.41, 0.68)) for left in (0.07, 0.57))
    has_padding, depths = _draw_memory(memory, events, request), request.bank_depths
    wavefronts = counted(int(depths.max()), "wavefront")
    banks = np.repeat(np.arange(BANKS), depths)
    turns = np.concatenate([np.arange(depth) + 1 for depth in depths])
    queues.plot(banks, turns, "s", color=BLUE, markersize=4.5)
    queues.axhline(depths.max() + 0.8, color=RED, linestyle="--", linewidth=1)
    queues.set(xlim=(-1, BANKS), ylim=(0, 34), yticks=[1, 8, 16, 24, 32], ylabel="wavefront")
    queues.set_title(f"The queue at each bank: {wavefronts}", loc="left", size=10.5)
    for axes in memory, queues:
        axes.set(xticks=[0, 8, 16, 24, 31], xlabel="bank")
    marks = [
        Line2D([], [], marker="s", linestyle="", color=BLUE, label="one lane's float"),
        Line2D([], [], linestyle="--", color=RED, label="the warp is served"),
        *[Line2D([], [], marker="x", linestyle="", color=GREY, label="padding")] * has_padding,
    ]
    figure.legend(handles=marks, loc="lower left", ncols=3)
    return Caption(
        EMULATED,
        f"To {access} of the tile (line {request.line}), warp {warp} uses "
        f"{np.count_nonzero(depths)} of the {BANKS} banks, and takes {wavefronts}.",
    )


def _draw_padded(figure: Figure, access: str, warp: int, padding: int) -> Caption:
    return _draw(figure, padded_events(padding), access, warp)


def _shared_events(kernel: Any) -> list[Event] | str:
    """Or else why there are none to draw."""
    try:
        events = [event for event in transpose_one_tile(kernel)[1].events if event.is_shared]
    except Fault as fault:
        return f"Your kernel {fault}"
    except Exception as error:
        return f"Your kernel {raised(error)}."
    if not all(first_request(events, x, warp) for x in ACCESSES.values() for warp in WARPS):
        return "Some warp of your kernel does not both store to the tile and load from it."
    return events


def _explore_own(kernel: Any, controls: dict[str, Any]) -> Explorer | Feedback:
    if isinstance(kernel, Kernel):
        events = _shared_events(kernel)
    else:  # Python, unlike PTX, can harm the process that runs it
        outcome = guarded(_shared_events, kernel)
        events = outcome.problem or outcome.value
    if isinstance(events, str):
        return not_yet(f"There is nothing to draw. {events}")
    presets = {
        "Column 5": {"access": LOAD, "warp": 5},
        "Column 0": {"access": LOAD, "warp": 0},
        "Row 5": {"access": STORE, "warp": 5},
    }
    return Explorer(partial(_draw, events=events), 4.0, controls, presets)


def explore_banks(kernel: Any = None) -> Explorer | Feedback:
    """Of the merged kernel with any padding, or of the learner's `swizzled`."""
    controls = {"access": menu("Access", list(ACCESSES)), "warp": slider("Warp", WARPS)}
    if kernel is not None:
        return _explore_own(kernel, controls)
    presets = {
        "No padding": {"access": LOAD, "warp": 5, "padding": 0},
        "As merged": {"access": LOAD, "warp": 5, "padding": 1},
        "More padding": {"access": LOAD, "warp": 5, "padding": 8},
        "Filling the tile": {"access": STORE, "warp": 5, "padding": 0},
    }
    return Explorer(_draw_padded, 4.0, controls | {"padding": slider("Padding", PADDINGS)}, presets)
