"""Small triangular systems that share one matrix, solved by forward substitution."""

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


def _matrix(n: int) -> np.ndarray:
    """Its diagonal outweighs the rest of each row, so rounding errors do not grow."""
    return np.tril(filled(None, n, n, seed=1) / 16, -1) + 4 * np.eye(n, dtype=np.float32)


def _run(kernel: Any, n: int, systems: int, warps: int, values: Any) -> Launch:
    b, x = filled(values, systems, n), unwritten(systems, n)
    launch = kernel[ceil_div(systems, warps), (WARP, warps)]
    return Launch(launch(_matrix(n), b, x, n, systems), x)


def _expect(n: int, systems: int, warps: int, values: Any) -> Expected:
    b = filled(values, systems, n).astype(np.float64)
    x = np.linalg.solve(_matrix(n).astype(np.float64), b.T).T
    return Expected(x, 1e-5 * abs(b).max() + 1e-30)


PATCH = Patch(
    name="solve",
    title="Let each warp go at its own pace",
    description="The whole block stops at a barrier after every unknown, and warps with no system "
    "must run the loop just to keep the others company. A `__syncwarp` is all that this loop "
    "needs. With the block's barrier gone from it, the spare warps can simply return, which "
    "helps most when we decode with a small batch.",
    rig=Contract(
        "Races",
        "`a` is a lower triangular matrix, which we choose. Each row of `b` is the right-hand side "
        "of one system, and the same row of `x` gets its solution. A block is 32 × `warps` "
        "threads, and there is one for every `warps` systems, rounded up.",
        {
            "n": whole("Unknowns in a system", 1, WARP),
            "systems": whole("Rows of `b`", 1, 256),
            "warps": whole("Warps in a block", 1, 8),
            "values": values_of("`b`"),
        },
        _run,
        _expect,
    ),
    old=kernel_in("solve.cu"),
    changes=[
        (
            "  const bool has_row = system < systems && lane < n;",
            "  if (system >= systems) return;\n  const bool has_row = lane < n;",
        ),
        ("    __syncthreads();", "    __syncwarp();"),
    ],
    tests=[
        Case(n=16, systems=4, warps=4),
        Case(n=32, systems=2, warps=1),
        Case(n=7, systems=1, warps=2),
        Case(n=8, systems=16, warps=8, values=[1, 0, -3]),
    ],
    claim=Claim(
        "there are at most half as many systems as `warps`",
        lambda case: 2 * case["systems"] <= case["warps"],
        "shared store wavefronts",
        1.5,
        Case(n=32, systems=2, warps=8),
    ),
)
