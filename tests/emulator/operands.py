"""The operands on which each form of instruction is tried: edge cases, and random ones."""

import hashlib
import re
from functools import cache

import ml_dtypes
import numpy as np

BLOCKS, THREADS = 8, 128
LANES = BLOCKS * THREADS
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def width_of(kind):
    if kind in ("pred", "rare"):
        return 1
    numbers = [*map(int, re.findall(r"\d+", kind))] or [32]
    return numbers[0] * (2 if kind.endswith("x2") else 1)


def _random(seed, dtype=np.uint64):
    """From a hash, which no release of NumPy can change."""
    return np.frombuffer(hashlib.shake_256(seed.encode()).digest(8 * LANES), "<u8").astype(dtype)


def _integers(bits, noise):
    top = 1 << bits - 1
    edges = [
        0, 1, 2, 3, 7, 127, 128, 255, 256, 32767, 32768, 65535, 2**23, 2**24 + 1, 2**31, 2**53 + 1,
        top - 1, top, top + 1, -1, -2, -3, -128, -129,
    ]  # fmt: skip
    small = (noise.view(np.int64) >> (noise % 64).astype(np.int64)).view(np.uint64)
    return np.array([x % 2**64 for x in edges], np.uint64), np.where(noise >> 7 & 1, noise, small)


def _floats(dtype, noise):
    facts = ml_dtypes.finfo(dtype)
    tiny, least = float(facts.smallest_subnormal), float(facts.smallest_normal)
    most, eps = float(facts.max), float(facts.eps)
    edges = [
        0, -0.0, 1, -1, 0.5, 1.5, -2.5, 3, 1 + eps, 1 - eps / 2, eps / 2, tiny, -3 * tiny, least,
        tiny - least, most, -most, np.inf, -np.inf, np.nan, 255.5, 65520, 2**31, -(2**63),
    ]  # fmt: skip
    moderate = np.ldexp(noise.view(np.int64) / 2**63, (noise % 24).astype(np.int32) - 8)

    def as_bits(values):
        with np.errstate(over="ignore"):
            return np.array(values, float).astype(dtype).view(f"u{facts.bits // 8}")

    return as_bits(edges).astype(np.uint64), np.where(noise >> 7 & 3, as_bits(moderate), noise)


_SPECIAL = {
    "pred": lambda noise: noise & 1,
    "rare": lambda noise: noise % 48 == 0,
    "lane": lambda noise: noise % 32,
    "step": lambda noise: noise % 41 - np.uint64(20),
    "count": lambda noise: np.where(noise >> 8 & 15, noise % 70, noise),
    "byte": lambda noise: np.where(noise >> 8 & 15, noise % 70, noise % 256),
    "angle": lambda noise: (noise.view(np.int64) / 2**63 * 2 * np.pi).astype("f4").view("u4"),
}


@cache
def operands(kind, place):
    """As bits. The first two of a form meet each other's edges in every pair."""
    noise = _random(f"{kind} {place}")
    if kind.endswith("x2"):
        half = operands(kind[:-2], place) & 0xFFFF
        return half | np.roll(half, 101 + 24 * place if kind.startswith("whole") else 101) << 16
    if kind.startswith("whole"):
        held = ((noise % 9).astype(float) - 4).astype(FLOATS[kind[5:]])
        return held.view(f"u{held.itemsize}").astype(np.uint64)
    if kind in _SPECIAL:
        return _SPECIAL[kind](noise).astype(np.uint64)
    if kind in FLOATS:
        edges, values = _floats(FLOATS[kind], noise)
    else:
        edges, values = _integers(width_of(kind), noise)
    pairs = len(edges) ** 2
    first, second = np.divmod(np.arange(pairs), len(edges))
    choices = first, second, noise[:pairs] % len(edges)
    values[:pairs] = edges[choices[min(place, 2)]]
    return values
