"""From a launch's Python arguments to the bytes of a kernel's parameters."""

import math
import numbers
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from companion.emulator.checking.memory import Memory
from companion.emulator.ptx.syntax import TYPES, Variable
from companion.hardware.floats import BFLOAT16

_SPELLINGS = {
    "float16": ["half", "__half"],
    "bfloat16": ["nv_bfloat16", "__nv_bfloat16"],
    "float32": ["float"],
    "float64": ["double"],
    "bool": ["bool"],
    "int8": ["signed char", "int8_t"],
    "uint8": ["unsigned char", "uint8_t"],
    "int16": ["short", "int16_t"],
    "uint16": ["unsigned short", "uint16_t"],
    "int32": ["int", "int32_t"],
    "uint32": ["unsigned", "unsigned int", "uint32_t"],
    "int64": ["long long", "int64_t"],
    "uint64": ["unsigned long long", "uint64_t", "size_t"],
}
_C_TYPES = {name: np.dtype(dtype) for dtype, names in _SPELLINGS.items() for name in names}
_QUALIFIER = re.compile(r"\b(const|volatile|__restrict(__)?|restrict)\b")
_VECTOR = re.compile(r"(?P<unsigned>u?)(?P<element>short|int|float|double)(?P<count>[2-4])")
_NULL = bytes(8)


@dataclass(frozen=True)
class Parameter:
    name: str
    variable: Variable
    c_type: str = ""  # if it is known

    @property
    def plain_type(self) -> str:
        return " ".join(_QUALIFIER.sub("", self.c_type).split())

    @property
    def is_pointer(self) -> bool:
        return self.plain_type.endswith(("*", "&"))

    @property
    def can_be_pointer(self) -> bool:
        is_word = self.variable.bytes == self.variable.itemsize == 8 and self.variable.type != "f64"
        return is_word and (self.is_pointer or self.dtype is None)

    @property
    def dtype(self) -> np.dtype | None:
        """Of the number, or of what the pointer points to."""
        name = re.sub(r" ?[*&]$", "", self.plain_type)
        if name in ("long", "unsigned long") and not self.is_pointer:  # whose size varies
            return np.dtype(f"{'i' if name == 'long' else 'u'}{self.variable.bytes}")
        return _C_TYPES.get(name)

    def __str__(self) -> str:
        in_ptx = f".{self.variable.type}" if self.variable.length == 1 else "a struct"
        return f"{self.name} ({self.c_type or in_ptx})"


class _Piece(NamedTuple):
    """Of a parameter. An array stands for a pointer to it."""

    name: str
    offset: int
    content: bytes | np.ndarray


def _is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def check_array(name: str, array: np.ndarray) -> None:
    if array.dtype.hasobject or array.dtype.kind in "SUTmM":
        raise TypeError(f"{name} is an array of {array.dtype}; it must hold numbers")
    if not array.dtype.isnative:
        raise TypeError(f"{name} is {array.dtype.str}, which has the other byte order than a GPU's")


def _may_stand_for(given: np.dtype, wanted: np.dtype) -> bool:
    """Bytes and records may stand for anything, and an integer for the bits of a 16-bit float."""
    if (
        given == wanted
        or 1 in (wanted.itemsize, given.itemsize)
        or given.names
        or given.kind == "c"
    ):
        return True
    takes_integers = not _is_float(wanted) or wanted.itemsize == 2
    return takes_integers and given.kind in "iu" and wanted.itemsize == given.itemsize


def _pointer(parameter: Parameter, array: np.ndarray | None) -> bytes | np.ndarray:
    if not parameter.can_be_pointer:
        given = "None" if array is None else "an array"
        raise TypeError(f"{parameter} is not a pointer, so it cannot take {given}")
    if array is None:
        return _NULL
    check_array(parameter.name, array)
    if parameter.dtype is not None and not _may_stand_for(array.dtype, parameter.dtype):
        raise TypeError(
            f"{parameter} is given an array of {array.dtype}; it must be {parameter.dtype}. To "
            "pass its bytes as they are, use .view(np.uint8)"
        )
    return array


def _as_float(value: Any, dtype: np.dtype) -> bytes | None:
    """None if it does not fit."""
    try:
        value = float(value)
    except OverflowError:
        return None
    with np.errstate(over="ignore"):
        held = dtype.type(value)
    return held.tobytes() if math.isinf(held) == math.isinf(value) else None


def _as_integer(value: Any, dtype: np.dtype | None, size: int) -> bytes | None:
    """None if it does not fit. PTX alone does not tell whether a parameter has a sign."""
    least, most = -(1 << 8 * size - 1), (1 << 8 * size) - 1
    if dtype is not None:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= value <= most or value != int(value):
        return None
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")


