"""Instructions that end a basic block. Each is only described here; the scheduler carries it out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from companion.emulator.checking.findings import name_lines
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import BLOCK, GRID
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions import library
from companion.emulator.instructions.table import Form, Step, Unknown, instruction
from companion.emulator.instructions.warp import Collective, syncwarp
from companion.emulator.ptx.operands import Register, Source
from companion.emulator.ptx.syntax import Function, Name, Operand, Variable, Vector


@dataclass(frozen=True)
class Branch:
    targets: list[int]  # blocks
    selector: Source | None = None  # which picks one of several


@dataclass(frozen=True)
class Leave:
    ends_thread: bool  # or only the function


@dataclass(frozen=True)
class Call:
    callee: Function | Source  # or a register with its address
    results: list[Variable]
    arguments: list[Variable]


@dataclass(frozen=True)
class Barrier:
    kind: str
    number: Source | None = None
    count: Source | None = None  # of the threads that open it, if that is not the whole block
    waits: bool = True
    # For `bar.red`: what each thread gets, from how many flags are set and how many threads came.
    reduction: tuple[Register, Source, Callable[[np.ndarray, np.ndarray], np.ndarray]] | None = None


Ending = Branch | Leave | Call | Barrier | Collective


def _name(operand: Operand) -> str:
    if not isinstance(operand, Name):
        raise PtxError("one of its operands must be a name")
    return operand.text


@instruction("bra brx")
def branch(form: Form) -> Branch:
    form.has("uni")
    is_indexed = form.opcode == "brx" and form.has("idx")
    *selector, label = form.take(1 + is_indexed)
    found = form.scope.label(_name(label))
    targets = [*map(form.scope.label, found)] if isinstance(found, list) else [found]
    if isinstance(found, list) != is_indexed or not all(isinstance(x, int) for x in targets):
        raise PtxError("its label is of the wrong kind")
    return Branch(targets, *(form.source(x, "u32") for x in selector))


@instruction("ret exit")
def leave(form: Form) -> Leave:
    form.has("uni")
    return Leave(ends_thread=form.opcode == "exit")


@instruction("trap")
def trap(form: Form) -> Step:
    def stop(frame: Frame, lanes: Lanes) -> None:
        (at,) = name_lines(form.lines + frame.callers)
        thread = frame.checker.batch.name(lanes.numbers[0])
        raise RuntimeError(f"the kernel stopped itself: {thread} ran `trap` at {at}")

    return stop


@instruction("call")
def call(form: Form) -> Call | Barrier | Step:
    form.has("uni")
    operands = list(form.take(1, 2, 3, 4))
    results = operands.pop(0).items if isinstance(operands[0], Vector) and operands[1:] else ()
    arguments = operands[1].items if operands[1:] and isinstance(operands[1], Vector) else ()
    slots = [[form.scope.symbol(_name(x)) for x in names] for names in (results, arguments)]
    if not all(isinstance(x, Variable) and x.space == "param" for group in slots for x in group):
        raise Unknown
    for slot in (*slots[0], *slots[1]):
        form.scope.registers.holding((slot, 0))  # so that the frame has memory for it
    if form.scope.register(name := _name(operands[0])):
        return Call(form.source(operands[0], "s64"), *slots)
    if not isinstance(callee := form.scope.symbol(name), Function) or callee.is_kernel:
        raise PtxError(f"{name:.60} is not a function that a kernel can call")
    if callee.body is not None:
        return Call(callee, *slots)
    if name == "cudaCGSynchronize":
        form.facts.polls += 1  # so that the whole grid is on the chip
        return Barrier(GRID)
    return library.step_for_call(name, slots[1], form.lines)


_REDUCTIONS = {
    "popc": lambda flags, threads: flags,
    "and": lambda flags, threads: flags == threads,
    "or": lambda flags, threads: flags > 0,
}


@instruction("bar barrier")
def barrier(form: Form) -> Barrier | Collective:
    if form.has("warp"):
        return syncwarp(form)
    form.has("cta"), form.has("aligned")
    action = form.one_of("sync", "arrive", "red")
    if form.has("cluster"):
        raise Unknown
    if action == "red":
        result, number, flag = form.take(3)
        reduce = _REDUCTIONS[form.one_of(*_REDUCTIONS)]
        reduction = form.target(result, form.type), form.source(flag, "pred"), reduce
        return Barrier(BLOCK, form.source(number, "u32"), reduction=reduction)
    number, *count = (form.source(x, "u32") for x in form.take(2, *[1] * (action == "sync")))
    return Barrier(f"{BLOCK} in part" if count else BLOCK, number, *count, waits=action == "sync")
