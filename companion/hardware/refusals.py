"""The cause of a refusal by numba's compiler, whose own message can run to hundreds of lines."""

import linecache
import math
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np

# The Python simulator refuses these too, in the same words.
NEEDS_CONSTANT_SHAPE = (
    "the shape of a shared or local array must be a constant, such as 9 or a global's name, with "
    "no arithmetic on it"
)
NEEDS_DTYPE = "a shared or local array needs a NumPy dtype after its shape, such as `np.float32`"
NEEDS_ONE_AXIS = "a number is compared with a tuple. For one axis of a shape, write `.shape[0]`"

_FAILED_CALL = re.compile(r"No implementation of function (.*?)\s*>>> ([^\n]+)", re.DOTALL)
_PREAMBLE = re.compile(
    r"\A(\s*(Failed in .* pipeline|Internal error at|- Resolution failure).*)*\s*"
)
_PLACE = re.compile(r'(?:File "|Raised from )(.+?)(?:", line | \((?=\d+\)))(\d+)')
_LITERAL = r"Literal\[int\]\(-?\d+\)"
_CONSTANT_SHAPE = re.compile(rf"(^array\(|shape=)({_LITERAL}|\w*Tuple\(({_LITERAL}[, x\d]*)+\))")
_NUMBER = r"(Literal\[int\]\(-?\d+\)|u?int\d+|float\d+)"
_TUPLE_COMPARISON = re.compile(rf"[lg][te]\(({_NUMBER}, \w*Tuple\(|\w*Tuple\(.*\), {_NUMBER}\)$)")
_NEW_ARRAY = re.compile(r"((zeros|ones|empty|full)(_like)?|array|arange)\(")
_SCALAR_TWINS = {name: f"math.{name}" for name in dir(math)} | {
    "absolute": "abs",
    "power": "math.pow",
}
del _SCALAR_TWINS["remainder"]  # which rounds another way than NumPy's
_NO_NEW_ARRAYS = "a kernel cannot make a new array. Work on one element at a time"
_NO_STRINGS = (
    "a kernel cannot build a string, as an f-string does. Give `print` its parts one by one, as in "
    '`print("i is", i)`'
)


def how_to_shuffle(name: str) -> str:
    last = {"shfl_sync": "lane", "shfl_xor_sync": "bits"}.get(name, "distance")
    return f"`cuda.{name}` takes `(mask, value, {last})`"


def is_numbas(file: str) -> bool:
    """The folder of numba-cuda starts with the same text."""
    return str(Path(file).resolve()).startswith(str(Path(numba.__file__).resolve().parent))


def _quoted(text: str) -> str:
    return f"`{text.splitlines()[0][:200].rstrip(':. ')}`"


def _about_a_declaration(call: str, text: str) -> str | None:
    """Of a shared or local array."""
    if "missing a required argument: 'dtype'" in text or "Function(<class" in call:
        return NEEDS_DTYPE
    if "missing a required argument" in text or _CONSTANT_SHAPE.search(call):
        return None
    return NEEDS_CONSTANT_SHAPE


def _about_a_call(function: str, call: str, text: str) -> str | None:
    """`call` has the types of the arguments, as in `lt(int64, float32)`."""
    if re.search(r"(shared|local)\.array", function):
        return _about_a_declaration(call, text)
    if re.match(r"str\(|i?add\((Literal\[str\]|unicode_type)", call):
        return _NO_STRINGS
    if _TUPLE_COMPARISON.match(call):
        return NEEDS_ONE_AXIS
    if found := _NEW_ARRAY.match(call):
        return (
            f"a kernel cannot make an array with `np.{found[1]}`. Pass one in, or use "
            "`cuda.local.array(shape, dtype)`"
        )
    if call.startswith("_ol_array_allocate("):
        return _NO_NEW_ARRAYS
    if "Unsupported array index type float" in text:
        return "an index is a float, and must be an integer"
    return None


def _about_a_kernel(text: str, error: Exception) -> str | None:
    """The slips that Python allows and a GPU does not, each known by numba's own evidence."""
    if found := _FAILED_CALL.match(text):
        return _about_a_call(found[1], found[2], text)
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], np.ufunc):
        name = error.args[0].__name__
        cure = f". Use `{_SCALAR_TWINS[name]}`" if name in _SCALAR_TWINS else ""
        return f"a kernel cannot call `np.{name}`{cure}"
    if found := re.match(r"Untyped global name '(\w+)'.*<class 'function'>", text):
        return (
            f"`{found[1]}` is a plain Python function. A kernel can call it only if it has "
            "`@cuda.jit(device=True)`"
        )
    if text.startswith("format spec in f-strings") or "(FORMAT_WITH_SPEC)" in text:
        return _NO_STRINGS
    if text.startswith("NRT required"):
        if re.search(r'lowering "[^"=]+\[.*\] = ', text):
            return "a kernel cannot assign an array to a slice. Copy the elements in a loop"
        return _NO_NEW_ARRAYS
    if text.startswith("printing unimplemented for values of type array"):
        return "a kernel cannot print a whole array. Print one element at a time"
    if text.startswith("Numba's print() function implementation does not support keyword"):
        return "in a kernel, `print` takes no keywords, such as `end=`"
    if found := re.match(r"(shfl_\w*sync)\(\) ", text):
        return how_to_shuffle(found[1])
    return None


def _in_numbas_words(text: str, error: Exception) -> str:
    """What an overload says of a failed call is left out: it may be one for other types."""
    if found := _FAILED_CALL.match(text):
        return f"nothing takes {_quoted(found[2])}"
    return _quoted(text or type(error).__name__)


def _places(text: str, error: Exception) -> Iterator[tuple[str, int]]:
    """The likeliest first. A message often has none, but the compiler's frames know theirs."""
    yield from ((file, int(number)) for file, number in _PLACE.findall(text))
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for name in "inst", "self":
            loc: Any = getattr(frame.f_locals.get(name), "loc", None)
            if type(loc).__name__ == "Loc":
                yield loc.filename, loc.line


def why_refused(error: Exception, *, is_kernel: bool = False) -> str:
    """One reason, and the line that it is about."""
    text = _PREAMBLE.sub("", re.sub(r"\x1b\[\d+m", "", str(error)))
    reason = (is_kernel and _about_a_kernel(text, error)) or _in_numbas_words(text, error)
    for file, number in _places(text, error):
        if not is_numbas(file) and (line := linecache.getline(file, number).strip()):
            return f"{reason}. Line {number} is `{line}`."
    return f"{reason}."
