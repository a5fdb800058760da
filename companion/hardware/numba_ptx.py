"""numba kernels as PTX for the emulator. It needs no GPU and no driver."""

import contextlib
import importlib
import warnings
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

from llvmlite import ir
from numba import types

from companion.hardware.cuda import cuda

CAPABILITY = 8, 0
_INT64 = ir.IntType(64)


def internals(module: str) -> Any:
    return importlib.import_module(f"{cuda.__name__}.{module}")


def compiling_for(capability: tuple[int, int]) -> Any:
    """Device functions ask the driver for the GPU's generation, even when it is given."""
    device = SimpleNamespace(compute_capability=capability)
    return mock.patch.object(internals("dispatcher"), "get_current_device", lambda: device)


def _check_index(builder: Any, array: Any, axis: int, index: Any) -> None:
    """`index.check` is the emulator's own instruction. The compiler passes it on unread."""
    pointer, length = builder.ptrtoint(array.data, _INT64), builder.extract_value(array.shape, axis)
    kind = ir.FunctionType(ir.VoidType(), [_INT64, _INT64, _INT64])
    text = f"index.check $0, {axis}, $1, $2;"
    builder.asm(kind, text, "l,l,l", [pointer, index, length], side_effect=True)


@contextlib.contextmanager
def _checking_indices() -> Iterator[None]:
    arrays, pointers = internals("np.arrayobj"), internals("cgutils")
    index_into, point_into = arrays.basic_indexing, pointers.get_item_pointer

    def basic_indexing(
        context: Any, builder: Any, kind: Any, array: Any, index_types: Any, indices: Any,
        **options: Any,
    ) -> Any:  # fmt: skip
        for axis, (index_type, index) in enumerate(zip(index_types, indices, strict=True)):
            if isinstance(index_type, types.Integer):
                wide = context.cast(builder, index, index_type, types.int64)
                _check_index(builder, array, axis, wide)
            elif not isinstance(index_type, types.SliceType):
                break  # after `...` or None, the axes are not these
        return index_into(context, builder, kind, array, index_types, indices, **options)

    def get_item_pointer(
        context: Any, builder: Any, kind: Any, array: Any, indices: Any, wraparound: bool = False,
        **options: Any,
    ) -> Any:  # fmt: skip
        if wraparound:  # as atomics ask for
            for axis, index in enumerate(indices):
                _check_index(builder, array, axis, index)
        return point_into(context, builder, kind, array, indices, wraparound, **options)

    with (
        mock.patch.object(arrays, "basic_indexing", basic_indexing),
        mock.patch.object(pointers, "get_item_pointer", get_item_pointer),
    ):
        yield


def with_index_checks(function: Callable[..., Any], signature: tuple, fastmath: bool) -> str:
    with compiling_for(CAPABILITY), _checking_indices(), warnings.catch_warnings(action="ignore"):
        return cuda.compile_ptx(
            function, signature, cc=CAPABILITY, lineinfo=True, fastmath=fastmath, device=False
        )[0]
