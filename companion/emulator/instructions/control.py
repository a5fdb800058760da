"""Instructions that end a basic block. They are described here; the scheduler runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from companion.emulator.checking.findings import name_lines
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import BLOCK, GRID
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions import library
from companion.emulator.instructions.steps import Ending, Step
from companion.emulator.instructions.table import Form, Unknown, instruction
from companion.emulator.instructions.warp import Collective, syncwarp
from companion.emulator.ptx.operands import Register, Source
from companion.emulator.ptx.syntax import Function, Name, Operand, Variable, Vector


@dataclass(frozen=True)
class Branch(Ending):
    targets: list[int]  # blocks
    selector: Source | None = None  # which picks one of several


@dataclass(frozen=True)
class Leave(Ending):
    ends_thread: bool  # or only the function


@dataclass(frozen=True)
class Call(Ending):
    callee: Function | Source  # or a register with its address
    results: list[Variable]
    arguments: list[Variable]


class Tally(NamedTuple):
    """`bar.red`: each thread's result follows from how many flags are set, and how many came."""

    target: Register
    flag: Source
    result: Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Barrier(Ending):
    kind: str  # BLOCK or GRID
    tally: Tally | None = None


@dataclass(frozen=True)
class NumberedBarrier(Ending):
    number: Source
    count: Source  # of the threads that open it
    waits: bool


def _name(operand: Operand) -> str:
    if not isinstance(operand, Name):
        raise PtxError("one of its operands must be a name")
    return operand.text


@instruction("bra")
def branch(form: Form) -> Branch:
    form.allow("uni")
    (label,) = form.take(1)
    return Branch([form.scope.label(_name(label))])


@instruction("brx")
def branch_by_index(form: Form) -> Branch:
    form.require("idx")
    form.allow("uni")
    index, table = form.take(2)
    return Branch(form.scope.jump_table(_name(table)), form.source(index, "u32"))


@instruction("ret exit")
def leave(form: Form) -> Leave:
    form.allow("uni")
    return Leave(ends_thread=form.opcode == "exit")


@instruction("trap")
def trap(form: Form) -> Step:
    def stop(frame: Frame, lanes: Lanes) -> None:
        (at,) = name_lines(form.lines + frame.callers)
        thread = frame.checker.batch.name(lanes.numbers[0])
        raise RuntimeError(f"the kernel stopped itself: {thread} ran `trap` at {at}")

    return stop


def _slots(form: Form, operands: list[Operand]) -> list[Variable]:
    """Take the list in brackets that comes next, if one does."""
    if not operands or not isinstance(brackets := operands[0], Vector):
        return []
    del operands[0]
    slots = []
    for item in brackets.items:
        slot = form.scope.symbol(_name(item))
        if not isinstance(slot, Variable) or slot.space != "param":
            raise Unknown
        form.scope.registers.holding((slot, 0))  # so that the frame has memory for it
        slots.append(slot)
    return slots


@instruction("call")
def call(form: Form) -> Call | Barrier | Step:
    """`call (results), callee, (arguments), prototype`, of which only the callee is needed."""
    form.allow("uni")
    operands = list(form.take(1, 2, 3, 4))
    results = _slots(form, operands)
    if not operands:
        raise PtxError("it names no function")
    name = _name(operands.pop(0))
    arguments = _slots(form, operands)
    if form.scope.register(name):
        return Call(form.source(Name(name), "s64"), results, arguments)
    if not isinstance(callee := form.scope.symbol(name), Function) or callee.is_kernel:
        raise PtxError(f"{name:.60} is not a function that a kernel can call")
    if callee.body is not None:
        return Call(callee, results, arguments)
    if name == "cudaCGSynchronize":
        form.effects.polls = True  # so that the whole grid is on the chip
        return Barrier(GRID)
    return library.step_for_call(name, arguments, form.lines)


_TALLIES = {
    "popc": lambda flags, threads: flags,
    "and": lambda flags, threads: flags == threads,
    "or": lambda flags, threads: flags > 0,
}


@instruction("bar barrier")
def barrier(form: Form) -> Barrier | NumberedBarrier | Collective:
    if form.has("warp"):
        return syncwarp(form)
    if form.has("cluster"):
        raise Unknown
    form.allow("cta", "aligned")
    action = form.one_of(["sync", "arrive", "red"])
    if action == "red":
        result, _, flag = form.take(3)
        target, tally = form.target(result, form.type), _TALLIES[form.one_of(_TALLIES)]
        return Barrier(BLOCK, Tally(target, form.source(flag, "pred"), tally))
    if action == "sync" and len(form.operands) == 1:
        return Barrier(BLOCK)
    number, count = (form.source(operand, "u32") for operand in form.take(2))
    return NumberedBarrier(number, count, waits=action == "sync")
