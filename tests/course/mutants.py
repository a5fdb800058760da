"""Changing a solution by rule, one small step at a time."""

import ast
import copy
import re

from companion.course.cells import Cell

_OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult], ast.Sub: [ast.Add], ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv], ast.FloorDiv: [ast.Div, ast.Mod, ast.Mult],
    ast.Mod: [ast.FloorDiv], ast.BitAnd: [ast.BitOr], ast.BitOr: [ast.BitAnd],
    ast.BitXor: [ast.BitOr, ast.Add], ast.LShift: [ast.RShift], ast.RShift: [ast.LShift],
    ast.And: [ast.Or], ast.Or: [ast.And], ast.Pow: [ast.Mult],
    ast.Lt: [ast.LtE, ast.GtE], ast.LtE: [ast.Lt, ast.Gt], ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt], ast.Eq: [ast.NotEq, ast.LtE, ast.GtE], ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn], ast.NotIn: [ast.In], ast.Is: [ast.IsNot], ast.IsNot: [ast.Is],
}  # fmt: skip
_OPPOSITES = {"min": "max", "max": "min", "all": "any", "any": "all"}


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _variants(node):
    """What might stand in the node's place."""
    match node:
        case ast.BinOp(left, op, right):
            yield from (_with(node, op=other()) for other in _OPERATORS.get(type(op), []))
            yield from (left, right)
        case ast.AugAssign(target, op, value):
            yield from (_with(node, op=other()) for other in _OPERATORS.get(type(op), []))
            yield ast.Assign([target], value, lineno=0)
        case ast.BoolOp(op, values):
            yield _with(node, op=_OPERATORS[type(op)][0]())
            for dropped in values:
                yield _with(node, values=[x for x in values if x is not dropped])
        case ast.Compare(ops=[op]):
            yield from (_with(node, ops=[other()]) for other in _OPERATORS[type(op)])
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(str(value)):
            yield ast.Constant(value + "?")
        case ast.Name(name) if name in _OPPOSITES:
            yield _with(node, id=_OPPOSITES[name])
        case ast.IfExp(_, body, orelse):
            yield from (body, orelse)
        case ast.If():
            yield _with(node, test=ast.Constant(True))
    if isinstance(node, ast.stmt):
        yield ast.Pass()


class _Swap(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        if node is self.old:
            return self.new
        fields = {x: list(value) for x, value in ast.iter_fields(node) if isinstance(value, list)}
        return self.generic_visit(_with(node, **fields))


def mutants(cell, lines):
    """Each edited cell, under the number and the new text of the first line that differs."""
    tree = ast.parse(cell)
    original, seen = ast.unparse(tree).splitlines(), set()
    for node in ast.walk(tree):
        for variant in _variants(node) if getattr(node, "lineno", 0) in lines else ():
            text = ast.unparse(_Swap(node, variant).visit(tree))
            pairs = enumerate(zip(original, text.splitlines(), strict=False), 1)
            if text not in seen:
                seen.add(text)
                yield next(f"{n}: {new.strip()}" for n, (old, new) in pairs if old != new), text


_CPP_TOKEN = re.compile(r"<<=?|>>=?|[-+*/<>=!]=|&&|\|\||\+\+|[-+*/%^&|<>]|\b\d+\b(?!\.)")
_CPP_OPERATORS = {
    "+": "- *", "-": "+", "*": "+ /", "/": "* %", "%": "/ *", "^": "| + &", "&": "|", "|": "&",
    "<": "<= >=", "<=": "< >", ">": ">= <=", ">=": "> <", "==": "!=", "!=": "==", "&&": "||",
    "||": "&&", "<<": ">>", ">>": "<<", "+=": "-= =", "-=": "+=", "*=": "/=", "/=": "*=",
}  # fmt: skip


def _cpp_variants(line):
    yield ""
    for token in _CPP_TOKEN.finditer(line.partition("//")[0]):
        others = _CPP_OPERATORS.get(token[0], "").split()
        if token[0].isdigit():
            others = [str(int(token[0]) + step) for step in (1, -1)]
        yield from (line[: token.start()] + other + line[token.end() :] for other in others)


def kernel_mutants(cell, numbers):
    """As `mutants`, for a `Cell` of C++ or Triton."""
    lines = cell.lines
    if lines[0].startswith("%%triton"):
        for line, text in mutants(cell.source, numbers):
            yield line, Cell(f"{lines[0]}\n{text}")
        return
    for number in (x for x in numbers if "SOLUTION" not in lines[x - 1]):
        for variant in _cpp_variants(lines[number - 1]):
            edited = [*lines[: number - 1], variant, *lines[number:]]
            yield f"{number}: {variant.strip()}", Cell("\n".join(edited))
