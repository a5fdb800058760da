"""Parsing PTX. A real file holds hundreds of kernels, so a body is parsed only when needed."""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import lark

from companion.emulator import limits
from companion.emulator.errors import PtxError
from companion.emulator.ptx.syntax import (
    Address,
    Function,
    Item,
    Label,
    Location,
    Name,
    Number,
    Position,
    Statement,
    Variable,
    Vector,
)

_OUTLINE = r"""
start: (BRACE | OTHER)*
BRACE: /[{}]/
OTHER: /([^{}"\/]++|"[^"\n]*+"|\/\/[^\n]*+|\/\*(.|\n)*?\*\/|\/(?![*\/]))++/
"""


def _whole(token: Any) -> int:
    return Number(str(token)).whole


def _position(parts: list) -> Position:
    file, line, column = map(_whole, parts)
    return file, line, column


class _Builder(lark.Transformer):
    """A method for each rule of the grammar, which takes that rule's parts."""

    def name(self, parts: list) -> Name:
        return Name(str(parts[0]), _whole(parts[1]) if len(parts) > 1 else 0)

    def negated(self, parts: list) -> Name:
        return Name(str(parts[0]), is_negated=True)

    def generic(self, parts: list) -> Name:
        return parts[1]._replace(offset=_whole(parts[2] or 0))

    def number(self, parts: list) -> Number:
        return Number(str(parts[0]))

    def vector(self, parts: list) -> Vector:
        return Vector(tuple(parts))

    def address(self, parts: list) -> Address:
        return Address(parts[0])

    def statement(self, parts: list) -> Statement:
        guard, opcode, *operands = parts
        return Statement(guard, str(opcode), tuple(operands), opcode.line)

    def label(self, parts: list) -> Label:
        return Label(str(parts[0]))

    def location(self, parts: list) -> Location:
        own, caller = parts[:3], parts[4:]
        return Location(_position(own), _position(caller) if caller else None)

    def brace(self, parts: list) -> str:
        return str(parts[0])

    def attributes(self, parts: list) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for part in parts:
            if part.type == "DIRECTIVE":
                found[name := part[1:]] = None
            else:
                found[name] = _whole(part)
        return found

    def dimension(self, parts: list) -> int:
        return _whole(parts[0]) if parts else 0

    def declarator(self, parts: list) -> dict[str, Any]:
        name, count, *sides, initial = parts
        if min(sides, default=0) < 0 or len(sides) > 32:
            raise PtxError(f"{name:.40} cannot have those dimensions")
        if isinstance(initial, Vector):
            values = initial.items
        elif isinstance(initial, lark.Token):  # the number of a body
            values = (Number(str(initial)),)
        else:
            values = (initial,) if initial else ()
        return {
            "name": str(name),
            "count": count and _whole(count),
            "length": math.prod(sides) or None,
            "initial": values,
        }

    def declaration(self, parts: list) -> list[Variable]:
        return [Variable(attributes=parts[0], **fields) for fields in parts[1:]]

    def parameter(self, parts: list) -> Variable:
        return self.declaration(parts)[0]

    def tuning(self, parts: list) -> tuple[str, tuple[int, ...]]:
        return parts[0][1:], tuple(map(_whole, parts[1:]))

    def function(self, parts: list) -> Function:
        _, kind, results, name, parameters, *rest = parts
        body = int(rest.pop()[2:-1]) if rest and isinstance(rest[-1], lark.Token) else None
        is_kernel = kind.type == "ENTRY"
        return Function(str(name), is_kernel, results or (), parameters or (), dict(rest), body)

    def address_size(self, parts: list) -> list:
        if parts[0] != "64":
            raise PtxError(f"the PTX has .address_size {parts[0]:.20}; the emulator takes only 64")
        return []

    def file(self, parts: list) -> dict[int, str]:
        return {_whole(parts[0]): parts[1][1:-1].replace("\\\\", "\\")}

    def module(self, parts: list) -> list:
        """With each declaration's variables in place of it, and without what has no effect."""
        items = []
        for part in parts:
            if isinstance(part, list):
                items += part
            elif not isinstance(part, lark.Tree | lark.Token):
                items.append(part)
        return items

    body = module
    values = parameters = staticmethod(tuple)


@cache
def _parsers() -> tuple[lark.Lark, lark.Lark]:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    starts = ["module", "body", "values"]
    return (
        lark.Lark(_OUTLINE, parser="lalr", lexer="basic"),
        lark.Lark(grammar, parser="lalr", start=starts, transformer=_Builder()),
    )


def _parse(text: str, start: str, first_line: int) -> Any:
    if len(text) > (most := limits.MOST_FUNCTION_BYTES):
        raise PtxError(f"a part of the PTX has {len(text):,} bytes, and the limit is {most:,}")
    try:
        return _parsers()[1].parse(text, start)
    except lark.UnexpectedInput as error:
        line = max(error.line, 1)
        found = text.split("\n", line)[line - 1].strip()[:120]
        is_cut = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        problem = "stops short, after" if is_cut else "is malformed at"
        raise PtxError(f"the PTX {problem} line {first_line + line - 1}: {found!r}") from None


class _Body(NamedTuple):
    """What stands between two outermost braces."""

    start: int
    end: int
    first_line: int


class Module:
    """One file of PTX."""

    def __init__(self, text: str) -> None:
        if len(text) > (most := limits.MOST_PTX_BYTES):
            raise PtxError(f"the PTX has {len(text):,} bytes, and the limit is {most:,}")
        self.text = text
        self._bodies: list[_Body] = []
        self.files: dict[int, str] = {}
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        for item in _parse(self._without_bodies(), "module", 1):
            if isinstance(item, dict):
                self.files |= item
            elif isinstance(item, Variable):
                self.variables[item.name] = item
            elif item.body is not None or item.name not in self.functions:
                self.functions[item.name] = item

    def _without_bodies(self) -> str:
        """Every line keeps its number, for messages."""
        pieces: list[str] = []
        depth, position, line = 0, 0, 1
        start, first_line = 0, 0  # of the body that is open
        try:
            for token in _parsers()[0].lex(self.text):
                position += len(token)
                line += token.count("\n")
                if token == "{":
                    depth += 1
                    if depth == 1:
                        start, first_line = position, line
                elif token == "}":
                    depth -= 1
                    if depth < 0:
                        raise PtxError(f"the PTX has a stray }} at line {line}")
                    if depth == 0:
                        pieces.append(f"{{#{len(self._bodies)}}}" + "\n" * (line - first_line))
                        self._bodies.append(_Body(start, position - 1, first_line))
                elif depth == 0:
                    pieces.append(token)
        except lark.UnexpectedCharacters:
            raise PtxError(f"the PTX has an unclosed comment or string at line {line}") from None
        if depth:
            raise PtxError(f"the PTX stops short: the {{ at line {first_line} is never closed")
        return "".join(pieces)

    def _parse_body(self, number: int, start: str) -> Any:
        begin, end, line = self._bodies[number]
        return _parse(self.text[begin:end], start, line)

    def body_of(self, function: Function) -> tuple[list[Item], int]:
        """Also what to add to a statement's `ptx_line`, to get its line in the file."""
        assert function.body is not None
        return self._parse_body(function.body, "body"), self._bodies[function.body].first_line - 1

    def initial_values(self, variable: Variable) -> tuple[Name | Number, ...]:
        match variable.initial:
            case (Number(text),) if text.startswith("{#"):
                return self._parse_body(int(text[2:-1]), "values")
        return variable.initial
