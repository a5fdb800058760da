"""Reading whole numbers, and short lists of them, in whichever form a learner gives them."""

import re
from typing import Any

import numpy as np

LARGEST = 10**30  # past every exercise's limits, and still short enough to quote
_NUMERAL = r"-?\d{1,30}"


def listed(given: Any, most: int, *, any_order: bool = False) -> list[Any] | None:
    """The items of a collection, if it has at most that many. A huge one is never copied."""
    if isinstance(given, set | frozenset):
        return list(given) if any_order and len(given) <= most else None
    if isinstance(given, list | tuple | range) or (isinstance(given, np.ndarray) and given.ndim):
        items = list(given[: most + 1])
        return items if len(items) <= most else None
    return None


def whole(given: Any) -> int | None:
    """It takes 5e3, "8" and [8] too, but not True."""
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given[()]
    elif items := listed(given, 1, any_order=True):
        given = items[0]
    if isinstance(given, str):
        return int(given) if re.fullmatch(_NUMERAL, given := given.strip()) else None
    if isinstance(given, bool | np.timedelta64):
        return None
    is_whole_float = isinstance(given, float | np.floating) and given.is_integer()
    if is_whole_float or isinstance(given, int | np.integer):
        return max(-LARGEST, min(int(given), LARGEST))
    return None


def wholes(given: Any, most: int, *, any_order: bool = False) -> list[int] | None:
    """It takes "16, 17 and 19" too."""
    if isinstance(given, str):
        given = re.split(r"(?:[\s,]|and)+", given.strip("()[] \n"), maxsplit=most)
    items = listed(given, most, any_order=any_order)
    if items is None:
        return None
    found = [number for item in items if (number := whole(item)) is not None]
    return found if len(found) == len(items) else None
