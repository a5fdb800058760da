"""Functions that a kernel calls, and that the driver would supply."""

import re
from collections.abc import Callable

import numpy as np

from companion.emulator import limits
from companion.emulator.checking.access import READ, Access
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import Where, name_lines
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import GENERIC
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.steps import Step
from companion.emulator.ptx.syntax import Variable

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh?|ll?|z)?([diuxXofFeEgGcsp%])")


def _dtype_for(length: str | None, letter: str) -> np.dtype:
    if letter in "fFeEgG":
        return np.dtype(np.float64)
    if letter in "sp":
        return np.dtype(np.int64)
    size = 8 if length in ("l", "ll", "z") else 4
    return np.dtype(f"i{size}" if letter in "di" else f"u{size}")


def _printf(checker: Checker, lane: int, where: Where, arguments: list[int]) -> None:
    """The values lie one after another, each aligned to its size."""
    text, address = arguments

    def next_value(dtype: np.dtype) -> np.generic:
        nonlocal address
        address += -address % dtype.itemsize
        access = Access(where, READ, GENERIC, np.array([lane]), np.array([address]), dtype.itemsize)
        address += dtype.itemsize
        data, _ = checker.load(access)
        return data.view(dtype)[0, 0]

    def converted(match: re.Match[str]) -> str:
        flags, length, letter = match.groups()
        if letter == "%":
            return "%"
        value = next_value(_dtype_for(length, letter)).item()
        if letter == "p":
            return f"{value:#x}"
        if letter == "s":
            value = checker.memory.text_at(value, lane)
        elif letter == "c":
            value &= 0xFF
        return f"%{flags}{letter}" % value

    if len(checker.printed) < limits.MOST_PRINTED:
        checker.print(_CONVERSION.sub(converted, checker.memory.text_at(text, lane)))


def _assert_failed(checker: Checker, lane: int, where: Where, arguments: list[int]) -> None:
    thread, condition = checker.batch.name(lane), checker.memory.text_at(arguments[0], lane)
    raise RuntimeError(f"`assert({condition})` failed in {thread}, at {name_lines(where)[0]}")


# Each is called for one lane at a time, and takes that many arguments.
_FUNCTIONS: dict[str, tuple[Callable[[Checker, int, Where, list[int]], None], int]] = {
    "vprintf": (_printf, 2),
    "__assertfail": (_assert_failed, 5),
    "cudaCGGetIntrinsicHandle": (lambda *_: None, 1),
}


def step_for_call(name: str, arguments: list[Variable], lines: Where) -> Step:
    if name not in _FUNCTIONS or _FUNCTIONS[name][1] != len(arguments):
        raise PtxError(f"it calls {name:.80}, which neither this file nor the emulator defines")
    function, _ = _FUNCTIONS[name]

    def step(frame: Frame, lanes: Lanes) -> None:
        callers = lanes.numbers[: limits.MOST_PRINTED]
        words = [frame.regions[argument].storage[0, callers, :8] for argument in arguments]
        rows = np.concatenate(words, axis=1).view(np.int64)
        for lane, values in zip(callers.tolist(), rows.tolist(), strict=True):
            function(frame.checker, lane, lines + frame.callers, values)

    return step
