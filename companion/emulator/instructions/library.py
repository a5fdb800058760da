"""Functions that a kernel calls, and that the driver would supply."""

import re
from collections.abc import Callable

import numpy as np

from companion.emulator import limits
from companion.emulator.checking import shadow
from companion.emulator.checking.checker import Access
from companion.emulator.checking.findings import Where, name_lines
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import GENERIC
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.table import Step
from companion.emulator.ptx.syntax import Variable

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh?|ll?|z)?([diuxXofFeEgGcsp%])")


def _printf(frame: Frame, lane: int, where: Where, text: int, values: int) -> None:
    """The values lie one after another, each aligned to its size."""
    memory = frame.checker.memory

    def converted(match: re.Match[str]) -> str:
        nonlocal values
        flags, length, letter = match.groups()
        if letter == "%":
            return "%"
        size = 8 if letter in "fFeEgGsp" or length in ("l", "ll", "z") else 4
        values += -values % size + size
        access = Access(
            where, shadow.READ, GENERIC, np.array([lane]), np.array([values - size]), size
        )
        kind = "f" if letter in "fFeEgG" else "i" if letter in "dis" else "u"
        value = frame.checker.load(access)[0].view(f"{kind}{size}").item()
        if letter == "s":
            value = memory.text_at(value, lane)
        return (
            f"{value:#x}"
            if letter == "p"
            else f"%{flags}{letter}" % (value & 0xFF if letter == "c" else value)
        )

    if len(frame.checker.printed) < limits.MOST_PRINTED:
        frame.checker.print(_CONVERSION.sub(converted, memory.text_at(text, lane)))


def _assert_failed(frame: Frame, lane: int, where: Where, condition: int, *_: int) -> None:
    thread, text = frame.checker.batch.name(lane), frame.checker.memory.text_at(condition, lane)
    raise RuntimeError(f"`assert({text})` failed in {thread}, at {name_lines(where)[0]}")


_FUNCTIONS: dict[str, tuple[Callable[..., None], int]] = {  # each with its number of arguments
    "vprintf": (_printf, 2),
    "__assertfail": (_assert_failed, 5),
    "cudaCGGetIntrinsicHandle": (lambda *_: None, 1),
}


def step_for_call(name: str, arguments: list[Variable], lines: Where) -> Step:
    function, count = _FUNCTIONS.get(name, (None, -1))
    if function is None or count != len(arguments):
        raise PtxError(f"it calls {name:.80}, which neither this file nor the emulator defines")

    def step(frame: Frame, lanes: Lanes) -> None:
        held = [frame.regions[each].storage[0, lanes.index, :8] for each in arguments]
        columns = [np.ascontiguousarray(x).view(np.int64)[:, 0].tolist() for x in held]
        for lane, *values in zip(
            lanes.numbers[: limits.MOST_PRINTED].tolist(), *columns, strict=False
        ):
            function(frame, lane, lines + frame.callers, *values)

    return step
