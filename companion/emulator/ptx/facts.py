"""What is known of a function beyond any one of its instructions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from companion.emulator.ptx.syntax import (
    Address,
    Function,
    Name,
    Operand,
    Statement,
    Variable,
    Vector,
)


def _names_in(operands: Iterable[Operand | None]) -> list[str]:
    names = []
    for operand in operands:
        if isinstance(operand, Name):
            names.append(operand.text.partition(".")[0])
        elif isinstance(operand, Vector):
            names += _names_in(operand.items)
        elif isinstance(operand, Address):
            names += _names_in([operand.base])
    return names


def _read_registers(statements: list[Statement]) -> set[str]:
    """An instruction's first operand is its result, unless it is an address."""
    names: set[str] = set()
    for guard, _, operands, _ in statements:
        addresses = [operand for operand in operands if isinstance(operand, Address)]
        names.update(_names_in([guard, *operands[1:], *addresses]))
    return names


def _compared_registers(statements: list[Statement]) -> set[str]:
    pending: list[str] = []
    copied_from: dict[str, list[str]] = defaultdict(list)
    for _, opcode, operands, _ in statements:
        if opcode.startswith("atom.") and ".cas." in opcode:
            pending += _names_in(operands[2:3])
        elif opcode.startswith(("mov.", "cvt.")):
            for name in _names_in(operands[:1]):
                copied_from[name] += _names_in(operands[1:])
    names = set()
    while pending:
        names.add(name := pending.pop())
        pending += copied_from.pop(name, [])
    return names


@dataclass(frozen=True)
class Facts:
    used: set[str]  # registers that some instruction reads
    compared: set[str]  # registers whose value goes on to be compared by an `atom.cas`
    kernel_parameters: set[Variable]

    @classmethod
    def of(cls, function: Function, statements: list[Statement]) -> "Facts":
        parameters = set(function.parameters if function.is_kernel else ())
        return cls(_read_registers(statements), _compared_registers(statements), parameters)
