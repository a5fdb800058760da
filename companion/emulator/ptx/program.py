"""A kernel and the functions that it calls, decoded into basic blocks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from companion.emulator.checking.findings import Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.control import Branch, Call, Ending, Leave
from companion.emulator.instructions.table import Facts, Form, Step, Unknown, meaning_of
from companion.emulator.ptx.flow import Flow, reachable
from companion.emulator.ptx.lines import PTX_FILE, LineTracker
from companion.emulator.ptx.operands import Source
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.scope import Registers, Scope, Symbol
from companion.emulator.ptx.syntax import (
    CLOSE,
    OPEN,
    Address,
    Function,
    Item,
    Label,
    Location,
    Name,
    Operand,
    Statement,
    Variable,
    Vector,
)

_ENDS_A_BLOCK = {
    "bra", "brx", "ret", "exit", "call", "bar", "barrier", "shfl", "vote", "match", "redux",
    "mma", "wmma", "ldmatrix", "movmatrix",
}  # fmt: skip
_DEEPEST_SCOPE = 100


@dataclass(eq=False)
class Block:
    """Instructions that run one after another. Lanes that `ending` leaves go to the next block."""

    steps: list[Step] = field(default_factory=list)
    ending: Ending | None = None
    guard: Source | None = None  # of the ending
    where: Where = ()  # of its last instruction
    sizes: Counter[Where] = field(default_factory=Counter)  # how many instructions each line has
    stores: bool = False
    polls: bool = False

    @cached_property
    def size(self) -> int:
        return self.sizes.total()


def _names(operand: Operand | None) -> Iterator[str]:
    if isinstance(operand, Name):
        yield operand.text.partition(".")[0]
    elif isinstance(operand, Address | Vector):
        for item in operand.items if isinstance(operand, Vector) else [operand.base]:
            yield from _names(item)


def _facts_of(function: Function, statements: list[Statement]) -> Facts:
    used, compared, copies = set(), [], defaultdict(list)
    for each in statements:
        first, *rest = each.operands or [None]
        used.update(
            *map(_names, [each.guard, *rest]), _names(first) if isinstance(first, Address) else ()
        )
        if each.opcode.startswith("atom.") and ".cas." in each.opcode:
            compared += (name for operand in rest[1:2] for name in _names(operand))
        if each.opcode.startswith(("mov.", "cvt.")):
            for name in _names(first):
                copies[name] += (source for operand in rest for source in _names(operand))
    for name in compared:  # which grows, until it has every register that they are copied from
        compared += copies.pop(name, [])
    return Facts(used, set(compared), set(function.parameters) if function.is_kernel else set())


def _guarded(step: Step, guard: Source, lines: Where) -> Step:
    def step_if(frame: Frame, lanes: Lanes) -> None:
        if chosen := lanes.where(frame.decide(guard, lanes, lines, "decides a branch")):
            step(frame, chosen)

    return step_if


class Routine:
    """One function."""

    def __init__(self, module: Module, function: Function) -> None:
        self.function, self.registers = function, Registers()
        items, self._first_line = module.body_of(function)
        self.facts = _facts_of(function, [x for x in items if isinstance(x, Statement)])
        self.blocks, self.first_line = [Block()], None
        for block, statement, scope, where in list(self._scan(module, items)):
            try:
                self._decode(self.blocks[block], statement, scope, where)
            except (Unknown, PtxError) as error:
                raise self._refusal(statement, where, error) from None
        self.blocks[-1].ending = Leave(ends_thread=False)
        self.flow = Flow([self._successors(number) for number in range(len(self.blocks))])

    def _scan(
        self, module: Module, items: list[Item]
    ) -> Iterator[tuple[int, Statement, Scope, Where]]:
        """Each statement with its block. A label can be used before it appears, so this goes first."""
        scopes, lines, label = [Scope(module, self.registers)], LineTracker(module.files), ""
        for variable in (*self.function.results, *self.function.parameters):
            if variable.space != "param":
                raise PtxError(
                    f"{self.function.name:.60} takes registers, which the emulator lacks"
                )
            scopes[0].declare(variable)
        for item in items:
            if isinstance(item, Statement):
                where = lines.where(self._first_line + item.ptx_line, self.function.is_kernel)
                yield len(self.blocks) - 1, item, scopes[-1], where
                if item.opcode.partition(".")[0] in _ENDS_A_BLOCK:
                    self.blocks.append(Block())
            elif isinstance(item, Label):
                if not item.name.startswith(("$L__tmp", "$L__func_")):  # those are for debuggers
                    self.blocks.append(Block())
                scopes[-1].labels[label := item.name] = len(self.blocks) - 1
            elif isinstance(item, Location):
                lines.move_to(item)
                self.first_line = self.first_line or next(iter(lines.where(0, False)), None)
            elif isinstance(item, Variable) and "branchtargets" in item.attributes:
                table = scopes[-1].labels.get(label)
                scopes[-1].labels[label] = [*(table if isinstance(table, list) else []), item.name]
            elif isinstance(item, Variable):
                scopes[-1].declare(item)
            elif item == OPEN and len(scopes) < _DEEPEST_SCOPE:
                scopes.append(Scope(module, self.registers, scopes[-1]))
            elif item == CLOSE and len(scopes) > 1:
                scopes.pop()
            else:
                raise PtxError(
                    f"the braces in {self.function.name:.60} are over {_DEEPEST_SCOPE} deep"
                )

    def _decode(self, block: Block, statement: Statement, scope: Scope, where: Where) -> None:
        form, before = (
            Form(statement, scope, self.facts, where),
            (self.facts.stores, self.facts.polls),
        )
        meaning, guard = meaning_of(form), statement.guard and form.source(statement.guard, "pred")
        if isinstance(meaning, Ending):
            block.ending, block.guard = meaning, guard
        else:
            block.steps.append(_guarded(meaning, guard, where) if guard else meaning)
        block.sizes[where] += form.opcode != "index"
        block.where = where
        block.stores |= self.facts.stores > before[0]
        block.polls |= self.facts.polls > before[1]

    def _refusal(self, statement: Statement, where: Where, error: Exception) -> PtxError:
        place = f"line {self._first_line + statement.ptx_line} of the PTX"
        if where and where[0].file != PTX_FILE:
            place = f"line {where[0].number} of {PurePath(where[0].file).name} ({place})"
        if isinstance(error, Unknown):
            return PtxError(
                f"the emulator lacks the instruction {statement.opcode:.100}, at {place}"
            )
        return PtxError(f"{statement.opcode:.100} at {place} cannot be run: {error}")

    def _successors(self, number: int) -> list[int]:
        block = self.blocks[number]
        jumps = block.ending.targets if isinstance(block.ending, Branch) else []
        goes_on = block.guard or not isinstance(block.ending, Branch | Leave)
        return [number + 1] * bool(goes_on) + jumps

    @cached_property
    def polling_loops(self) -> set[int]:
        """Their first blocks. Such a loop may be waiting for another thread."""
        loops = self.flow.loops.items()
        return {
            head
            for head, inside in loops
            if any(self.blocks[x].polls or isinstance(self.blocks[x].ending, Call) for x in inside)
        }

    def rejoins(self, source: int, target: int) -> bool:
        """Whether lanes at `target` are past all branches round `source`, with a store yet to make."""
        if self.flow.goes_back(source, target) or not self.flow.always_leads(source, target):
            return False
        return any(self.blocks[x].stores for x in reachable(self.flow.successors, [target], -1))

    @property
    def symbols(self) -> list[Symbol]:
        held = (x[0] for x in self.registers.preset.values() if not isinstance(x, str))
        calls = (x.ending.callee for x in self.blocks if isinstance(x.ending, Call))
        return [*held, *(callee for callee in calls if isinstance(callee, Function))]


class Program:
    """All that one kernel can reach. Whatever the emulator lacks is refused here."""

    def __init__(self, module: Module, kernel: Function) -> None:
        self.module, self.kernel = module, kernel
        self.routines: dict[Function, Routine] = {}
        self.variables: list[Variable] = []  # those that are not a call's own
        if unknown := {*kernel.tuning} - {
            "maxntid",
            "reqntid",
            "minnctapersm",
            "maxnreg",
            "maxnctapersm",
        }:
            raise PtxError(f"the emulator lacks .{min(unknown):.60}, which {kernel.name:.60} has")
        pending: list[Symbol] = [kernel]
        while pending:
            symbol = pending.pop()
            if isinstance(symbol, Function):
                if symbol.body is not None and symbol not in self.routines:
                    self.routines[symbol] = Routine(module, symbol)
                    pending += self.routines[symbol].symbols[::-1]
            elif symbol.space not in ("local", "param") and symbol not in self.variables:
                self.variables.append(symbol)
                names = (x.text for x in module.initial_values(symbol) if isinstance(x, Name))
                pending += map(Scope(module, Registers()).symbol, names)

    @cached_property
    def shared_bytes(self) -> int:
        """Those that the kernel declares, and not those of the launch."""
        total = 0
        for each in (x for x in self.variables if x.space == "shared"):
            total += -total % max(each.attributes.get("align") or 1, 1) + each.bytes
        return total
