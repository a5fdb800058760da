"""Where a function's bytecode can go."""

import dis
from bisect import bisect_right
from functools import cache
from types import CodeType, FrameType

from companion.emulator.running.flow import reachable

_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class Codes:
    """The code of a kernel's own functions. It goes by identity, as hashing code reads it all."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[CodeType, list[int]]] = {}

    def add(self, code: CodeType) -> None:
        self._held[id(code)] = code, [step.offset for step in dis.get_instructions(code)]

    def __contains__(self, code: CodeType) -> bool:
        return id(code) in self._held

    def offset_of(self, frame: FrameType) -> int:
        """Of its instruction. Once Python has specialised one, `f_lasti` may be past its start."""
        _, starts = self._held[id(frame.f_code)]
        return starts[bisect_right(starts, frame.f_lasti) - 1]


class Flow:
    """Instructions are numbered in order, and one more stands for the function's end."""

    def __init__(self, code: CodeType) -> None:
        steps = list(dis.get_instructions(code))
        self._offsets, self._end = [step.offset for step in steps], len(steps)
        self._successors: list[list[int]] = [[] for _ in range(self._end + 1)]
        self._stores = set()
        for number, step in enumerate(steps):
            if step.opcode in dis.hasjrel:
                self._successors[number].append(self._number(step.argval))
            if step.opname not in _GOTOS:
                is_ending = step.opname in _ENDINGS
                self._successors[number].append(self._end if is_ending else number + 1)
            if step.opname in ("STORE_SUBSCR", "STORE_SLICE") or step.argrepr == "atomic":
                self._stores.add(number)
        self.rejoins = cache(self._rejoins)

    def _number(self, offset: int) -> int:
        return bisect_right(self._offsets, offset) - 1

    def _rejoins(self, source_offset: int, target_offset: int) -> bool:
        """Whether a thread at the target is past all branches round the source, with a store ahead.

        It is the rule that `Routine.rejoins` has for PTX.
        """
        source, target = self._number(source_offset), self._number(target_offset)
        ahead = reachable(self._successors, [target])
        if target <= source or source in ahead or not ahead & self._stores:
            return False
        return self._end not in reachable(self._successors, [source], avoiding=target)
