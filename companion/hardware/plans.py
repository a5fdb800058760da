"""Remembering what a call did on the GPU, so that the next like it costs little but its launches.

Checking arguments and choosing kernels takes a hundred microseconds or more of Python. The outcome
depends only on the settings, and on each array's shape, strides, type, alignment and overlap with
the others. So those are the key of a plan, and a later call needs only its own addresses put in.
Finding the key and making the result still cost Python some 6 µs, so a tiny call trails PyTorch's.

This file needs no CUDA, so that a call on the CPU loads none. `replay.py` has the plan itself.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np

from companion.hardware import journal
from companion.hardware.plan_keys import Arguments

MOST_PLANS = 256  # for each function; the one that has gone unused for longest is forgotten

Function = TypeVar("Function", bound=Callable[..., Any])


def planned(function: Function) -> Function:
    """`function` must do all its GPU work through a `Queue`, and make results by `empty_like`.

    Any other device memory that it uses must last as long as the function does.
    """
    slot_for = lru_cache(MOST_PLANS)(lambda *key: SimpleNamespace(plan=None))

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if args and type(args[0]) is np.ndarray:
            return function(*args, **options)
        try:
            given = Arguments(args, options)
            slot = slot_for(*given.key)
        except Exception:  # whatever cannot be described gets the function's own checks and errors
            given = None
        if given is None or journal.current() is not journal.NO_JOURNAL:  # part of an outer plan
            return function(*args, **options)
        if slot.plan and (result := slot.plan.run(given)) is not None:
            return result
        from companion.hardware.replay import record

        result, slot.plan = record(lambda: function(*args, **options), given)
        return result

    vars(call)["forget_plans"] = slot_for.cache_clear
    return cast(Function, call)
