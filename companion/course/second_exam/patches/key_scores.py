"""One query's scaled dot product with each key, in float16 arithmetic."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    kernel_in,
    multiple_of,
    unwritten,
    values_of,
)
from companion.kernels.reduce.plan import ceil_div

THREADS = 64
_ROUNDING, _SMALLEST = 2.0**-11, 2.0**-24  # of float16: its relative error, and its least value


def _operands(count: int, size: int, values: Any) -> tuple[np.ndarray, np.ndarray]:
    query = filled(values, size, dtype=np.float16, seed=1)
    return query, filled(values, count, size, dtype=np.float16)


def _run(kernel: Any, count: int, size: int, values: Any) -> Launch:
    scores, launch = unwritten(count), kernel[ceil_div(count, THREADS), THREADS]
    run = launch(*_operands(count, size, values), scores, count, size // 2, size**-0.5)
    return Launch(run, scores)


def _expect(count: int, size: int, values: Any) -> Expected:
    """Each sum rounds once for every pair, and the scale adds a few roundings more."""
    query, keys = (x.astype(np.float64) for x in _operands(count, size, values))
    products = keys * query * size**-0.5
    rounding = (size // 2 + 4) * _ROUNDING * abs(products).sum(axis=1)
    return Expected(products.sum(axis=1), rounding + _SMALLEST * (1 + abs(keys)).sum(axis=1))


PATCH = Patch(
    name="key-scores",
    title="Apply the scale once",
    description="Each thread multiplies every pair of the query by the same scale. A constant "
    "factor can be taken out of a sum, so I apply it once, at the end. That takes a "
    "multiplication out of the inner loop. It is a little more accurate too, because the scale "
    "is now applied in float32 and is never rounded to 16 bits.",
    rig=Contract(
        "Attention",
        "`query` and each row of `keys` hold `size` float16 values, so `pairs` is `size` / 2. "
        "A key's score is its dot product with the query, times a `scale` of 1 / √`size`. It may "
        f"be off by what rounding each step to float16 can cause. A block has {THREADS} threads.",
        {
            "count": whole("Keys", 1, 256),
            "size": multiple_of(2, "The size of a head", 256),
            "values": values_of("`query`, and then afresh to fill `keys`"),
        },
        _run,
        _expect,
    ),
    old=kernel_in("key_scores.cu"),
    changes=[
        ("  const __half2 factor = __float2half2_rn(scale);\n", ""),
        ("__hmul2(query[i], factor)", "query[i]"),
        (
            "__low2float(sums) + __high2float(sums)",
            "(__low2float(sums) + __high2float(sums)) * scale",
        ),
    ],
    tests=[
        Case(count=70, size=64),
        Case(count=1, size=128),
        Case(count=33, size=80),
        Case(count=5, size=128, values=[8, -3, 0.25]),
    ],
    claim=Claim(
        "a head has at least 64 values",
        lambda case: case["size"] >= 64,
        "PTX instructions",
        1.1,
        Case(count=64, size=128),
    ),
)
