"""Bringing arrays of any rank and layout to the three axes that kernels are written for."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from companion.kernels.arguments import Array


def restride(array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Another view that starts at the same address."""
    if isinstance(array, np.ndarray):
        return np.lib.stride_tricks.as_strided(array, shape, strides)
    return replace(array, shape=shape, strides=strides)


def without_repeats(array: Array, but: int | None = None) -> Array:
    """One copy of whatever a broadcast repeats, along every axis but that one."""
    kept = (stride or axis == but for axis, stride in enumerate(array.strides))
    return array[tuple(slice(None if is_kept else 1) for is_kept in kept)]


def three_axis_views(axis: int, *arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Views shaped [outer, axis, lane] that together cover the arrays, with no copy.

    The arrays may differ in length along `axis`. Elsewhere, only what all of them have is covered.
    Lanes are closer together in the first array than steps along `axis`; there may be just one.
    Axes merge where every array allows it, so there is one set of views unless three remain.
    """
    first = arrays[0]
    lengths = [min(sides) for sides in zip(*(array.shape for array in arrays), strict=True)]
    others = [other for other, length in enumerate(lengths) if other != axis and length > 1]
    groups: list[tuple[int, list[int], list[int]]] = []  # length, each array's stride, its axes
    for other in sorted(others, key=lambda other: abs(first.strides[other])):
        strides = [array.strides[other] for array in arrays]
        if groups and strides == [groups[-1][0] * stride for stride in groups[-1][1]]:
            length, inner, axes = groups.pop()
            groups.append((length * lengths[other], inner, [*axes, other]))
        else:
            groups.append((lengths[other], strides, [other]))

    single: tuple[int, list[int], list[int]] = 1, [0] * len(arrays), []
    has_lanes = groups and abs(groups[0][1][0]) < abs(first.strides[axis])
    lane = groups.pop(0) if has_lanes else single
    groups.sort(key=lambda group: group[0])
    outer = groups.pop() if groups else single
    looped = [other for _, _, axes in groups for other in axes]
    corner = [slice(None)] * len(lengths)
    for position in itertools.product(*(range(lengths[other]) for other in looped)):
        for other, place in zip(looped, position, strict=True):
            corner[other] = slice(place, None)
        yield tuple(
            restride(
                array[tuple(corner)],
                (outer[0], array.shape[axis], lane[0]),
                (outer[1][which], array.strides[axis], lane[1][which]),
            )
            for which, array in enumerate(arrays)
        )
