"""Turning what a caller passes into arrays on one device, or saying why that cannot be done.

These checks are Python. On the CPU they cost microseconds, which is most of a tiny call.
"""

import numbers
import sys
from typing import Any, NoReturn

import numpy as np

from companion.hardware.floats import BFLOAT16

# A NumPy array, or a DeviceView, which has the attributes of one that describe its layout.
Array = Any

SEQUENCES = list, tuple, range  # which must be copied to become arrays
MOST_AXES = 64  # NumPy's limit
_DLPACK_CUDA_DEVICES = (2, 13)  # device memory, managed memory
_OVERLAP_SEARCH_LIMIT: Any = 10_000  # steps; views made by slicing need a handful


def _on_gpu(value: Any) -> bool:
    if hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__"):
        return True
    locate = getattr(value, "__dlpack_device__", None)
    return locate is not None and locate()[0] in _DLPACK_CUDA_DEVICES


def _to_view(name: str, value: Any) -> Array:
    from companion.hardware.device import view_of

    view = view_of(value)
    if view.size and any(offset % view.itemsize for offset in (view.address, *view.strides)):
        raise ValueError(f"{name} is not aligned; on a GPU each {view.dtype} value must be")
    return view


def _to_numpy(value: Any) -> np.ndarray:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        return value.view(torch.int16).numpy().view(BFLOAT16)
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return np.from_dlpack(value) if only_dlpack else np.asarray(value)


def as_input(name: str, value: Any) -> Array:
    """A view of `value`'s memory, on whichever device it is. Only a list is copied."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array; it must be a plain one, such as {name}.filled()"
        )
    if getattr(value, "requires_grad", False):
        value = value.detach()
    try:
        if _on_gpu(value):
            return _to_view(name, value)
        array = _to_numpy(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    if array.dtype.kind in "OUS":
        raise TypeError(f"{name} is a {type(value).__name__}; it must be an array of numbers")
    return array


def shape_of(name: str, value: Any) -> tuple[int, ...]:
    """The shape that `value` has as an array. A list is judged by its ends, and not read."""
    sides: list[int] = []
    try:
        while isinstance(value, SEQUENCES) and len(sides) <= MOST_AXES:
            sides.append(len(value))
            value, last = (value[0], value[-1]) if value else (0, 0)
            if len({len(row) for row in (value, last) if isinstance(row, SEQUENCES)}) > 1:
                raise ValueError("its rows differ in length")
        return (*sides, *np.shape(value))
    except (OverflowError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None


def preview(name: str, value: Any) -> Array:
    """As `as_input`, except that a list gives a stand-in, which has its shape and no memory.

    So shapes and limits can be checked first: as an array, `range(10**10)` would take 80 GB.
    """
    if not isinstance(value, SEQUENCES):
        return as_input(name, value)
    shape = shape_of(name, value)
    try:
        return np.broadcast_to(False, shape)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None


def in_full(name: str, value: Any, previewed: Array) -> Array:
    """The array that `preview` gave, or stood in for."""
    return as_input(name, value) if isinstance(value, SEQUENCES) else previewed


def as_output(value: Any, name: str = "out") -> Array:
    """A view of `value`, in which every position can be written without disturbing another."""
    array = value
    if type(value) is not np.ndarray:
        if not hasattr(value, "__dlpack__") and not _on_gpu(value):
            raise TypeError(f"{name} is a {type(value).__name__}; it must be an array")
        if getattr(value, "requires_grad", False):
            raise ValueError(f"{name} requires a gradient, which these kernels do not record")
        array = as_input(name, value)
    if not (array.flags.writeable if isinstance(array, np.ndarray) else array.writeable):
        raise ValueError(f"{name} is read-only; it must be writeable")
    if _may_repeat_an_address(array):
        raise ValueError(
            f"{name} has shape {array.shape} and strides {array.strides}, so its rows overlap or "
            "interleave; each position must have memory of its own"
        )
    return array


def _may_repeat_an_address(array: Array) -> bool:
    span, shape, strides = array.itemsize, array.shape, array.strides
    if len(shape) == 2 and strides[1] == span and strides[0] >= span * shape[1]:
        return False  # the usual case, answered in a fifth of the time
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride < span:
            return array.size > 0
        span += (length - 1) * stride
    return False


def refuse_type(name: str, dtype: np.dtype, wanted: object) -> NoReturn:
    if dtype.isnative:
        raise TypeError(f"{name} is {dtype}; it must be {wanted}")
    raise TypeError(
        f"{name} is {dtype.name} in the wrong byte order for this machine, which "
        f".astype({dtype.name!r}) corrects; it must be {wanted}"
    )


def refuse_mixed_devices(**arrays: Array | None) -> NoReturn:
    places = [
        f"{name} is on the {'CPU' if isinstance(array, np.ndarray) else 'GPU'}"
        for name, array in arrays.items()
        if array is not None
    ]
    raise ValueError(f"{', '.join(places)}; all must be on one device")


def overlap(first: Array, second: Array) -> bool:
    """Whether two views share a byte. Bands of one buffer interleave, but do not overlap."""
    if not isinstance(first, np.ndarray):
        return overlap(first.footprint(), second.footprint()) if first.size * second.size else False
    try:
        return np.shares_memory(first, second, _OVERLAP_SEARCH_LIMIT)
    except np.exceptions.TooHardError:
        return True


def same_view(first: Array, second: Array) -> bool:
    def describe(array: Array) -> tuple:
        address = array.ctypes.data if isinstance(array, np.ndarray) else array.address
        steps = [
            (length, stride * (length > 1))
            for length, stride in zip(array.shape, array.strides, strict=True)
        ]
        return address, steps

    return first is second or describe(first) == describe(second)


def copy_of(device: Any, array: Array) -> Array:
    copy = device.empty(array.shape, array.dtype)
    device.copy(array, copy)
    return copy


def as_real(name: str, value: Any) -> float:
    if type(value) is not float and type(value) is not int:
        if getattr(value, "shape", None) == ():  # a NumPy scalar, or an array of no dimensions
            value = value.item()
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} is a {type(value).__name__}; it must be a real number")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large; it must fit in a float64") from None


def as_count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} is {value!r}; it must be an integer")
    if value < least or (most is not None and value > most):
        limit = "" if most is None else f" and at most {most:,}"
        raise ValueError(f"{name} is {value:,}; it must be at least {least}{limit}")
    return int(value)


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise TypeError(f"{name} is {value!r}; it must be True or False")
    return bool(value)


def choose(name: str, value: Any, options: dict[str, Any]) -> Any:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, options))}")
    return options[value]
