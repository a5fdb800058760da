"""Grading the learner's `pack` against the package's own `quantize`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet, passed
from companion.course.specification import Fault, Function, Specification, as_number
from companion.kernels.formats.description import BLOCK_SIZE, SCALE_BYTES
from companion.kernels.formats.matrix import quantize


@dataclass(frozen=True)
class Case:
    extreme: float
    place: int
    is_lopsided: bool = True  # or else a weight of the other sign is nearly as large

    def __str__(self) -> str:
        other = "" if self.is_lopsided else f", and another of {self.values()[self.place - 1]:.3g}"
        return f"a block whose extreme is {self.extreme:g}{other}"

    def values(self) -> np.ndarray:
        """None is near a tie, so every way of rounding to the nearest level agrees."""
        rng = np.random.default_rng(self.place)
        steps = rng.integers(-7, 8, BLOCK_SIZE) + rng.uniform(-0.45, 0.45, BLOCK_SIZE)
        steps[self.place] = -8
        if not self.is_lopsided:
            steps[self.place - 1] = 7.8
        return (steps * self.extreme / -8).astype(np.float32)


CASES = [Case(-4, 3), Case(0.37, 20), Case(-1.9, 9, False), Case(23, 31, False), Case(0.02, 0)]


def by_the_package(values: np.ndarray) -> tuple[Any, np.ndarray]:
    stored = quantize(values[None], "q4_0").blocks[0]
    return stored[:SCALE_BYTES].view("<f2")[0], stored[SCALE_BYTES:]


def _pack(
    values: np.ndarray, *, is_signed: bool = True, rounding: Callable[..., Any] = np.rint,
    most: int = 15, low: slice = slice(16), high: slice = slice(16, None),
) -> tuple[Any, np.ndarray]:  # fmt: skip
    extreme = values[np.abs(values).argmax()]
    scale = extreme / -8 if is_signed else abs(extreme) / 8
    codes = np.minimum(rounding(values / scale) + 8, most).astype(np.uint8)
    return scale, codes[low] | codes[high] << 4


def _result(function: Function, case: Case) -> Any:
    result = function(case.values())
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise Fault("did not return two things, the scale and the 16 bytes")
    return result


def _scale(function: Function, case: Case) -> np.ndarray:
    """As it is stored."""
    return as_number(_result(function, case)[0]).astype(np.float16).astype(float)


def _bytes(function: Function, case: Case) -> np.ndarray:
    given = _result(function, case)[1]
    packed = np.asarray(list(given) if isinstance(given, bytes | bytearray) else given)
    if packed.shape != (16,) or packed.dtype.kind not in "iuf":
        raise Fault(f"gave {packed.dtype} of shape {packed.shape}, where 16 bytes are needed")
    return (packed.view(np.uint8) if packed.dtype == np.int8 else packed).astype(float)


_SCALE_MISTAKES: dict[Function, str] = {
    partial(_pack, is_signed=False): "always makes the scale positive. Which sign takes a "
    "positive extreme to level −8?",
}
_BYTE_MISTAKES: dict[Function, str] = {
    partial(_pack, rounding=np.floor): "rounds down. Take the nearest level.",
    partial(_pack, rounding=np.trunc): "rounds towards zero. Take the nearest level.",
    partial(_pack, most=16): "lets a code reach 16, which needs five bits. Clamp it to 15.",
    partial(_pack, low=slice(0, None, 2), high=slice(1, None, 2)): "puts neighbours in one byte. "
    "Byte i holds weights i and i + 16.",
    partial(_pack, low=slice(16, None), high=slice(16)): "swaps the nibbles. Weight i goes in the "
    "low one.",
}
SCALE = Specification(CASES, _scale, by_the_package, _SCALE_MISTAKES, "the scale, as a float16,")
BYTES = Specification(CASES, _bytes, by_the_package, _BYTE_MISTAKES, "byte {}")


def grade_pack(function: Function) -> Feedback:
    if fault := SCALE.fault(function) or BYTES.fault(function):
        return not_yet(fault)
    return passed(f"On all {len(CASES)} blocks, your scale and bytes equal those of `quantize`.")
