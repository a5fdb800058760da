"""`quantize`, and the matrix that it gives."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.hardware.strides import is_dense
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.formats import quantised_formats
from companion.kernels.formats.description import BLOCK_SIZE, SCALE_BYTES, Blocks

BLOCKS_AT_ONCE = 4096  # so that the temporaries stay in cache, whatever the matrix's size


def format_named(name: Any, argument: str = "format") -> Blocks:
    return arguments.choose(argument, name, quantised_formats())


def _on_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    from companion.hardware.queue import queue_for

    with queue_for(matrix=array) as queue:
        return queue.read(array)


@dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """A matrix whose rows are cut into blocks of 32. `blocks` has each row's bytes, as in ggml.

    `blocks` may be any library's uint8 array, on either device.
    """

    blocks: Any
    format: str
    _: KW_ONLY
    is_transposed: bool = False

    def __post_init__(self) -> None:
        size, stored = self.dtype.itemsize, self.stored
        if stored.dtype != np.uint8:
            arguments.refuse_type("blocks", stored.dtype, "uint8")
        if stored.ndim != 2 or stored.shape[1] % size:
            raise ValueError(
                f"blocks has shape {stored.shape}; it must have a row for each row, of a multiple "
                f"of {size} bytes"
            )
        is_odd = not isinstance(stored, np.ndarray) and stored.address % SCALE_BYTES
        if is_odd or not is_dense(stored.shape, stored.strides, 1):
            raise ValueError("blocks must be contiguous, and on a GPU start at an even address")

    @cached_property
    def stored(self) -> Array:
        return arguments.as_input("blocks", self.blocks)

    @cached_property
    def dtype(self) -> np.dtype:
        """For `Graph.input`."""
        return format_named(self.format).dtype

    @cached_property
    def shape(self) -> tuple[int, ...]:
        rows, row_bytes = self.stored.shape
        shape = rows, row_bytes // self.dtype.itemsize * BLOCK_SIZE
        return shape[::-1] if self.is_transposed else shape

    ndim = 2

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return self.stored.size

    @property
    def T(self) -> "Quantized":
        return replace(self, is_transposed=not self.is_transposed)

    def as_arguments(self) -> tuple:
        """What a GPU call's plan depends on."""
        return self.stored, self.format, self.is_transposed

    def __repr__(self) -> str:
        return f"<{self.format} matrix of shape {self.shape}, in {self.nbytes:,} bytes>"

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError(
            f"it is {self.format}, which only products take; .dequantize() gives floats"
        )

    def dequantize(self) -> np.ndarray:
        """As float32, on the CPU."""
        form, stored = format_named(self.format), _on_host(self.stored)
        values = form.decode(stored.reshape(-1, form.block_bytes))
        values = values.reshape(len(stored), stored.shape[1] // form.block_bytes * BLOCK_SIZE)
        return values.T if self.is_transposed else values


def _refuse(block: int, width: int, problem: str) -> None:
    row, column = divmod(block * BLOCK_SIZE, width)
    raise ValueError(f"matrix[{row}, {column}:{column + BLOCK_SIZE}] {problem}")


def _encoded(matrix: np.ndarray, form: Blocks) -> np.ndarray:
    height, width = matrix.shape
    across, rows = width // BLOCK_SIZE, max(1, BLOCKS_AT_ONCE * BLOCK_SIZE // max(width, 1))
    blocks = np.empty((height * across, form.block_bytes), np.uint8)
    for row in range(0, height, rows):
        given, first = matrix[row : row + rows].reshape(-1, BLOCK_SIZE), row * across
        with np.errstate(over="ignore", invalid="ignore"):
            scales, codes = form.encode(given.astype(np.float32))
            scales = scales.astype("<f2")
        for bad in np.flatnonzero(~np.isfinite(scales))[:1]:
            largest = np.abs(given[bad].astype(np.float64)).max()
            problem = f"holds {largest}; every weight must be finite"
            if np.isfinite(largest):
                problem = f"reaches {largest:.3g}, so its {form.name} scale overflows float16"
            _refuse(first + bad, width, problem)
        blocks[first : first + len(given)] = np.hstack([scales.view(np.uint8), codes])
    return blocks.reshape(height, across * form.block_bytes)


def quantize(matrix: Any, format: str) -> Quantized:
    """`matrix` as "q8_0", "q4_0" or "iq4_nl", on its own device. Use it as `gemm(a, w.T)`."""
    form, array = format_named(format), arguments.preview("matrix", matrix)
    if array.ndim != 2 or array.shape[1] % BLOCK_SIZE:
        raise ValueError(
            f"matrix has shape {array.shape}; it must have two axes, and a width that is a "
            f"multiple of {BLOCK_SIZE}, because its rows are cut into blocks of that size"
        )
    array = arguments.in_full("matrix", matrix, array)
    if array.dtype.kind not in "fiu" and array.dtype != BFLOAT16:
        arguments.refuse_type("matrix", array.dtype, "real numbers")
    blocks = _encoded(_on_host(array), form)
    if isinstance(array, np.ndarray):
        return Quantized(blocks, format)
    from companion.hardware.cuda import cuda

    return Quantized(cuda.to_device(blocks), format)
