"""Lesson 12's inputs to attention, and what each should give."""

from typing import Any, NamedTuple

import numpy as np

QUERIES, TILE, WIDTH = 16, 8, 8  # a warp's queries, a tile's keys, and a head's values
LARGEST = float(np.finfo(np.float16).max)
TRAILING_KEYS, TRAILING_VALUE = 255, 4000


class Inputs(NamedTuple):
    """In float16, with a row for each query, key or value. The queries are already scaled."""

    q: np.ndarray
    k: np.ndarray
    v: np.ndarray

    @classmethod
    def rounded(cls, *arrays: Any) -> "Inputs":
        return cls(*(np.asarray(array, np.float16) for array in arrays))

    def words(self) -> list[np.ndarray]:
        """As the kernel reads them: in pairs, and with v transposed."""
        return [np.ascontiguousarray(x).view(np.uint32) for x in (self.q, self.k, self.v.T)]

    def expected(self) -> np.ndarray:
        q, k, v = (array.astype(np.float64) for array in self)
        scores = q @ k.T
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return weights @ v / weights.sum(1, keepdims=True)

    def error_of(self, out: np.ndarray) -> float:
        """The largest, as a share of the largest expected value. NaN counts as infinite."""
        want = self.expected()
        error = np.abs(out - want).max() / np.abs(want).max()
        return float(np.inf if np.isnan(error) else error)


def scored(scores: Any, values: Any) -> Inputs:
    """Every query gives the keys these scores, and every column of v holds these values."""
    q, k = np.zeros((QUERIES, WIDTH)), np.zeros((len(scores), WIDTH))
    q[:, 0], k[:, 0] = 1, scores
    return Inputs.rounded(q, k, np.broadcast_to(np.reshape(values, (-1, 1)), k.shape))


def level(keys: int, value: float) -> Inputs:
    """Equal scores and equal values, which fill the accumulator fastest."""
    return scored(np.zeros(keys), value)


def led_by(lead: float, value: float = TRAILING_VALUE) -> Inputs:
    """The first key's score leads the rest. Its value is 0, so the result is theirs alone."""
    return scored([lead] + [0] * TRAILING_KEYS, [0] + [value] * TRAILING_KEYS)


def ordinary(keys: int, queries: int = 4 * QUERIES) -> Inputs:
    """Bell-shaped scores of about ±1, and values of about 1 ± 1."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(size=(rows, WIDTH)) for rows in (queries, keys, keys))
    return Inputs.rounded(q / np.sqrt(WIDTH), k, 1 + v)
