"""The formats in which a matrix of weights can be stored. A new one is a file, and a line here."""

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.kernels.formats import iq4_nl, q4_0, q8_0
from companion.kernels.formats.description import Blocks, Floats

FORMATS: dict[np.dtype, Floats | Blocks] = {
    each.dtype: each
    for each in (
        Floats(np.dtype(np.float32)),
        Floats(BFLOAT16),
        q8_0.FORMAT,
        q4_0.FORMAT,
        iq4_nl.FORMAT,
    )
}


def quantised_formats() -> dict[str, Blocks]:
    return {each.name: each for each in FORMATS.values() if isinstance(each, Blocks)}


def is_quantised(dtype: np.dtype) -> bool:
    return isinstance(FORMATS.get(dtype), Blocks)


def name_of(dtype: np.dtype) -> str:
    form = FORMATS.get(dtype)
    return form.name if isinstance(form, Blocks) else str(dtype)


def bytes_of(count: int, dtype: np.dtype) -> int:
    """The memory that so many values take."""
    return count * dtype.itemsize // (FORMATS[dtype].block_size if dtype in FORMATS else 1)
