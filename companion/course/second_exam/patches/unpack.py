"""Dequantising blocks of 5-bit weights."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, whole
from companion.course.second_exam.patch import (
    Contract,
    Launch,
    Patch,
    filled,
    filled_with_wholes,
    kernel_in,
    unwritten,
    whole_values_of,
)
from companion.kernels.reduce.plan import ceil_div

THREADS, WEIGHTS = 64, 32  # in a block of each kind
_CODES = 0, 31
_BLOCK = np.dtype([("scale", "<f4"), ("high", "u1", 4), ("low", "u1", 16)])


def _operands(count: int, values: Any) -> tuple[np.ndarray, np.ndarray]:
    return filled(None, count), filled_with_wholes(values, *_CODES, count, WEIGHTS)


def _run(kernel: Any, count: int, values: Any) -> Launch:
    blocks, weights = np.zeros(count, _BLOCK), unwritten(count, WEIGHTS)
    blocks["scale"], codes = _operands(count, values)
    blocks["high"] = np.packbits(codes >> 4, axis=1, bitorder="little")
    blocks["low"] = codes[:, :16] & 15 | (codes[:, 16:] & 15) << 4
    launch = kernel[ceil_div(weights.size // 4, THREADS), THREADS]
    return Launch(launch(blocks.view(np.uint8), weights, count), weights)


def _expect(count: int, values: Any) -> Expected:
    scales, codes = _operands(count, values)
    weights = scales.astype(np.float64)[:, None] * (codes - 16)
    return Expected(weights, 1e-7 * abs(weights))


PATCH = Patch(
    name="unpack",
    title="Spread the fifth bits with one multiplication",
    description="Unpacking is what limits this format, and we move each fifth bit to its byte with "
    "a shift and a mask of its own. A multiplication is a sum of shifted copies, so one "
    "constant can make all four moves at once, and one mask then keeps the bits that we want. "
    "The weights come out the same, bit for bit.",
    rig=Contract(
        "Quantised weights",
        f"A block packs {WEIGHTS} codes of five bits and a scale, which we choose. A weight is its "
        "code less 16, times the scale. The kernel writes the weights as float32, four at a time, "
        f"to an aligned array. It is launched with {THREADS} threads in a block. In the C++, "
        "`[&](int j) { ... }` is a lambda, as in Python.",
        {
            "count": whole("Blocks of weights", 1, 1024),
            "values": whole_values_of("the codes", *_CODES),
        },
        _run,
        _expect,
    ),
    old=kernel_in("unpack.cu"),
    changes=[
        (
            "  for (int j = 0; j < 4; ++j)\n    codes |= (fifths >> j & 1) << (8 * j + 4);",
            "  codes |= (fifths & 0xF) * 0x02040810 & 0x10101010;",
        )
    ],
    tests=[
        Case(count=2),
        Case(count=1),
        Case(count=3),
        Case(count=8, values=[0, 16, 7]),
    ],
    claim=Claim(
        "`count` is a multiple of 8",
        lambda case: case["count"] % 8 == 0,
        "PTX instructions",
        1.1,
        Case(count=64),
    ),
)