def _number(parameter: Parameter, value: Any) -> bytes:
    variable, dtype, size = parameter.variable, parameter.dtype, parameter.variable.bytes
    if dtype is not None and dtype.itemsize != size:
        dtype = None
    if dtype is None and variable.length != 1:  # a struct of one number
        if isinstance(value, np.generic) and value.itemsize == size:
            return value.tobytes()
        raise TypeError(f"{parameter} takes a structured NumPy scalar of {size} bytes, not {value}")
    if isinstance(value, np.generic):
        value = value.item()
    takes_either = variable.type in ("b32", "b64") and not isinstance(value, numbers.Integral)
    if dtype is None and (TYPES[variable.type].kind == "f" or takes_either):
        dtype = TYPES[f"f{8 * variable.itemsize}"]
    if dtype is not None and _is_float(dtype):
        held = _as_float(value, dtype)
    else:
        held = _as_integer(value, dtype, size)
    if held is None:
        shown = "so large a number" if 1e300 < abs(value) < math.inf else reprlib.repr(value)
        raise TypeError(f"{parameter} cannot hold {shown}")
    return held


def is_struct(value: object) -> bool:
    return isinstance(value, np.void | np.ndarray) and bool(value.dtype.names) and not value.shape


def _fields(name: str, record: Any, offset: int = 0) -> list[_Piece]:
    """A field of type `object` is a pointer."""
    pieces = []
    for field, (dtype, place, *_) in record.dtype.fields.items():
        path, at, value = f"{name}.{field}", offset + place, record[()][field]
        if dtype.names:
            pieces += _fields(path, value, at)
        elif dtype.kind != "O":
            check_array(path, values := np.asarray(value, dtype.base))
            pieces.append(_Piece(path, at, values.tobytes()))
        elif isinstance(value, np.ndarray):
            check_array(path, value)
            pieces.append(_Piece(path, at, value))
        elif value is not None:
            raise TypeError(f"{path} is {reprlib.repr(value)}; it must be an array or None")
    return pieces


def _vector(parameter: Parameter, values: tuple) -> list[_Piece]:
    """One of CUDA's own structs, such as `uint3`. Each field is checked as a number would be."""
    found = _VECTOR.fullmatch(parameter.plain_type.replace("dim3", "uint3"))
    if not found:
        raise TypeError(f"{parameter} is given a tuple, which suits only a vector such as uint3")
    if len(values) != int(found["count"]) or not all(isinstance(x, numbers.Real) for x in values):
        raise TypeError(f"{parameter} takes {found['count']} numbers, not {reprlib.repr(values)}")
    c_type = "unsigned " * bool(found["unsigned"]) + found["element"]
    size = _C_TYPES[c_type].itemsize
    field = Variable(parameter.name, {f"b{8 * size}": None})
    return [
        _Piece(
            parameter.name,
            i * size,
            _number(Parameter(f"{parameter.name}.{x}", field, c_type), value),
        )
        for i, (x, value) in enumerate(zip("xyzw", values, strict=False))
    ]


def _pieces(parameter: Parameter, value: Any) -> list[_Piece]:
    if isinstance(value, tuple) and not parameter.is_pointer:
        return _vector(parameter, value)
    if is_struct(value):
        if value.itemsize != parameter.variable.bytes:
            raise TypeError(
                f"{parameter} has {parameter.variable.bytes} bytes, and the struct given for it "
                f"has {value.itemsize}. For C++'s padding, make its dtype with align=True"
            )
        return _fields(parameter.name, value)
    if value is None or isinstance(value, np.ndarray):
        return [_Piece(parameter.name, 0, _pointer(parameter, value))]
    if parameter.is_pointer:
        wanted = "a NumPy array or None"
    elif not isinstance(value, numbers.Real | np.bool_ | BFLOAT16.type):
        wanted = "a number, a NumPy array or a structured scalar"
    else:
        return [_Piece(parameter.name, 0, _number(parameter, value))]
    raise TypeError(f"{parameter} is given a {type(value).__name__}; it takes {wanted}")


def check_count(names: Sequence[str], values: Sequence[object]) -> None:
    if len(values) != len(names):
        raise TypeError(
            f"the kernel takes {len(names)} argument(s), not {len(values)}: ({', '.join(names)})"
        )


def pack(
    parameters: Sequence[Parameter], values: Sequence[Any], memory: Memory, reachable: Sequence[Any]
) -> dict[Variable, bytes]:
    """It also gives each array its place in `memory`."""
    check_count([parameter.name for parameter in parameters], values)
    if not isinstance(reachable, Sequence) or not all(isinstance(x, np.ndarray) for x in reachable):
        raise TypeError(f"reachable is {reachable!r:.80}; it must be a list of NumPy arrays")
    for array in reachable:
        check_array("reachable", array)
    pieces = list(map(_pieces, parameters, values))
    arrays = [(name, x) for each in pieces for name, _, x in each if isinstance(x, np.ndarray)]
    regions, packed = iter(memory.add_arrays(arrays, reachable)), {}
    for parameter, own_pieces in zip(parameters, pieces, strict=True):
        whole = bytearray(parameter.variable.bytes)
        for _, offset, content in own_pieces:
            if isinstance(content, np.ndarray):
                content = next(regions).pointer.to_bytes(8, "little")
            whole[offset : offset + len(content)] = content
        packed[parameter.variable] = bytes(whole)
    return packed
