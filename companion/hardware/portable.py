"""Plain functions that CPU and GPU kernels can both call, and that may call each other."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.extending import register_jitable

from companion.hardware.cache import name_variant


@cache
def portable(function: Callable[..., Any]) -> Any:
    """It still runs as Python too. A kernel that calls a user's function is not kept on disk."""
    function = getattr(function, "py_func", function)
    name_variant(function)
    return register_jitable(forceinline=True, error_model="numpy")(function)


@register_jitable(forceinline=True, fastmath={"contract"})
def mul_add(x: Any, y: Any, z: Any) -> Any:
    """One instruction and one rounding, where the processor has that. Nowhere else may a CPU fuse
    the two, or a fused formula would round differently from its ops.
    """
    return x * y + z
