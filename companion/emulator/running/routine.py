"""One function, decoded into basic blocks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from companion.emulator.checking.findings import Line, Where
from companion.emulator.errors import PtxError
from companion.emulator.instructions.control import Branch, Call, Leave
from companion.emulator.instructions.steps import Ending, Step, guarded
from companion.emulator.instructions.table import Effects, Form, Unknown, meaning_of
from companion.emulator.ptx.facts import Facts
from companion.emulator.ptx.lines import PTX_FILE, LineTracker
from companion.emulator.ptx.operands import Source
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.scope import Registers, Scope, Symbol
from companion.emulator.ptx.syntax import (
    CLOSE,
    OPEN,
    Function,
    Item,
    Label,
    Location,
    Statement,
    Variable,
)
from companion.emulator.running.flow import Flow, reachable

_ENDS_A_BLOCK = {
    "bra", "brx", "ret", "exit", "call", "bar", "barrier", "shfl", "vote", "match", "redux",
    "mma", "wmma", "ldmatrix", "movmatrix",
}  # fmt: skip
_FOR_DEBUGGERS = "$L__tmp", "$L__func_"  # labels to which nothing branches
_DEEPEST_SCOPE = 100


@dataclass(eq=False)
class Block:
    """Instructions that run one after another. Lanes that `ending` leaves go to the next block."""

    steps: list[Step] = field(default_factory=list)
    ending: Ending | None = None
    guard: Source | None = None  # of the ending
    where: Where = ()  # of its last instruction
    sizes: Counter[Where] = field(default_factory=Counter)  # how many instructions each line has
    effects: Effects = field(default_factory=Effects)

    @cached_property
    def size(self) -> int:
        return self.sizes.total()


class _Placed(NamedTuple):
    statement: Statement
    block: Block
    scope: Scope
    where: Where


class Routine:
    def __init__(self, module: Module, function: Function) -> None:
        self.function, self.registers, self.blocks = function, Registers(), [Block()]
        self.first_line: Line | None = None
        items, self._lines_before = module.body_of(function)
        statements = list(self._scan(module, items))  # as a label can be used before it appears
        facts = Facts.of(function, [placed.statement for placed in statements])
        for placed in statements:
            try:
                self._decode(placed, facts)
            except (Unknown, PtxError) as error:
                raise self._refusal(placed, error) from None
        self.blocks[-1].ending = Leave(ends_thread=False)
        self.flow = Flow([self._successors(number) for number in range(len(self.blocks))])

    def _outermost_scope(self, module: Module) -> Scope:
        scope = Scope(module, self.registers)
        for variable in (*self.function.results, *self.function.parameters):
            if variable.space != "param":
                name = self.function.name
                raise PtxError(f"{name:.60} takes registers, which the emulator lacks")
            scope.declare(variable)
        return scope

    def _scan(self, module: Module, items: list[Item]) -> Iterator[_Placed]:
        scopes, lines, label = [self._outermost_scope(module)], LineTracker(module.files), ""
        for item in items:
            scope = scopes[-1]
            if isinstance(item, Statement):
                where = lines.where(self._lines_before + item.ptx_line, self.function.is_kernel)
                yield _Placed(item, self.blocks[-1], scope, where)
                if item.opcode.partition(".")[0] in _ENDS_A_BLOCK:
                    self.blocks.append(Block())
            elif isinstance(item, Label):
                label = item.name
                if not label.startswith(_FOR_DEBUGGERS):
                    self.blocks.append(Block())
                scope.labels[label] = len(self.blocks) - 1
            elif isinstance(item, Location):
                lines.move_to(item)
                if lines.latest and not self.first_line:
                    self.first_line = lines.latest[0]
            elif isinstance(item, Variable) and "branchtargets" in item.attributes:
                scope.jump_tables.setdefault(label, []).append(item.name)
            elif isinstance(item, Variable):
                scope.declare(item)
            elif item == OPEN and len(scopes) < _DEEPEST_SCOPE:
                scopes.append(Scope(module, self.registers, scope))
            elif item == CLOSE and len(scopes) > 1:
                scopes.pop()
            else:
                name = self.function.name
                raise PtxError(f"the braces in {name:.60} are over {_DEEPEST_SCOPE} deep")

    def _decode(self, placed: _Placed, facts: Facts) -> None:
        statement, block, scope, where = placed
        form = Form(statement, scope, where, facts, block.effects)
        meaning = meaning_of(form)
        guard = form.source(statement.guard, "pred") if statement.guard else None
        if isinstance(meaning, Ending):
            block.ending, block.guard = meaning, guard
        else:
            block.steps.append(guarded(meaning, guard, where) if guard else meaning)
        block.where = where
        if form.opcode != "index":  # which is ours, and not the program's
            block.sizes[where] += 1

    def _refusal(self, placed: _Placed, error: Exception) -> PtxError:
        statement, _, _, where = placed
        opcode = statement.opcode[:100]
        place = f"line {self._lines_before + statement.ptx_line} of the PTX"
        if where and where[0].file != PTX_FILE:
            place = f"line {where[0].number} of {PurePath(where[0].file).name} ({place})"
        if isinstance(error, Unknown):
            return PtxError(f"the emulator lacks the instruction {opcode}, at {place}")
        return PtxError(f"{opcode} at {place} cannot be run: {error}")

    def _successors(self, number: int) -> list[int]:
        block = self.blocks[number]
        jumps = block.ending.targets if isinstance(block.ending, Branch) else []
        if block.guard or not isinstance(block.ending, Branch | Leave):
            return [number + 1, *jumps]
        return jumps

    @cached_property
    def polling_loops(self) -> set[int]:
        """Their first blocks. Such a loop may be waiting for another thread."""
        polling = {
            number
            for number, block in enumerate(self.blocks)
            if block.effects.polls or isinstance(block.ending, Call)
        }
        return {head for head, inside in self.flow.loops.items() if inside & polling}

    def rejoins(self, source: int, target: int) -> bool:
        """Whether lanes at `target` are past all branches round `source`, and have yet to store."""
        if self.flow.goes_back(source, target) or not self.flow.always_leads(source, target):
            return False
        ahead = reachable(self.flow.successors, [target])
        return any(self.blocks[number].effects.smallest_stores for number in ahead)

    @property
    def symbols(self) -> list[Symbol]:
        """Those whose addresses it takes, and the functions that it calls."""
        presets = self.registers.preset.values()
        symbols = [preset[0] for preset in presets if not isinstance(preset, str)]
        for block in self.blocks:
            if isinstance(block.ending, Call) and isinstance(block.ending.callee, Function):
                symbols.append(block.ending.callee)
        return symbols
