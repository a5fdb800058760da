"""What each op asks of its operands."""

import math
from typing import Any

import numpy as np

from companion.graph.tensor import Tensor
from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.hardware.strides import is_dense
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.formats import FORMATS, is_quantised
from companion.kernels.nn.calls import MOST_AXES
from companion.kernels.nn.ops.attention.tiling import MOST_HEAD_SIZE
from companion.kernels.reduce.checks import as_integers

FLOAT32, INDEX = np.dtype(np.float32), np.dtype(np.int64)
FLOATS = FLOAT32, FLOAT16, BFLOAT16
TYPES = (*FLOATS, INDEX)
MOST_TAPS, MOST_VALUES = 8, 1 << 40


def require(holds: bool, name: str, x: Tensor, what: str) -> None:
    if not holds:
        raise ValueError(f"{name} has shape {x.shape}; it must {what}")


def as_shape(shape: Any) -> tuple[int, ...]:
    sides = as_integers("shape", shape)
    if min(sides, default=0) < 0 or len(sides) > MOST_AXES or math.prod(sides) > MOST_VALUES:
        raise ValueError(
            f"shape is {sides}; it must have no negative side, at most {MOST_AXES} axes and at "
            "most 2⁴⁰ values"
        )
    return sides


def as_type(dtype: Any, allowed: tuple[np.dtype, ...] = TYPES) -> np.dtype:
    if np.dtype(dtype) not in allowed:
        arguments.refuse_type("dtype", np.dtype(dtype), " or ".join(map(str, allowed)))
    return np.dtype(dtype)


def in_blocks(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    """The strides of a quantised matrix. Its blocks lie along the axis whose stride is 0."""
    size = FORMATS[dtype].block_size
    if len(shape) != 2 or shape[1] % size or not shape[1]:
        raise ValueError(
            f"shape is {shape}; a quantised tensor must be a matrix, whose width is a multiple of "
            f"{size}"
        )
    return shape[1] // size * dtype.itemsize, 0


def is_packed(x: Any, axis: int) -> bool:
    """Whether it is a quantised tensor, whose blocks lie along that axis."""
    return isinstance(x, Tensor) and is_quantised(x.dtype) and x.strides[axis] == 0


def constant_type(values: Any, previewed: Array, dtype: Any) -> np.dtype:
    if dtype is not None:
        return as_type(dtype)
    if isinstance(values, list | tuple | int | float | np.generic):
        return FLOAT32
    return INDEX if isinstance(values, range) else as_type(previewed.dtype)


def is_by_columns(array: Array) -> bool:
    is_matrix = array.ndim == 2 and min(array.shape) > 1
    return is_matrix and is_dense(array.shape[::-1], array.strides[::-1], array.itemsize)


def constant_data(values: Any, previewed: Array, dtype: np.dtype, order: Any) -> np.ndarray:
    """A dense copy on the host."""
    data = arguments.in_full("a constant", values, previewed)
    if not isinstance(data, np.ndarray):
        from companion.hardware.queue import queue_for

        with queue_for(constant=data) as queue:
            data = queue.read(data)
    if data.dtype.kind == "c" or (dtype == INDEX and data.size and data.dtype.kind not in "iu"):
        raise TypeError(f"a constant holds {data.dtype}, which cannot be taken as {dtype}")
    return np.array(data, dtype, order=order)


def result_type(*operands: Tensor) -> np.dtype:
    return FLOAT16 if all(x.dtype == FLOAT16 for x in operands) else FLOAT32


def broadcast(op: str, *operands: Tensor) -> tuple[int, ...]:
    first, last = operands[0].shape, operands[-1].shape
    if first == last:
        return first
    try:
        return as_shape(np.broadcast_shapes(first, last))
    except ValueError:
        raise ValueError(
            f"the operands of {op} have shapes {first} and {last}; they must broadcast"
        ) from None


def convolution(x: Tensor, taps: Tensor) -> None:
    is_short = len(taps.shape) == 2 and 1 <= taps.shape[0] <= MOST_TAPS
    require(is_short, "taps", taps, f"be [tap, channel], with 1 to {MOST_TAPS} taps")
    fits = len(x.shape) >= 2 and x.shape[-1] == taps.shape[1] and x.shape[-2] >= taps.shape[0]
    require(fits, "x", x, f"end in at least {taps.shape[0]} steps of {taps.shape[1]} channels")


def rotation(x: Tensor, positions: Tensor, base: float) -> None:
    require(
        len(x.shape) == 3 and x.shape[2] % 2 == 0,
        "x",
        x,
        "be [token, head, size], with an even size",
    )
    require(
        positions.shape == x.shape[:1],
        "positions",
        positions,
        f"be {x.shape[:1]}, one for each token",
    )
    if not base > 0:
        raise ValueError(f"base is {base}; it must be above 0")


def row_update(cache: Tensor, rows: Tensor, values: Tensor) -> None:
    if cache.owner.op != "input":
        raise ValueError(
            f"cache comes from {cache.owner.op}; it must be an input, or a view of one"
        )
    require(len(cache.shape) >= 2, "cache", cache, "have at least two axes")
    require(len(rows.shape) == 1, "rows", rows, "have one axis")
    wanted = rows.shape + cache.shape[1:]
    require(
        values.shape == wanted, "values", values, f"be {wanted}, a row of cache for each of rows"
    )


def attention(queries: Tensor, keys: Tensor, values: Tensor, counts: Tensor, name: str) -> None:
    """`name` is that of `counts`. With lengths, each token has keys of its own."""
    is_heads = len(queries.shape) == 3 and 0 < queries.shape[2] <= MOST_HEAD_SIZE
    wanted = f"be [token, head, size], with a size of 1 to {MOST_HEAD_SIZE}"
    require(is_heads, "queries", queries, wanted)
    tokens, heads, size = queries.shape
    own = (tokens,) * (name == "lengths")
    fits = len(keys.shape) == 3 + len(own) and keys.shape[:-3] == own and all(keys.shape[-3:])
    fits = fits and heads % keys.shape[-2] == 0 and keys.shape[-1] == size
    sides = [*map(str, own), "position", f"a divisor of {heads}", str(size)]
    require(fits, "keys", keys, f"be [{', '.join(sides)}]")
    require(values.shape == keys.shape, "values", values, f"be that of keys, {keys.shape}")
    require(counts.shape == (tokens,), name, counts, f"be {(tokens,)}, one for each token")
