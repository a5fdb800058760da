"""What all instructions that touch memory share: spaces, hints, and making an `Access`."""

from collections.abc import Callable

import numpy as np

from companion.emulator.checking.access import ATOMIC_READ, OBSERVING_ATOMIC, WRITE, Access
from companion.emulator.checking.garbage import ADDRESS
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import GENERIC, PARAM, SHARED, SPACES
from companion.emulator.frames import Frame
from companion.emulator.instructions.table import Form
from companion.emulator.ptx.syntax import Operand

Accessor = Callable[[Frame, Lanes], Access]
_SPACES = SPACES | {"shared::cta": SHARED, "param::entry": PARAM, "param::func": PARAM}
_CACHE_HINTS = "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"


def space_of(form: Form) -> int:
    return _SPACES.get(form.choice(_SPACES), GENERIC)


def drop_hints(form: Form) -> None:
    """Caches change no result. A hint's policy is one more operand."""
    if "L2::cache_hint" in form.modifiers:
        form.operands = form.operands[:-1]
    form.allow(*_CACHE_HINTS)
    form.modifiers = [word for word in form.modifiers if not word.startswith(("L1::", "L2::"))]


def accessor(
    form: Form, address: Operand, kind: int, space: int, itemsize: int, items: int
) -> Accessor:
    (base, offset), lines = form.pointer(address), form.lines
    if kind >= WRITE:
        form.effects.note_store(space, itemsize * items)
    if kind in (ATOMIC_READ, OBSERVING_ATOMIC):
        form.effects.polls = True

    def access(frame: Frame, lanes: Lanes) -> Access:
        addresses = lanes.each(frame.decide(base, lanes, lines, ADDRESS)) + np.int64(offset)
        return Access(lines + frame.callers, kind, space, lanes.numbers, addresses, itemsize, items)

    return access
