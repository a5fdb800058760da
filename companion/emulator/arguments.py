"""From a launch's Python arguments to the bytes of a kernel's parameters."""

import numbers
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from companion.emulator.checking.memory import Memory
from companion.emulator.ptx.syntax import TYPES, Variable
from companion.hardware.floats import BFLOAT16

_C_TYPES = {
    name: np.dtype(kind)
    for kind, names in {
        "f2": "half, __half", BFLOAT16: "nv_bfloat16, __nv_bfloat16", "f4": "float", "f8": "double",
        "?": "bool", "i1": "signed char, int8_t", "u1": "unsigned char, uint8_t",
        "i2": "short, int16_t", "u2": "unsigned short, uint16_t",
        "i4": "int, int32_t", "u4": "unsigned, unsigned int, uint32_t",
        "i8": "long long, int64_t", "u8": "unsigned long long, uint64_t, size_t",
    }.items()
    for name in names.split(", ")
}  # fmt: skip


@dataclass(frozen=True)
class Parameter:
    name: str
    variable: Variable
    c_type: str = ""  # if it is known

    @property
    def _plain_type(self) -> str:
        return " ".join(
            re.sub(r"\b(const|volatile|__restrict(__)?|restrict)\b", "", self.c_type).split()
        )

    @property
    def is_pointer(self) -> bool:
        return self._plain_type.endswith(("*", "&"))

    @property
    def can_be_pointer(self) -> bool:
        is_word = self.variable.bytes == self.variable.itemsize == 8 and self.variable.type != "f64"
        return is_word and (self.is_pointer or (not self.dtype and "long" not in self.c_type))

    @property
    def dtype(self) -> np.dtype | None:
        """Of the number, or of what the pointer points to."""
        name = re.sub(r" ?[*&]$", "", self._plain_type)
        if name in ("long", "unsigned long") and not self.is_pointer:  # whose size varies
            return np.dtype(f"{'i' if name == 'long' else 'u'}{self.variable.bytes}")
        return _C_TYPES.get(name)

    def __str__(self) -> str:
        kind = self.c_type or (
            f".{self.variable.type}" if self.variable.length == 1 else "a struct"
        )
        return f"{self.name} ({kind})"


def _is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def check_array(name: str, array: np.ndarray) -> None:
    if array.dtype.hasobject or array.dtype.kind in "SUTmM":
        raise TypeError(f"{name} is an array of {array.dtype}; it must hold numbers")
    if not array.dtype.isnative:
        raise TypeError(f"{name} is {array.dtype.str}, which has the other byte order than a GPU's")


def _check_pointee(parameter: Parameter, array: np.ndarray) -> None:
    """Bytes and records may stand for anything, and an integer for the bits of a 16-bit float."""
    wanted, given = parameter.dtype, array.dtype
    if wanted is None or wanted == given or 1 in (wanted.itemsize, given.itemsize) or given.names:
        return
    is_bits = given.kind in "iu" and (not _is_float(wanted) or wanted.itemsize == 2)
    if given.kind != "c" and not (is_bits and wanted.itemsize == given.itemsize):
        raise TypeError(
            f"{parameter} is given an array of {given}; it must be {wanted}. To pass its bytes as "
            f"they are, use .view(np.uint8)"
        )


def _number(parameter: Parameter, value: Any) -> bytes:
    size, declared = parameter.variable.bytes, TYPES[parameter.variable.type]
    dtype = parameter.dtype if parameter.dtype and parameter.dtype.itemsize == size else None
    if dtype is None and parameter.variable.length != 1:  # a struct of one number
        if isinstance(value, np.generic) and value.itemsize == size:
            return value.tobytes()
        raise TypeError(
            f"{parameter} takes a structured NumPy scalar of {size} bytes, not {value!r}"
        )
    is_untyped = (
        parameter.variable.type[0] == "b"
        and size >= 4
        and not isinstance(value, numbers.Integral | np.bool_)
    )
    if dtype is None and (declared.kind == "f" or is_untyped):
        dtype = np.dtype(f"f{size}")
    misfit = TypeError(
        f"{parameter} cannot hold {reprlib.repr(value) if abs(value) < 1e300 or value != value else 'so large a number'}"
    )
    if dtype is not None and _is_float(dtype):
        is_infinite = abs(value) == np.inf
        with np.errstate(over="ignore"):
            held = dtype.type(float(value) if is_infinite or not abs(value) > 1.7e308 else np.inf)
        if abs(held) == np.inf and not is_infinite:
            raise misfit
        return held.tobytes()
    kind = "iu" if dtype is None else dtype.kind
    least, end = (
        -(1 << 8 * size - 1) * ("i" in kind),
        2 if kind == "b" else 1 << 8 * size - (kind == "i"),
    )
    if not least <= value < end or value != int(value):
        raise misfit
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")


