"""The arguments of `scatter_reduce`, converted and checked."""

import operator
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.layout import without_repeats

TYPES = [*map(np.dtype, ["f8", "f4", "f2", "i8", "i4", "i1", "u1"]), BFLOAT16]
INDEX_TYPES = np.dtype(np.int64), np.dtype(np.int32)
MOST_UPDATES = 2**31 - 2  # along `dim`, so that a count fits its 32 bits


def as_dim(dim: Any, rank: int) -> int:
    rank = max(rank, 1)
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise TypeError(f"dim is a {type(dim).__name__}; it must be an integer")
    if not -rank <= operator.index(dim) < rank:
        raise IndexError(f"dim is {dim}; it must be from {-rank} to {rank - 1}")
    return operator.index(dim) % rank


def _list_as(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A list has no type of its own, and takes that of the array beside it if it fits."""
    if values.dtype.kind not in "biuf" or dtype not in TYPES:
        return values
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    if dtype.kind in "iu" and (converted != values).any():
        raise ValueError(f"{name} holds {values[converted != values][0]}, which is not {dtype}")
    return converted


def as_arrays(
    input: Any, dim: Any, index: Any, src: Any, out: Array
) -> tuple[Array, int, Array, Array]:
    """Nothing is converted until the shapes and limits are known to be right."""
    given = {"input": input, "index": index, "src": src}
    arrays = {name: arguments.preview(name, value) for name, value in given.items()}
    dim = as_dim(dim, arrays["input"].ndim)
    _check_shapes(dim=dim, out=out, **arrays)
    arrays = {name: arguments.in_full(name, given[name], arrays[name]) for name in given}
    places = arrays.pop("index")
    lists = [name for name in arrays if isinstance(given[name], list | tuple)]
    typed = [
        x.dtype for name, x in {**arrays, "out": out}.items() if x is not None and name not in lists
    ]
    dtype = typed[0] if typed else np.result_type(*arrays.values())
    for name in lists:
        arrays[name] = _list_as(name, arrays[name], dtype)
    _check_types(out=out, **arrays)
    if isinstance(index, list | tuple) and not places.size:
        places = places.astype(np.int64)
    return arrays["input"], dim, _as_index(places), arrays["src"]


def _as_index(index: Array) -> Array:
    """On the CPU a narrower one is widened, and stays broadcast if it was."""
    if index.dtype in INDEX_TYPES:
        return index
    if isinstance(index, np.ndarray) and index.dtype.kind in "iu":
        for dtype in reversed(INDEX_TYPES):
            if np.can_cast(index.dtype, dtype):
                return np.broadcast_to(without_repeats(index).astype(dtype), index.shape)
    arguments.refuse_type("index", index.dtype, "int64 or int32")


def _check_types(input: Array, src: Array, out: Array) -> None:
    if input.dtype not in TYPES:
        arguments.refuse_type("input", input.dtype, f"one of {', '.join(map(str, TYPES))}")
    for name, array in ("src", src), ("out", out):
        if array is not None and array.dtype != input.dtype:
            arguments.refuse_type(name, array.dtype, f"{input.dtype}, as input is")


def _check_shapes(input: Array, dim: int, index: Array, src: Array, out: Array) -> None:
    if len({type(array) for array in (input, index, src, out) if array is not None}) > 1:
        arguments.refuse_mixed_devices(input=input, index=index, src=src, out=out)
    if out is not None and out.shape != input.shape:
        raise ValueError(f"out has shape {out.shape}; it must have input's shape, {input.shape}")
    if not index.size:  # nothing to scatter, so PyTorch asks nothing more of the shapes
        return
    shape, index_shape, src_shape = (array.shape or (1,) for array in (input, index, src))
    for name, array in ("index", index), ("src", src):
        if max(array.ndim, 1) != len(shape):
            raise ValueError(
                f"{name} has shape {array.shape}; it must have {input.ndim} dimensions, as input "
                "does. To use one index for whole rows, broadcast it to src's shape"
            )
    for axis, length in enumerate(index_shape):
        for name, other in ("src", src_shape), ("input", shape):
            if length > other[axis] and (name == "src" or axis != dim):
                raise ValueError(
                    f"index has shape {index.shape}; along axis {axis} it must be no longer than "
                    f"{name}, which has shape {other}"
                )
    if index_shape[dim] > MOST_UPDATES:
        raise ValueError(f"index has shape {index.shape}; along dim it may have {MOST_UPDATES:,}")


def out_of_range(index: np.ndarray, dim: int, width: int) -> IndexError:
    """The error for the first bad value of an index that has one."""
    first = np.argmax((index < 0) | (index >= width))
    position = tuple(map(int, np.unravel_index(first, index.shape)))
    return IndexError(
        f"index[{', '.join(map(str, position))}] is {index[position]}; it must be at least 0 and "
        f"less than {width}, the length of input along dim {dim}"
    )
