"""Awkward views of an array."""

import numpy as np


def scrambled(rng, array):
    """The same values, as a view that is transposed, stepped and reversed at random."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, 2, -1], array.ndim)
    buffer = np.zeros([2 * array.shape[axis] for axis in order], array.dtype)
    view = buffer.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(map(slice, array.shape))]
    view[...] = array
    return view