def _is_struct(value: Any) -> bool:
    return (
        isinstance(value, np.void | np.ndarray)
        and value.dtype.names is not None
        and not value.shape
    )


def _fields(name: str, record: Any, offset: int = 0) -> list[tuple[str, int, Any]]:
    """Each one's name, offset and value. A field of type `object` is a pointer."""
    found = []
    for field, (dtype, place, *_) in record.dtype.fields.items():
        value = record[()][field]
        if dtype.names:
            found += _fields(f"{name}.{field}", value, offset + place)
        elif dtype.kind != "O":
            check_array(f"{name}.{field}", np.asarray(value, dtype.base))
            found.append(
                (f"{name}.{field}", offset + place, np.asarray(value, dtype.base).tobytes())
            )
        elif value is None or isinstance(value, np.ndarray):
            found.append((f"{name}.{field}", offset + place, bytes(8) if value is None else value))
        else:
            raise TypeError(f"{name}.{field} is {reprlib.repr(value)}; it must be an array or None")
    return found


def _pieces(parameter: Parameter, value: Any) -> list[tuple[str, int, Any]]:
    """Each is bytes or an array, with its name and its offset in the parameter."""
    if _is_struct(value):
        if value.itemsize != parameter.variable.bytes:
            raise TypeError(
                f"{parameter} has {parameter.variable.bytes} bytes, and the struct given for it has "
                f"{value.itemsize}. For C++'s padding, make its dtype with align=True"
            )
        return _fields(parameter.name, value)
    if value is None or isinstance(value, np.ndarray):
        if not parameter.can_be_pointer:
            raise TypeError(
                f"{parameter} is not a pointer, so it cannot take {'None' if value is None else 'an array'}"
            )
        if value is not None:
            check_array(parameter.name, value)
            _check_pointee(parameter, value)
        return [(parameter.name, 0, bytes(8) if value is None else value)]
    is_number = isinstance(value, numbers.Real | np.bool_ | BFLOAT16.type)
    if parameter.is_pointer or not is_number:
        wanted = (
            "a NumPy array or None"
            if parameter.is_pointer
            else "a number, a NumPy array or a structured scalar"
        )
        raise TypeError(f"{parameter} is given a {type(value).__name__}; it takes {wanted}")
    return [(parameter.name, 0, _number(parameter, value))]


def pack(
    parameters: Sequence[Parameter], values: Sequence[Any], memory: Memory, reachable: Sequence[Any]
) -> dict[Variable, bytes]:
    """It also gives each array its place in `memory`."""
    if len(values) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise TypeError(
            f"the kernel takes {len(parameters)} argument(s), not {len(values)}: ({names})"
        )
    if isinstance(reachable, np.ndarray) or not all(isinstance(x, np.ndarray) for x in reachable):
        raise TypeError(f"reachable is {reachable!r:.80}; it must be a list of NumPy arrays")
    pieces = [_pieces(*pair) for pair in zip(parameters, values, strict=True)]
    arrays = [(name, x) for each in pieces for name, _, x in each if isinstance(x, np.ndarray)]
    for name, array in (*arrays, *(("reachable", array) for array in reachable)):
        check_array(name, array)
    regions, packed = iter(memory.add_arrays(arrays, reachable)), {}
    for parameter, parts in zip(parameters, pieces, strict=True):
        content = bytearray(parameter.variable.bytes)
        for _, offset, part in parts:
            part = (
                next(regions).pointer.to_bytes(8, "little")
                if isinstance(part, np.ndarray)
                else part
            )
            content[offset : offset + len(part)] = part
        packed[parameter.variable] = bytes(content)
    return packed
