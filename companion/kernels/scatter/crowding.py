"""Whether some cell takes so many updates that a float32 total would drift.

Each addition rounds to the total's last place, so the error grows with the count: up to 0.01% after
4,096 additions, and past 2²⁴ a total of ones stops growing. Totals in float64 cure that, but move
twice the bytes, and most long rows spread their updates thinly. To count every cell's hits would
cost as much as the scatter. A sample of the index finds a crowded cell for far less.
"""

from typing import Any

from companion.kernels.arguments import Array

MOST_HITS = 4096  # that a float32 total is meant to take
RUN = 512  # updates, of which one is sampled
CROWD = MOST_HITS // RUN  # samples that name one cell
UNSEEN_HITS = 64  # a cell's average, past which an index that is not sampled is taken as crowded


def sampled_place(run: Any) -> Any:
    """One of that run's places. Steps of the golden ratio keep time with no pattern in an index."""
    return run * RUN + (run * 0x9E3779B9 >> 23) % RUN


# What a survey of an index finds. The higher value wins.
NOTHING, CROWDED, OUTSIDE = range(3)


def is_worth_sampling(index: Array, dim: int) -> bool:
    return index.shape[dim] > MOST_HITS


def is_crowded_unseen(index: Array, dim: int, width: int) -> bool:
    """To sample on a GPU means to wait for it. Where that is not allowed, the shapes decide."""
    return index.shape[dim] > UNSEEN_HITS * width
