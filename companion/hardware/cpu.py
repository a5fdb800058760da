"""Compiling functions for the CPU."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from companion.hardware.cache import DiskCache, name_variant

# Python's error model tests every divisor for zero, which stops a loop from vectorising.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    name_variant(function)
    dispatcher = numba.njit(function, **_OPTIONS | options)
    dispatcher._cache = DiskCache(function)
    return dispatcher


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, with callees as they are then. The package's own are kept on disk."""
    return _cached(function, nogil=True)


def threaded(function: Callable[..., Any]) -> Any:
    """As `compiled`, with `prange` loops shared among threads. Call it by `run_on_threads`."""
    return _cached(function, parallel=True)


def with_address(function: Callable[..., Any], signature: tuple) -> tuple[Any, int]:
    """Compile now. Gives the function, and an address at which other compiled code can call it."""
    dispatcher = _cached(function, no_cfunc_wrapper=False, _nrt=False)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return dispatcher, result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that becomes part of its caller. It may not allocate, so it counts no references."""
    name_variant(function)
    return numba.njit(function, **_OPTIONS, forceinline=True, no_cpython_wrapper=True, _nrt=False)


@intrinsic
def as_dense(_: Any, array: Any) -> Any:
    """The same 1-D array, typed as having unit stride. The caller must have checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(layout="C")(array), emit


def any_view(dtype: np.dtype, ndim: int, *, readonly: bool = True) -> Any:
    """One numba type for every view of an array, so that a new layout costs no new compile."""
    return numba.types.Array(numba.from_dtype(dtype), ndim, "A", readonly=readonly, aligned=False)
