"""An array that is larger than the memory that it takes."""

import tempfile

import numpy as np
from numpy.typing import DTypeLike


def untouched(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros, of which only the pages that are used take memory.

    Where the system will not promise that much memory, a temporary file stands behind them.
    """
    try:
        return np.zeros(shape, dtype)
    except MemoryError:
        with tempfile.TemporaryFile() as file:
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
