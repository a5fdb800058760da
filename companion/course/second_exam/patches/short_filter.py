"""A short convolution along time, with a filter for each channel."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    kernel_in,
    unwritten,
    values_of,
)
from companion.hardware.limits import WARP
from companion.kernels.reduce.plan import ceil_div


def _operands(channels: int, steps: int, taps: int, values: Any) -> tuple[np.ndarray, np.ndarray]:
    return filled(values, channels, steps + taps - 1), filled(None, taps, channels, seed=1)


def _run(kernel: Any, channels: int, steps: int, taps: int, values: Any) -> Launch:
    x, weights = _operands(channels, steps, taps, values)
    y, grid = unwritten(steps, channels), (ceil_div(channels, WARP), ceil_div(steps, WARP))
    return Launch(kernel[grid, WARP](x, weights, y, channels, steps, taps), y)


def _expect(channels: int, steps: int, taps: int, values: Any) -> Expected:
    x, weights = (each.astype(np.float64) for each in _operands(channels, steps, taps, values))
    terms = np.array([weights[tap] * x[:, tap : tap + steps].T for tap in range(taps)])
    return Expected(terms.sum(axis=0), 1e-5 * abs(terms).sum(axis=0) + 1e-30)


PATCH = Patch(
    name="short-filter",
    title="Pack the tile's rows end to end",
    description="With 64 floats between the tile's rows, all 32 lanes read from the same bank in "
    "the inner loop. A row needs only its 32 steps and the filter's overhang, so I make that the "
    "pitch. The overhang acts as padding, which spreads the lanes over the banks for free, and "
    "the tile shrinks by a quarter as well.",
    rig=Contract(
        "Memory traffic",
        "`x` has a row of `steps` + `taps` − 1 floats for each channel. `y[step, channel]` is the "
        "dot product of that channel's filter, which we choose, with the values from `step` on. A "
        "block is one warp, and covers 32 channels and 32 steps.",
        {
            "channels": whole("Rows of `x`", 1, 128),
            "steps": whole("Rows of `y`", 1, 96),
            "taps": whole("Weights in a filter", 2, 16),
            "values": values_of("`x`"),
        },
        _run,
        _expect,
    ),
    old=kernel_in("short_filter.cu"),
    changes=[("tile[32 * 64]", "tile[32 * 48]"), ("pitch = 64", "pitch = 32 + taps - 1")],
    tests=[
        Case(channels=32, steps=8, taps=4),
        Case(channels=40, steps=35, taps=2),
        Case(channels=64, steps=5, taps=3),
        Case(channels=7, steps=1, taps=16, values=[1, -2, 0.5]),
    ],
    claim=Claim(
        "`channels` is a multiple of 32",
        lambda case: case["channels"] % WARP == 0,
        "shared load wavefronts",
        16,
        Case(channels=64, steps=32, taps=4),
    ),
)
