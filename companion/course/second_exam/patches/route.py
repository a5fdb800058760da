"""Routing each token to its highest-scoring experts, in a mixture of experts."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    kernel_in,
    values_of,
)
from companion.hardware.limits import WARP


def _run(kernel: Any, tokens: int, experts: int, used: int, values: Any) -> Launch:
    scores, chosen = filled(values, tokens, experts), np.full((tokens, used), -1, np.int32)
    return Launch(kernel[tokens, WARP](scores, chosen, experts, used), chosen)


def _expect(tokens: int, experts: int, used: int, values: Any) -> Expected:
    order = np.argsort(-filled(values, tokens, experts), axis=1, kind="stable")
    return Expected(order[:, :used].astype(np.float64), 0)


def _objection(tokens: int, experts: int, used: int, values: Any) -> str | None:
    return f"A token cannot use {used} of {experts} experts." if used > experts else None


PATCH = Patch(
    name="route",
    title="Shuffle only the score",
    description="Routing runs in every layer for every token, and most of it is shuffles. Half of "
    "them carry the winner's number around the warp, although no other lane ever uses it. Once "
    "every lane has the best score, the winner can recognise itself. So the reduction becomes a "
    "plain maximum, with no branch, and the choices come out the same.",
    rig=Contract(
        "Races",
        "`scores` has a row of float32s for each token. That token's row of `chosen` gets the "
        "numbers of its `used` best experts, in the order of a stable sort from the highest score "
        "down. There is a block of one warp for each token.",
        {
            "tokens": whole("Rows of `scores`", 1, 64),
            "experts": whole("Its columns", 1, WARP),
            "used": whole("Experts for each token, at most `experts`", 1, WARP),
            "values": values_of("`scores`"),
        },
        _run,
        _expect,
        _objection,
    ),
    old=kernel_in("route.cu"),
    changes=[
        ("    int winner = lane;\n", ""),
        (
            """\
      const float score = __shfl_xor_sync(~0u, best, gap);
      const int expert = __shfl_xor_sync(~0u, winner, gap);
      if (score > best || (score == best && expert < winner))
        best = score, winner = expert;
""",
            "      best = fmaxf(best, __shfl_xor_sync(~0u, best, gap));\n",
        ),
        ("lane == winner", "mine == best"),
    ],
    tests=[
        Case(tokens=5, experts=8, used=2),
        Case(tokens=64, experts=32, used=4),
        Case(tokens=3, experts=7, used=7),
        Case(tokens=1, experts=4, used=2, values=[-5, 0, -1000, 9]),
    ],
    claim=Claim(
        "a token uses at least four experts",
        lambda case: case["used"] >= 4,
        "PTX instructions",
        1.5,
        Case(tokens=16, experts=32, used=4),
    ),
)
