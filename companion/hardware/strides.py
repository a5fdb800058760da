"""The strides of a dense array."""

import math


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    dense = dense_strides(shape, itemsize)
    axes = zip(shape, strides, dense, strict=True)
    return (
        strides == dense or 0 in shape or all(side == 1 or own == step for side, own, step in axes)
    )
